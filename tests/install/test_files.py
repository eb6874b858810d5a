"""The user's files, as people really keep them: the rest of each stays, byte for byte, or nothing is touched."""

import errno
import json
import os

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from xmsg.install import files, formats
from xmsg.install.formats import json as json_format

SETTINGS, CONFIG, PATCH = ".claude/settings.json", ".codex/config.toml", ".dsh/cordis.patch.yml"
PIECES = {SETTINGS: ("claude", "hooks"), CONFIG: ("codex", "server"), PATCH: ("dsh", "plugin")}

LAYOUTS = [
    (SETTINGS, '{\n    "permissions": {\n        "allow": [\n            "Read"\n        ]\n    }\n}\n'),
    (SETTINGS, '{\n\t"permissions": { "allow": ["Read", "Ls"], "deny": [] },\n\t"n": [1.0, 1e3, "\\u00e9\\ud83d"]\n}'),
    (SETTINGS, '{"hooks":{"PreToolUse":[{"matcher":"Bash","hooks":[{"type":"command","command":"lint"}]}]}}'),
    (SETTINGS, '{"env": {"A": "1"}, "env": {"A": "2"}, "größe": "大"}\n'),
    (SETTINGS, "{}\n"),
    (CONFIG, '# mine\nmodel = "o"  # why\n\n[mcp_servers.other]\ncommand = "x"\n\n# trust\n[projects."/a"]\nx = 1\n'),
    (CONFIG, '[mcp_servers.a]\ncommand = "a"\n[tui]\nx = 1\n[mcp_servers.b]\ncommand = "b"\n'),
    (CONFIG, 'when = 2020-01-01\n\n[tui]\nx = 1\n# the end'),
    (CONFIG, "[mcp_servers]\n"),
    (CONFIG, 'mcp_servers.other.command = "x"\nmodel = "o"\n'),
    (CONFIG, 'prompt = """\n[not.a.table]\n"""\n[[skills.config]]\npairs = [\n  ["a"],\n  [1]\n]\n'),
    (CONFIG, "# only a comment\n"),
    (CONFIG, '[mcp_servers.a]\nenv = {\n  A = "}#", # why }\n  B = { c = [\n[1],\n], },\n}\n[tui]\nx = {\ny = 1\n}\n'),
    (CONFIG, "a = {b = 1,}\nc = {b = 1}\nd = {b = 1,\n}\ne = '''\n{\n''' # {\n"),
    (PATCH, "# mine\n- id: web  # why\n  config:\n    port: !!js 1 + 1\n    note: |\n      - text\n\n# the end\n"),
    (PATCH, "---\n  - insert:\n      - id: other\n...\n"),
    (PATCH, "# empty\n[]\n"),
    (PATCH, "[{id: web}]  # flow\n"),
    (PATCH, "# only a comment\n"),
    (PATCH, '[\n\t{"id": "web"}\n]\n'),
]  # fmt: skip


@pytest.mark.parametrize("windows", [False, True], ids=["plain", "bom-crlf"])
@pytest.mark.parametrize(("name", "text"), LAYOUTS)
def test_install_only_inserts_and_uninstall_restores_every_byte(home, name, text, windows):
    harness, piece = PIECES[name]
    before = ("\ufeff" + text.replace("\n", "\r\n") if windows else text).encode()
    path = home.write(name, before)
    assert home.install(harness)[piece].outcome == "added"
    after = path.read_bytes()
    rest = iter(after)
    assert all(byte in rest for byte in before)
    assert "/opt/tools/bin/xmsg" in str(formats.parse(path, after.decode("utf-8-sig")))
    if windows and "\n" in text:
        assert after.startswith(b"\xef\xbb\xbf")
        assert after.count(b"\n") == after.count(b"\r\n")
    assert home.install(harness, "/moved/xmsg")[piece].outcome == "updated"
    assert home.uninstall(harness)[piece].outcome == "removed"
    assert path.read_bytes() == before


