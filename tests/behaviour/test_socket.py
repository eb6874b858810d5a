"""agent.sock, and the Python client for it."""

import json
import sys
from contextlib import suppress

import pytest

from tests.rig.node import only, refused

SEND = {"action": "send", "to": "user", "text": "hello", "from": "script"}
BAD_FRAMES = [
    b"not json\n",
    b"\xff\xfe\n",
    b"[]\n",
    b"null\n",
    b"[" * 100_000 + b"\n",
    b'{"action": "inbox", "wait": NaN}\n',
    b'{"action": "inbox", "wait": 1' + b"0" * 5000 + b"}\n",
    {},
    {"action": "dance"},
    {"action": ["send"]},
    {"action": "send"},
    SEND | {"text": ""},
    SEND | {"text": None},
    SEND | {"text": "half a character \ud83d"},
    SEND | {"to": []},
    SEND | {"to": " "},
    SEND | {"to": {"a": 1}},
    SEND | {"to": "\ud83d"},
    SEND | {"from": 5},
    SEND | {"wait": "soon"},
    SEND | {"idempotency_key": ["k"]},
    SEND | {"idempotency_key": "\ud83d"},
    {"action": "show", "message_id": "\ud83d"},
    {"action": "subagent", "event": "dance", "agent_id": "a1"},
]


def test_a_bad_frame_gets_a_refusal_and_the_connection_goes_on(node):
    with node.connect() as connection:
        for frame in BAD_FRAMES:
            connection.write(frame)
            answer = connection.read()
            assert (answer["status"], answer.get("error")) == ("error", "bad_request"), (str(frame)[:80], answer)
            assert answer["detail"]
            assert answer["remedy"]
        assert connection.call("inbox")["messages"] == []


def test_an_endless_line_is_refused(node):
    with node.connect() as connection:
        with suppress(ConnectionError):
            connection.write(SEND | {"text": "x" * 40_000_000})
        assert connection.read()["error"] == "too_large"
    with refused("too_large"):
        node.send("user", "x" * 300_000, from_="script")


def test_frames_may_arrive_in_pieces_or_together(node):
    lines = b"".join(json.dumps(SEND | {"text": f"né {n}"}, ensure_ascii=False).encode() + b"\r\n" for n in range(3))
    with node.connect() as stalled, node.connect() as connection:
        stalled.write(b'{"action": "se')
        cut = lines.index("é".encode()) + 1
        connection.write(lines[:cut])
        node.call("whoami")
        connection.write(lines[cut:])
        assert [connection.read()["status"] for _ in range(3)] == ["ok"] * 3
    assert [message["text"] for message in node.call("inbox")["messages"]] == ["né 0", "né 1", "né 2"]


def test_a_client_that_has_shut_its_writing_side_gets_its_answer(node):
    """As `echo … | nc -U` does."""
    with node.connect() as connection:
        connection.write(SEND)
        connection.socket.shutdown(1)
        assert connection.read()["status"] == "ok"


def test_the_python_client(node, b):
    program = f"import xmsg\nprint(xmsg.Client().send({b.id!r}, 'hello', wait=60)['replies'][0]['text'])"
    assert node.world.run(sys.executable, "-c", program) == "ok\n"
    assert "user@here" in only(b.mail())


@pytest.mark.root
def test_another_user_is_denied_even_if_the_socket_lets_them_in(node):
    node.socket.chmod(0o666)
    for folder in (node.socket.parent, node.world.runtime, node.world.root):
        folder.chmod(0o711)
    connect = "import os, socket, sys; s = socket.socket(socket.AF_UNIX); os.setuid(4242); s.connect(sys.argv[1])"
    answer = node.world.run("python3", "-c", f"{connect}; print(s.recv(4096).decode())", str(node.socket))
    assert json.loads(answer)["error"] == "denied"


def test_a_caller_that_cannot_be_named_can_still_stop_but_not_resume(node):
    stale = {"env": {"CLAUDE_CODE_SESSION_ID": "a-session-that-has-ended"}}
    assert node.call("stop", context=stale)["stopped"]
    with refused("unknown_caller"):
        node.call("resume", context=stale)
