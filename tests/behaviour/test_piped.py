"""Input that is piped or redirected to a command is sent. Input that it only inherits is left alone."""

import os
import socket
import subprocess
import sys

import pytest

from tests.rig.node import only
from tests.rig.world import PATIENCE, wait

SHELLS = ("sh", "bash")  # dash redirects before it forks, and bash afterwards
AS_MACOS = "import sys; from xmsg.cli import entry; import psutil; sys.platform = 'darwin'; entry.run(sys.argv[1:])"


def texts(node):
    return [mail["text"] for mail in node.call("inbox")["messages"]]


def script(node, shell, *lines):
    """Runs as a file, so that the shell stays as the parent of each command."""
    (node.world.work / "data").write_text("one\ntwo\n")
    (node.world.work / "script").write_text("\n".join([*lines, "true\n"]))
    return node.world.run(shell, "-e", "script")


@pytest.mark.parametrize("shell", SHELLS)
def test_its_own_input_follows_the_text(node, shell):
    script(
        node,
        shell,
        "cat data | xmsg send user piped",
        "xmsg send user redirected < data",
        "cat data | timeout 60 xmsg send user wrapped",
        "echo filed > file; cat data | xmsg send user --file file",
        "for once in 1; do xmsg send user 'in a loop' < data; done < script",
    )
    assert texts(node) == [
        f"{text}\n\none\ntwo\n" for text in ("piped", "redirected", "wrapped", "filed\n", "in a loop")
    ]


@pytest.mark.parametrize("shell", SHELLS)
def test_inherited_input_is_left_alone(node, shell):
    node.world.program("hook", "xmsg send user hooked; cat")
    left = script(
        node,
        shell,
        'while read line; do xmsg send user "$line"; done < data',
        'cat data | while read line; do id=$(timeout 60 xmsg send user "$line"); done',
        "hook < data",
        "cat data | hook",
        "cat data | { xmsg send user asked --file -; true; }",
    )
    assert texts(node) == ["one", "two", "one", "two", "hooked", "hooked", "asked\n\none\ntwo\n"]
    assert left.count("one\ntwo\n") == 2


@pytest.mark.needs("lsof")
def test_without_proc_lsof_tells_the_two_apart(node):
    send = f'env XMSG_SOCKET={node.socket} {sys.executable} -c "{AS_MACOS}" send user'
    script(node, "bash", f"cat data | {send} piped", f'while read line; do {send} "$line"; done < data')
    assert texts(node) == ["piped\n\none\ntwo\n", "one", "two"]


def test_slow_input_is_waited_for_and_the_wait_is_explained(node):
    argv, pipes = ["xmsg", "send", "user", "Review this."], {"stdin": subprocess.PIPE, "stderr": subprocess.PIPE}
    with subprocess.Popen(argv, env=node.world.env, text=True, **pipes) as sending:
        assert "< /dev/null" in sending.stderr.readline()
        sending.communicate("late", timeout=PATIENCE)
    assert texts(node) == ["Review this.\n\nlate"]


def test_input_that_never_ends_holds_up_no_script(node):
    """As in CI, whose runner keeps its script's input open; and as under Node, which gives a command a socket."""
    reading, writing = os.pipe()
    near, far = socket.socketpair()
    with open(reading) as pipe, open(writing), near, far:
        for argv, stdin in ((["sh", "-c", "xmsg send user one; true"], pipe), (["xmsg", "send", "user", "two"], far)):
            subprocess.run(argv, stdin=stdin, env=node.world.env, timeout=PATIENCE, check=True)
    assert texts(node) == ["one", "two"]


def test_reply_and_ask_take_piped_input(node):
    asking = node.world.spawn("sh", "-c", "echo a diff | xmsg ask user Review. --from ci > answer")
    asked = only(node.call("inbox", wait=PATIENCE)["messages"])
    assert asked["text"] == "Review.\n\na diff\n"
    node.cli("reply", asked["message_id"], "See this.", stdin="a log")
    wait(lambda: asking.poll() == 0)
    assert (node.world.work / "answer").read_text() == "See this.\n\na log\n"
