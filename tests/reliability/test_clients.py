"""Clients that misbehave by accident get a refusal or are cut off, and everyone else is served meanwhile."""

import json
import resource
import signal
import socket
from contextlib import ExitStack, suppress

import psutil
import pytest

from tests.rig.mcp_client import unwrap
from tests.rig.node import only, refused
from tests.rig.world import wait
from xmsg.client import sockets

MB = 1024 * 1024
pytestmark = pytest.mark.settings(sends_per_minute=0)


def assert_serves(node):
    word = node.world.unique("word")
    node.send("user", word, from_="bystander")
    assert only(node.call("inbox")["messages"])["text"] == word


def cap_memory(pid, headroom):
    """Let a process take only so many more bytes."""
    limit = psutil.Process(pid).memory_info().data + headroom
    resource.prlimit(pid, resource.RLIMIT_DATA, (limit, limit))


def connections(node):
    return len(psutil.Process(node.process.pid).net_connections("unix"))


def test_a_client_that_never_reads_is_cut_off_and_its_mail_goes_back(node):
    node.call("inbox", from_="box")
    sent = [node.send("box", f"{number}" * 200_000) for number in range(6)]
    idle = connections(node)
    with node.connect() as deaf, node.connect() as watcher:
        watcher.write({"action": "events"})
        deaf.write({"action": "inbox", "from": "box"})  # more than the kernel buffers
        node.wait_state(sent[0], "offered")
        for _ in range(150):
            assert_serves(node)
        node.wait_state(sent[0], "queued")
        wait(lambda: connections(node) <= idle, what="the daemon to hang up on both")
    assert [mail["message_id"] for mail in node.call("inbox", from_="box")["messages"]] == sent


def test_a_client_that_only_writes_cannot_fill_the_memory(node):
    cap_memory(node.process.pid, 80 * MB)
    with node.connect() as flood:
        flood.socket.settimeout(1)
        with pytest.raises((TimeoutError, ConnectionError)):
            flood.write(b'{"action": "whoami"}\n' * 5_000_000)
        assert_serves(node)


@pytest.mark.mcp
def test_a_harness_that_stops_reading_holds_up_no_other(node):
    stalled, other = node.mcp("--name", "stalled"), node.mcp("--name", "other")
    message = node.send("user", "x" * 200_000, from_="stalled")
    node.call("reply", message_id=message, text="y" * 30_000)
    calls = [stalled.begin_call("replies", {"message_id": message}) for _ in range(20)]
    (relay := psutil.Process(stalled.process.pid)).suspend()
    assert other.call("list")["you"] == "other@here"
    relay.resume()
    assert all("result" in stalled.finish(number) for number in calls)


def test_clients_that_vanish_take_nothing_with_them(node):
    node.call("inbox", from_="box")
    idle = connections(node)
    send = json.dumps({"action": "send", "to": "box", "text": "half", "from": "script"}).encode()
    frames = [b"", *(send[:length] for length in range(1, len(send), 7)), {"action": "events"}, {"action": "mcp"}]
    frames += [{"action": "inbox", "from": "box", "wait": 600}, {"action": "listen", "name": "box", "wait": 600}]
    for frame in frames * 5:
        with node.connect() as connection:
            connection.write(frame)
    wait(lambda: connections(node) <= idle, what="the daemon to forget them")

    node.send("box", "whole")
    with node.connect() as connection:  # it reads its mail, and dies before the ack
        assert connection.call("inbox", from_="box", confirm="ack")["messages"]
    assert only(node.call("inbox", from_="box", wait=60)["messages"])["text"] == "whole"


def test_a_client_that_half_closes_and_then_dies_takes_nothing(node):
    node.call("inbox", from_="box")
    with node.connect() as connection:
        connection.write({"action": "inbox", "from": "box", "wait": 600})
        connection.socket.shutdown(socket.SHUT_WR)
        assert_serves(node)
    node.send("box", "whole")
    assert only(node.call("inbox", from_="box", wait=60)["messages"])["text"] == "whole"


