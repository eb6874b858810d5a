"""Settings and message text as people really save them give the clean result, or a message that names the cause."""

import unicodedata

import pytest

from tests.rig import standin_claude
from tests.rig.node import message_id
from xmsg.core.errors import Refusal
from xmsg.settings import Settings, load

CONFIG = """\
# Büro
enabled = false
node = "laptop"
reply_ttl = "2d"
max_queue = 2000

[receive]
codex = false

[start.command]
claude = "claude --model opus"
"""
MEANT = Settings(
    enabled=False,
    node="laptop",
    reply_ttl=2 * 86400,
    max_queue=2000,
    receive={"codex": False},
    start={"command": {"claude": ("claude", "--model", "opus")}},
)
SAME = {
    "clean": CONFIG.encode(),
    "BOM": CONFIG.encode("utf-8-sig"),
    "UTF-16 with CRLF": CONFIG.replace("\n", "\r\n").encode("utf-16"),
    "CRLF": CONFIG.replace("\n", "\r\n").encode(),
    "no last line end": CONFIG.rstrip().encode(),
    "stray spaces": CONFIG.replace("\n", " \t\n  ").replace('= "', '= " ').replace('" \t', ' " \t').encode(),
    "key case": CONFIG.replace("node", "Node").replace("[receive]", "[RECEIVE]").replace("codex", "Codex").encode(),
    "value case": CONFIG.replace("laptop", "Laptop").replace("2d", "2 D").encode(),
    "dashes": CONFIG.replace("_", "-").encode(),
    "quoted values": CONFIG.replace("false", '"False"').replace("2000", '"2000"').encode(),
    "no-break spaces in a command": CONFIG.replace(" --model ", "\xa0--model\xa0").encode(),
}
REFUSED = {
    "Latin-1": (CONFIG.encode("latin-1"), "UTF-8"),
    "UTF-16 with no BOM": (CONFIG.encode("utf-16-le"), "UTF-16"),
    "CR": (CONFIG.replace("\n", "\r").encode(), r"\r"),
    "no-break space": (CONFIG.replace("node = ", "node =\xa0").encode(), "no-break space"),
    "curly quotes": (CONFIG.replace('"laptop"', "“laptop”").encode(), "quotation mark"),
    "False": (CONFIG.replace("false", "False").encode(), "lower case"),
    "no quotes": (CONFIG.replace('"laptop"', "laptop").encode(), "in quotes"),
    "a thousands separator": (CONFIG.replace("2000", "2,000").encode(), "line 5"),
    "a decimal comma": (CONFIG.replace("2d", "1,5d").encode(), "reply_ttl"),
    "a key below a table": ((CONFIG + "[terminal]\npasses = 3\n").encode(), "at the top of the file"),
}


@pytest.fixture
def read(tmp_path, monkeypatch):
    monkeypatch.setenv("XMSG_CONFIG", str(tmp_path / "config.toml"))
    monkeypatch.setenv("XMSG_SYSTEM_CONFIG", str(tmp_path / "absent.toml"))
    monkeypatch.delenv("XMSG_SESSIONS_DIR", raising=False)

    def read(data):
        (tmp_path / "config.toml").write_bytes(data)
        return load()

    return read


@pytest.mark.parametrize("variant", SAME)
def test_settings_mean_the_same(read, variant):
    assert read(SAME[variant]) == MEANT


@pytest.mark.parametrize("variant", REFUSED)
def test_other_settings_are_refused_with_the_cause(read, variant):
    data, cause = REFUSED[variant]
    with pytest.raises(Refusal) as caught:
        read(data)
    assert "config.toml" in caught.value.detail
    assert cause in caught.value.detail


TEXT = "Grüße,\nreview café.py:\n\n  - is 1,234.5 right?\n"
TEXTS = [
    TEXT.replace("\n", "\r\n"),
    TEXT.replace("\n", "\r"),
    TEXT.replace("\n", " \t\n") + "\n\n",
    TEXT.replace(" ", "\xa0").rstrip(),
    unicodedata.normalize("NFD", TEXT),
    f"\x1b[32m{TEXT}\x1b[0m\0 👩‍💻",
]


def test_a_text_comes_back_from_the_receivers_record_as_it_was_saved(node):
    session, file = standin_claude.start(node), node.world.work / "my notes.txt"
    for number, text in enumerate(TEXTS):
        file.write_bytes(data := text.encode(["utf-8-sig", "utf-16", "utf-8"][number % 3]))
        source = ("--file", str(file)) if number % 2 else ()
        sent = node.cli(
            "send", f" @{session.name.upper()} ", "--fyi", *source, stdin=b"" if str(file) in source else data
        )
        assert node.wait_state(message_id(sent))["text"] == text