@pytest.mark.parametrize(
    ("name", "text"),
    [
        (CONFIG, 'mcp_servers = { other = { command = "x" } }\n'),
        (CONFIG, 'mcp_servers = {\n  other = { command = "x" },\n}\n'),
        (CONFIG, ""),
        (SETTINGS, " \n"),
        (SETTINGS, '{"hooks": null}'),
        (PATCH, "- id: web"),
    ],
)
def test_rarer_layouts_keep_their_meaning(home, name, text):
    harness, piece = PIECES[name]
    path = home.write(name, text)
    before = formats.parse(path, text)
    assert home.install(harness)[piece].outcome == "added"
    assert home.uninstall(harness)[piece].outcome == "removed"
    after = formats.parse(path, path.read_text())
    assert (after or None) == before or (before, after) == ({"hooks": None}, {"hooks": {}})


def test_new_json_follows_the_file_s_indent(home):
    path = home.write(SETTINGS, json.dumps({"permissions": {"allow": ["Read"]}}, indent=4))
    home.install("claude")
    assert path.read_text() == json.dumps(json.loads(path.read_text()), indent=4)


def test_comments_around_xmsg_s_part_outlive_it(home):
    home.install("codex")
    home.install("dsh")
    config = home.write(CONFIG, "# above\n" + (home / CONFIG).read_text() + "\n# about the tui\n[tui]\nx = 1\n")
    patch = home.write(PATCH, "- id: first\n")
    home.install("dsh")
    home.write(PATCH, patch.read_text() + "# about the last\n- id: last\n")
    home.install("codex", "/moved/xmsg")
    home.uninstall("codex")
    home.uninstall("dsh")
    assert config.read_text().split() == "# above # about the tui [tui] x = 1".split()  # noqa: SIM905
    assert patch.read_text() == "- id: first\n# about the last\n- id: last\n"


values = st.recursive(
    st.none() | st.integers() | st.text(max_size=4),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.sampled_from('ab"{'), inner),
    max_leaves=8,
)


@settings(derandomize=True, database=None, deadline=None)
@given(values, values, st.sampled_from([None, 0, 2, "\t"]))
def test_any_json_can_be_rewritten_as_any_other(old, new, indent):
    assert json.loads(json_format.rewrite(json.dumps(old, indent=indent), new)) == new


@pytest.mark.parametrize(
    ("name", "content", "reason"),
    [
        (SETTINGS, '{"a": 1,\n"b": }', "line 2"),
        (SETTINGS, '{\n# mine\n"a": 1}', "not valid JSON"),
        (SETTINGS, "[1]", "its top level is not a table"),
        (SETTINGS, '{"hooks": {"PreToolUse": {"a": 1}}}', "hooks.PreToolUse is not a list"),
        (SETTINGS, "{}".encode("utf-16"), "UTF-16"),
        (SETTINGS, b'{"a": "\xe9"}', "not UTF-8"),
        (CONFIG, "model = \n", "line 1"),
        (CONFIG, "a = {\n  b = 1\n", "line 1"),
        (CONFIG, "a = {\n  b = 1,\n}\nc = \n", "line 2, column 5), counting each inline table as one line"),
        (CONFIG, "mcp_servers = {\n  # none yet\n}\n", "cannot be edited safely"),
        (CONFIG, "mcp_servers = 1\n", "mcp_servers is not a table"),
        (PATCH, "- a: [\n", "not valid YAML"),
        (PATCH, "insert: []\n", "its top level is not a list"),
    ],
)
def test_a_file_that_cannot_be_understood_is_left_alone(home, name, content, reason):
    harness, piece = PIECES[name]
    path = home.write(name, content)
    before = path.read_bytes()
    changes = home.install(harness)
    assert (changes[piece].outcome, changes["skill"].outcome) == ("left_alone", "added")
    assert reason in changes[piece].reason
    assert "/opt/tools/bin/xmsg" in str(formats.parse(path, changes[piece].snippet))
    home.uninstall(harness)
    assert path.read_bytes() == before


