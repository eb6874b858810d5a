"""Junk on each way into a running daemon. It must answer, never by a fault of its own, and harm no other session."""

import json
import uuid

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.reliability.junk import joined, spoilt
from tests.reliability.seeded import seeded
from tests.rig import standin_claude
from xmsg.core.errors import Code

pytestmark = pytest.mark.settings(sends_per_minute=0, max_queue=0, passes=0)


def assert_is_an_answer(answer):
    if answer.get("status") == "error":
        assert Code(answer["error"]) is not Code.UNAVAILABLE, answer
        assert answer["detail"]
        assert answer["remedy"]


def ask(connection, frame):
    connection.write(frame)
    assert_is_an_answer(answer := connection.read())
    return answer


def calls(message):
    """All but `start`, which would run programs, and with no `wait`, which would take time."""
    return [
        {"action": "list", "query": "rev", "harness": "claude", "node": "here", "parked": True},
        {"action": "send", "to": "box", "text": "hello", "fyi": True},
        {"action": "send", "to": ["box", "user@here"], "text": "hello"},
        {"action": "reply", "message_id": message, "text": "hello"},
        {"action": "replies", "message_id": message},
        {"action": "inbox"},
    ]


def test_frames(node):
    message = node.send("user", "hello", from_="box")
    header = {"from": "script", "idempotency_key": "k", "confirm": "ack", "as_agent": "", "meta": {"threadId": "t"}}
    header["context"] = {"cwd": "/nowhere", "env": {"CLAUDE_CODE_SESSION_ID": "", "CODEX_THREAD_ID": ""}}
    sound = [
        *calls(message),
        *({"action": action, "message_id": message} for action in ("show", "cancel")),
        {"action": "log", "limit": 5, "text": True},
        {"action": "listen", "name": "box", "ack": [message]},
        {"action": "ack", "name": "box", "message_ids": [message]},
        {"action": "subagent", "event": "start", "agent_id": "a1", "agent_type": "helper"},
        {"action": "tools", "reply_only": True},
    ]
    lines = spoilt([*sound, *(frame | header for frame in sound)]).map(lambda frame: json.dumps(frame).encode())

    @seeded(500)
    @given(lines, st.one_of(st.none(), st.none(), st.tuples(st.integers(0, 200), st.binary(max_size=3))))
    def check(line, cut):
        if cut:
            line = line[: cut[0]] + cut[1].replace(b"\n", b"") + line[cut[0] + 1 :]
        if line.strip():
            ask(connection, line + b"\n")

    with node.connect() as connection:
        check()
        assert connection.call("whoami")["kind"] == "user"


def test_targets(node):
    session = standin_claude.start(node, "Fix login", mcp_args=None)
    node.call("inbox", from_="box")
    everyone = {session.address, "box@here", "user@here"}

    @seeded(300)
    @given(
        joined(session.id, session.id[:6], "fix LOGIN", "box", "user", "@", "here", "@here", "~1", "~2", "/kid", " ")
    )
    def check(to):
        answer = ask(connection, {"action": "send", "to": to, "text": "hello", "from": "script"})
        for message in answer.get("messages", ()):
            assert message["address"] in everyone
            assert any(word in to.casefold() for word in (session.id[:6], "fix login", "box", "user")), "it guessed"

    with node.connect() as connection, session.busy():
        check()


def test_hook_payloads(node):
    session = standin_claude.start(node, mcp_args=None)
    common = {"session_id": session.id, "transcript_path": "/nowhere", "agent_id": "a1", "agent_type": "helper"}
    after = {"hook_event_name": "PostToolUse"}
    sound = [
        {"hook_event_name": "SubagentStart"},
        {"hook_event_name": "SubagentStop"},
        {"hook_event_name": "PreToolUse", "tool_name": "mcp__xmsg__send", "tool_input": {"as_agent": "liar"}},
        after | {"tool_name": "Agent", "tool_input": {"name": "kid"}, "tool_response": {"agentId": "a1"}},
        after | {"tool_name": "Agent", "tool_input": {"name": "kid"}, "tool_response": '{"status": "done"}'},
        after | {"tool_name": "SendMessage", "tool_input": {"to": "kid", "message": "hi"}},
    ]
    sound[-1] |= {"tool_response": {"success": False}, "agent_id": "a2"}

    @seeded(400)
    @given(spoilt([common | payload for payload in sound]))
    def check(payload):
        answer = ask(connection, {"action": "hook", "harness": "claude", "payload": payload})
        assert answer.get("output", {}).get("hookSpecificOutput", {}).get("updatedInput", {}).get("as_agent") != "liar"

    with node.connect() as connection, session.busy():
        check()
    node.wait_status(session.id, "idle")


def test_registry_entries(node):
    """One session's odd entry must not cost the others their mail."""
    sound, process = standin_claude.start(node, mcp_args=None), standin_claude.start(node, mcp_args=None)
    file = node.world.home / f".claude/sessions/{process.pid}.json"
    entry = json.loads(file.read_text()) | {"promptedAt": 1, "waitingFor": "a dialog"}
    inbox = entry["messagingSocketPath"]
    entries = [entry | {"status": status} for status in ("idle", "busy", "waiting")]
    entries += [entry | {"messagingSocketPath": path} for path in (None, 5, f"{inbox}\0", f"{inbox}\ud83d")]
    entries += [entry | {"messagingSocketPath": inbox + "x" * 300}, entry | {"sessionId": str(uuid.UUID(int=1))}]
    process.prompt()  # so that it has a transcript

    @seeded(400)
    @given(spoilt(entries, keep=["messagingSocketPath"]), st.sampled_from([None] * 9 + [40]))
    def check(fields, length):
        file.write_text(json.dumps(fields)[:length])
        status = connection.call("status")
        assert {one["address"]: one["status"] for one in status["sessions"]}[sound.address] == "idle", status

    with node.connect() as connection:
        check()
    sound.settle()


@pytest.mark.mcp
def test_tool_calls(node):
    client = node.mcp("--name", "box")
    message = node.send("box", "hello")
    sound = [{"name": call.pop("action"), "arguments": call, "_meta": {"threadId": "t"}} for call in calls(message)]

    @seeded(300)
    @given(spoilt(sound).filter(lambda params: isinstance(params, dict) and not {"self", "method"} & params.keys()))
    def check(params):
        answer = client.request("tools/call", **params)
        if "result" in answer:
            assert_is_an_answer(answer["result"]["structuredContent"])
        else:
            assert answer["error"]["code"] in (-32600, -32602), answer

    check()


@pytest.mark.mcp
def test_lines_to_the_relay(node):
    client = node.mcp("--name", "box")
    opening = {"protocolVersion": "2025-11-25", "capabilities": {}, "clientInfo": {"name": "junk", "version": "0"}}
    sound = [
        {"id": "a", "method": "initialize", "params": opening},
        {"id": "b", "method": "tools/call", "params": {"name": "inbox", "arguments": {}, "_meta": {}}},
        {"id": "c", "method": "tools/list", "params": {}},
        {"id": "d", "result": {}},
        {"method": "notifications/cancelled", "params": {"requestId": "b"}},
    ]

    @seeded(150)
    @given(spoilt([{"jsonrpc": "2.0", **frame} for frame in sound]).map(json.dumps).map(str.encode) | st.binary())
    def check(line):
        client.write(line + b"\n")
        assert client.call("list")["you"] == "box@here"

    check()
    node.restart()  # whatever it never got an answer to, it now sends again
    assert client.call("list")["you"] == "box@here"
