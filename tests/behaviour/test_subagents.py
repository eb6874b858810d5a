"""Claude Code's subagents, as its hooks reveal them."""

import json
import signal

import pytest

from tests.rig.node import message_id, only, refused
from tests.rig.steps import reply

AGENT = "aa9230205a044e683"


@pytest.fixture
def a(a):
    """A parent has always had a turn."""
    a.prompt()
    return a


def begin(parent, agent_id=AGENT):
    parent.hook("SubagentStart", agent_id=agent_id, agent_type="general-purpose")


def bind(parent, name, agent_id=AGENT):
    response = {"isAsync": True, "status": "async_launched", "agentId": agent_id}
    parent.hook("PostToolUse", tool_name="Agent", tool_input={"name": name, "prompt": "look"}, tool_response=response)


def end(parent):
    parent.hook("SubagentStop", agent_id=AGENT, agent_type="general-purpose", stop_hook_active=False)


def inbox(parent, agent_id=AGENT):
    return [message["text"] for message in parent.call("inbox", agent_id=agent_id)["messages"]]


@pytest.mark.mcp
def test_the_hook_decides_who_is_sending(node, a, b):
    begin(a)
    for agent_id, claimed, sender in (
        (AGENT, a.id, f"{a.id}/{AGENT}@here"),
        (AGENT, b.id, f"{a.id}/{AGENT}@here"),
        (None, AGENT, a.address),
    ):
        sent = a.call("send", agent_id=agent_id, to="user", text="hello", as_agent=claimed)
        assert node.show(message_id(sent))["from"] == sender


def test_the_hook_keeps_the_whole_input_and_approves_nothing(a):
    given = {"to": "x", "text": "né\n", "wait": 3, "as_agent": "forged"}
    for prefix in ("mcp__xmsg__", "mcp__plugin_hm_xmsg__", "mcp__plugin_claude-code-home-manager_xmsg__"):
        output = a.hook("PreToolUse", tool_name=prefix + "send", tool_input=given, agent_id=AGENT)
        expected = {"hookEventName": "PreToolUse", "updatedInput": given | {"as_agent": AGENT}}
        assert output == {"hookSpecificOutput": expected}


def test_a_subagent_and_its_parent_each_take_only_their_own_mail(node, a):
    with a.busy():
        begin(a)
        begin(a, "sibling")
        node.send(a.id, "for the parent")
        node.send(f"{a.id}/{AGENT}", "for the child")
        assert inbox(a, "sibling") == []
        assert inbox(a) == ["for the child"]
        assert inbox(a, None) == ["for the parent"]
    end(a)
    a.settle()
    assert a.mail("for the") == []


@pytest.mark.parametrize("order", [(begin, bind), (bind, begin)])
def test_a_name_binds_in_either_order_and_only_the_full_form_reaches_it(node, a, order):
    for event in order:
        event(a, "Scout") if event is bind else event(a)
    node.send(f"{a.id}/scout@here", "by name")
    assert inbox(a) == ["by name"]
    for to in ("scout", AGENT):
        with refused("not_found"):
            node.send(to, "hello")
    assert only(node.call("send", to="claude", text="hello")["messages"])["address"] == a.address


def test_a_name_binds_from_the_meta_file(node, a):
    meta = a.transcript_path().with_suffix("") / f"subagents/agent-{AGENT}.meta.json"
    meta.parent.mkdir(parents=True)
    meta.write_text(json.dumps({"agentType": "general-purpose", "name": "scout", "toolUseId": "toolu_1"}))
    begin(a)
    a.hook("PostToolUse", tool_name="Agent", tool_use_id="toolu_1", tool_input={"name": "scout"}, tool_response={})
    node.send(f"{a.id}/scout", "by name")
    assert inbox(a) == ["by name"]


def test_waiting_and_late_mail_goes_to_the_parent_with_a_header(node, a):
    begin(a)
    waiting = node.send(f"{a.id}/{AGENT}", "was waiting")
    a.settle()
    assert node.show(waiting)["state"] == "queued"
    end(a)
    assert f"to={a.id}/{AGENT} agent_id={AGENT}]" in a.got("was waiting")

    bind(a, "scout")  # for a foreground subagent this comes after its end
    node.restart()
    node.wait_status(a.id)
    node.send(f"{a.id}/scout", "came late")
    assert f"to={a.id}/scout agent_id={AGENT}]" in a.got("came late")

    begin(a)  # revived
    node.send(f"{a.id}/scout", "awake again")
    assert inbox(a) == ["awake again"]


def test_a_subagent_ends_with_its_parents_process(node, a):
    begin(a)
    node.send(f"{a.id}/{AGENT}", "never read")
    a.kill()
    assert f"agent_id={AGENT}" in a.resume().got("never read")


def test_a_reply_reaches_the_subagent_that_waits(node, world, a, b):
    begin(a)
    asked = a.call("send", agent_id=AGENT, to=b.id, text=world.script(reply("for the child")), wait=60)
    node.wait_state(only(asked["replies"])["message_id"])
    end(a)
    a.settle()
    assert a.mail("for the child") == []


def test_a_failed_native_send_to_a_subagent_is_queued(node, a):
    begin(a)
    bind(a, "scout")
    for to, success in (("scout", True), ("nobody", False), ("scout", False)):
        given = {"to": to, "message": f"to {to}, {success}"}
        a.hook("PostToolUse", tool_name="SendMessage", tool_input=given, tool_response={"success": success})
    assert inbox(a) == ["to scout, False"]


def test_the_socket_takes_subagent_events(node, a):
    frame = json.dumps({"action": "subagent", "event": "start", "agent_id": AGENT, "agent_type": "explore"})
    program = node.world.work / "announce.py"
    program.write_text(
        f"import socket\ns = socket.socket(socket.AF_UNIX)\ns.connect({str(node.socket)!r})\n"
        f"s.sendall({frame.encode()!r} + b'\\n')\nprint(s.makefile().readline())\n"
    )
    assert json.loads(a.shell(f"python3 {program}").stdout)["status"] == "ok"
    assert node.wait_status(f"{a.id}/{AGENT}")["kind"] == "subagent"


# The hook must never get in the session's way

EVENT = {"hook_event_name": "PreToolUse", "session_id": "s", "tool_name": "mcp__xmsg__send", "tool_input": {"to": "x"}}
JUNK = [
    b"",
    b"\xff\xfe",
    b"[]",
    b"{",
    b"[" * 100_000,
    b'{"hook_event_name": 5}',
    b'{"hook_event_name": "SubagentStart", "agent_id": ["x"]}',
    b'{"hook_event_name": "PostToolUse", "tool_name": "Agent", "tool_input": "x", "tool_response": null}',
    json.dumps(EVENT | {"tool_input": None}).encode(),
]


def test_the_hook_takes_any_input(node, a):
    for junk in JUNK:
        (node.world.work / "event").write_bytes(junk)
        done = a.shell("xmsg register claude --hook < event")
        assert (done.returncode, done.stderr) == (0, ""), junk[:80]
    assert node.answers()


@pytest.mark.parametrize("daemon", ["up", "absent", "frozen"])
def test_the_hook_exits_0_whatever_the_daemon_does(node, daemon):
    """A frozen daemon never answers, so the hook returns only by giving up."""
    if daemon == "absent":
        node.kill()
    if daemon == "frozen":
        node.process.send_signal(signal.SIGSTOP)
    large = EVENT | {"tool_input": {"text": "x" * 2_000_000}}  # more than a socket takes unread
    for event in (EVENT, large):
        assert node.run("register", "claude", "--hook", stdin=json.dumps(event)).returncode == 0