def test_a_folder_or_a_loop_in_a_file_s_place_is_left_alone(home):
    (home / SETTINGS).mkdir(parents=True)
    (home / ".claude.json").symlink_to(".claude.json")
    home.write(".claude/skills", "a file")
    assert {change.outcome for change in home.install("claude").values()} == {"left_alone"}


def link(home, target):
    (home / SETTINGS).parent.mkdir()
    (home / SETTINGS).symlink_to(f"../{target}")
    return home / SETTINGS


def test_a_link_to_a_dotfile_stays_a_link(home):
    dotfile = home.write("dotfiles/claude.json", '{"model": "opus"}\n')
    dotfile.chmod(0o640)
    path = link(home, "dotfiles/claude.json")
    home.install("claude")
    assert path.is_symlink()
    assert json.loads(dotfile.read_text()).keys() == {"model", "permissions", "hooks"}
    assert dotfile.stat().st_mode & 0o777 == 0o640
    home.uninstall("claude")
    assert path.is_symlink()
    assert dotfile.read_text() == '{"model": "opus"}\n'


@pytest.mark.parametrize("locked", ["store/settings.json", "store"])
def test_a_link_to_a_read_only_file_is_left_alone_with_a_snippet(home, locked):
    target = home.write("store/settings.json", "{}")
    (home / locked).chmod(0o555)
    path = link(home, "store/settings.json")
    hooks = home.install("claude")["hooks"]
    assert (hooks.outcome, hooks.reason) == ("left_alone", f"{home / locked} is read-only")
    assert len(json.loads(hooks.snippet)["hooks"]) == 5
    assert path.is_symlink()
    assert target.read_text() == "{}"


def test_a_read_only_file_that_has_everything_is_no_fault(home):
    home.install("codex")
    (home / CONFIG).chmod(0o444)
    assert home.install("codex")["server"].outcome == "unchanged"
    assert home.uninstall("codex")["server"].outcome == "left_alone"
    (home / CONFIG).chmod(0o644)
    assert home.uninstall("codex")["server"].outcome == "removed"
    assert home.snapshot() == {}


def test_a_link_into_a_missing_folder_is_left_alone(home):
    link(home, "not-cloned-yet/settings.json")
    assert "folder is missing" in home.install("claude")["hooks"].reason
    assert not (home / "not-cloned-yet").exists()


def test_a_full_disk_damages_nothing(home, monkeypatch):
    path = home.write(CONFIG, 'model = "o"\n')
    replace = os.replace

    def fail(source, target):
        if target == path:
            raise OSError(errno.ENOSPC, "No space left on device")
        replace(source, target)

    monkeypatch.setattr(os, "replace", fail)
    assert "No space left" in home.install("codex")["server"].reason
    assert path.read_text() == 'model = "o"\n'
    assert sorted(entry.name for entry in path.parent.iterdir()) == ["config.toml", "skills"]


def test_an_edit_made_under_claude_code_s_lock_is_not_lost(home, monkeypatch):
    path, lock = home.write(".claude.json", "{}"), home / ".claude.json.lock"
    lock.mkdir()

    def finish_their_edit(_seconds):
        path.write_text('{"theirs": 1}')
        lock.rmdir()

    monkeypatch.setattr(files.time, "sleep", finish_their_edit)
    home.install("claude")
    assert json.loads(path.read_text()).keys() == {"theirs", "mcpServers"}
    assert not lock.exists()


def test_a_lock_left_by_a_killed_claude_code_is_taken_over(home):
    home.write(".claude.json", "{}")
    (lock := home / ".claude.json.lock").mkdir()
    os.utime(lock, (0, 0))
    assert home.install("claude")["server"].outcome == "added"