def fill_backlog(path):
    """With connections that are dropped at once."""
    with suppress(BlockingIOError):
        for _ in range(10_000):
            sockets.connect(str(path), timeout=0).close()


def test_when_leaked_connections_use_up_its_files_it_says_so_works_on_and_recovers(node):
    with node.connect() as early, ExitStack() as leaked:
        early.call("whoami")
        resource.prlimit(node.process.pid, resource.RLIMIT_NOFILE, (64, 64))
        late = [leaked.enter_context(node.connect()) for _ in range(100)][-1]
        assert "32 connections open" in late.read()["detail"]
        assert "unavailable" in node.run("list").stderr
        assert early.call("list")["you"] == "user@here"
        node.process.send_signal(signal.SIGSTOP)
        fill_backlog(node.socket)
    node.process.send_signal(signal.SIGCONT)
    wait(lambda: node.run("list").returncode == 0)
    assert_serves(node)


def test_thousands_of_dropped_connections_hold_up_nobody(node):
    """With few files to take them with, which once took a second for each handful."""
    resource.prlimit(node.process.pid, resource.RLIMIT_NOFILE, (32, 32))
    node.process.send_signal(signal.SIGSTOP)
    fill_backlog(node.socket)
    node.process.send_signal(signal.SIGCONT)
    wait(lambda: node.run("list").returncode == 0)


def test_a_client_gives_up_on_a_full_backlog(node):
    node.process.send_signal(signal.SIGSTOP)
    fill_backlog(node.socket)
    assert "takes no more connections" in node.run("list").stderr
    node.kill()


HUGE_LINES = {
    "100 MB": (lambda: b'{"action": "send", "to": "user", "text": "' + b"x" * (100 * MB) + b'"}', "too_large"),
    "deep lists": (lambda: b"[" * (4 * MB), "bad_request"),
    "deep objects": (lambda: b'{"action":"list","meta":' + b'{"a":' * MB + b"1" + b"}" * (MB + 1), "bad_request"),
    "millions of lists": (lambda: b'{"action": "list", "query": [' + b"[]," * (2 * MB) + b"[]]}", "too_large"),
    "a number of a million digits": (lambda: b'{"action": "log", "limit": ' + b"9" * MB + b"}", "bad_request"),
}


def test_huge_lines_are_refused_under_a_memory_cap(node):
    assert_serves(node)
    cap_memory(node.process.pid, 80 * MB)
    with node.connect() as connection:
        for name, (make, code) in HUGE_LINES.items():
            connection.write(make())
            assert_serves(node)  # while the line is still open
            connection.write(b"\n")
            answer = connection.read()
            assert (answer["error"], bool(answer["remedy"])) == (code, True), name
        assert connection.call("whoami")["kind"] == "user"


@pytest.mark.mcp
def test_the_relay_refuses_huge_lines_under_a_memory_cap(node):
    client = node.mcp("--name", "agent")
    cap_memory(client.process.pid, 80 * MB)
    for make, _ in HUGE_LINES.values():
        client.write(make() + b"\n")
        assert client.finish(None)["error"]["message"]
    assert client.call("list")["you"] == "agent@here"


@pytest.mark.mcp
def test_a_tool_call_that_outgrows_the_limit_when_escaped_is_refused(node):
    client = node.mcp("--name", "agent")
    request = {"jsonrpc": "2.0", "id": "huge", "method": "tools/call"}
    request["params"] = {"name": "send", "arguments": {"to": "user", "text": "é" * (2 * MB)}}
    client.write(json.dumps(request, ensure_ascii=False).encode() + b"\n")
    assert client.call("list")["you"] == "agent@here"
    with refused("too_large"):
        unwrap(client.finish("huge")["result"])


def test_the_hook_and_the_command_line_survive_huge_input_under_a_memory_cap(node):
    capped = f"ulimit -d {150 * 1024}; head -c 100M /dev/zero | tr '\\0' '[' | xmsg"
    assert node.world.run("sh", "-c", f"{capped} register claude --hook").strip() in ("", "{}")
    assert json.loads(node.world.run("sh", "-c", f"{capped} send user --json", check=False))["error"] == "too_large"
    assert_serves(node)
