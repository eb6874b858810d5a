"""The command line."""

import codecs
import json
import signal
import subprocess

import pytest

from tests.rig.model import say
from tests.rig.node import message_id, only, refused
from tests.rig.world import read_jsonl, wait

TEXT = "Grüße 🙂\r\nsecond line\n\n"


def test_people_get_tables_and_plain_answers(node, world, a):
    listing = node.run("list").stdout
    assert all(word in listing for word in ("Fix login", "idle", a.id[:6]))
    assert "user@here" in node.run("whoami").stdout
    assert "forty-two" in node.run("send", "fix login", world.script(say("forty-two")), "--wait", "60").stdout


def test_a_conversation_in_json(node):
    asked = message_id(node.cli("send", "user", "a question", "--from", "script", "--key", "k"))
    assert message_id(node.cli("send", "user", "a question", "--from", "script", "--key", "k")) == asked
    assert only(node.cli("inbox")["messages"]).keys() >= {"message_id", "from", "text", "sent_at"}
    node.cli("reply", asked, stdin="an answer")

    read = node.cli("replies", asked, "--from", "script")
    assert (read["state"], only(read["replies"])["text"]) == ("answered", "an answer")
    shown = node.cli("show", asked)
    assert shown.keys() >= {"message_id", "from", "to", "state", "reason", "fingerprint", "sent_at", "text"}
    assert (shown["from"], shown["to"], shown["text"]) == ("script@here", "user@here", "a question")
    for flags in ([], ["--json"]):
        log = node.run("log", *flags).stdout
        assert asked in log
        assert "a question" not in log


def test_exit_statuses(node):
    plain, as_json = node.run("send", "nobody", "hello"), node.run("send", "nobody", "hello", "--json")
    assert (plain.returncode, plain.stdout, as_json.returncode) == (1, "", 1)
    assert json.loads(as_json.stdout)["remedy"].split()[0] in plain.stderr
    for usage in (["dance"], ["send"], ["list", "--loud"], ["inbox", "--wait", "soon"], ["mcp", "--loud"]):
        assert node.run(*usage).returncode == 2, usage
    node.stop()
    absent = node.run("list", "--json")
    assert (absent.returncode, json.loads(absent.stdout)["error"]) == (3, "unavailable")


def test_help_and_completion_need_no_daemon(cold_node):
    shown = cold_node.run("--help").stdout
    commands = "list whoami send reply replies inbox show cancel log listen stop resume start serve mcp install"
    assert [command for command in commands.split() if f" {command} " not in shown] == []
    env = {"_XMSG_COMPLETE": "complete_bash", "COMP_WORDS": "xmsg rep", "COMP_CWORD": "1"}
    assert sorted(cold_node.run(env=env).stdout.split()) == ["replies", "reply"]


def test_files_and_stdin_may_have_a_bom_and_keep_their_line_ends(node):
    file = node.world.work / "text"
    for data in (
        TEXT.encode(),
        TEXT.encode("utf-8-sig"),
        TEXT.encode("utf-16"),
        b"\xfe\xff" + TEXT.encode("utf-16-be"),
    ):
        file.write_bytes(data)
        node.cli("send", "user", "--from", "script", "--file", str(file))
        node.cli("send", "user", "--from", "script", stdin=data)
    assert [message["text"] for message in node.call("inbox")["messages"]] == [TEXT] * 8


@pytest.mark.parametrize(
    ("data", "cause"),
    [
        ("Grüße".encode("cp1252"), "UTF-8"),
        ("hello there".encode("utf-16-le"), "UTF-16"),
        (codecs.BOM_UTF16_LE + b"abc", "UTF-16"),
    ],
)
def test_other_bytes_are_refused_with_the_cause(node, data, cause):
    with refused("bad_request") as refusal:
        node.cli("send", "user", "--from", "script", stdin=data)
    assert cause in refusal.value.detail
    assert node.call("inbox")["messages"] == []


def test_a_missing_file_or_undecodable_argument_is_named(node):
    missing = node.run("send", "user", "--from", "script", "--file", "absent.txt")
    assert missing.returncode == 1
    assert "absent.txt" in missing.stderr
    with refused("bad_request"):
        node.cli("send", "user", "Gr\udcfc\udcdfe", "--from", "script")


def follow(node, *args):
    """Start a command that prints JSON lines. Returns it, and a function that reads them."""
    path = node.world.root / node.world.unique("output")
    with path.open("wb") as out, node.log_path.open("ab") as log:
        process = subprocess.Popen(["xmsg", *args], stdout=out, stderr=log, env=node.world.env)
    return node.world.adopt(process), lambda: read_jsonl(path)


def test_listen_prints_each_message_once_across_restarts(node):
    listener, lines = follow(node, "listen", "builds")
    assert node.wait_status("builds")["kind"] == "mailbox"
    node.wait_state(node.send("builds", "one"))
    node.restart()
    node.wait_state(node.send("builds", "two"))
    assert [(line["from"], line["text"]) for line in lines()] == [("user@here", "one"), ("user@here", "two")]

    listener.send_signal(signal.SIGINT)
    listener.wait(60)
    node.send("builds", "while nobody listened")
    _, lines = follow(node, "listen", "builds")
    assert only(wait(lines))["text"] == "while nobody listened"


def test_listen_acks_only_what_it_has_written(node):
    node.call("inbox", from_="builds")
    node.send("builds", "nearly lost")
    node.world.run("sh", "-c", "xmsg listen builds >/dev/full 2>>" + str(node.log_path), check=False)
    assert only(node.call("inbox", from_="builds", wait=60)["messages"])["text"] == "nearly lost"


def test_log_follows(node):
    first = node.send("user", "hello", from_="script")
    _, lines = follow(node, "log", "--follow", "--json")
    wait(lambda: first in str(lines()))
    second = node.send("user", "hello again", from_="script")
    wait(lambda: second in str(lines()))
    assert "hello" not in str(lines())
