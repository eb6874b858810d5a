"""Urgent mail into a running turn of the real Claude Code, and what its person sees of a message."""

import pytest

from tests.real.claude.observing import mail, outcome, settle
from tests.rig import claude
from tests.rig.model import Gate, call, say
from tests.rig.node import only

pytestmark = pytest.mark.real


def test_it_joins_at_the_next_step_and_arrives_once_however_the_turn_ends(node, world):
    session = claude.start(world, "--allowedTools", "Bash(sh wait.sh)")
    (world.work / "wait.sh").write_text("touch waiting; until [ -e go ]; do sleep 0.1; done; echo finished whole")
    node.wait_status(session.id)
    sent = []

    def hurry(text):
        """Returns once Claude Code has queued it."""
        sent.append(node.send(session.id, text, urgent=True))
        session.wait(lambda: any(sent[-1] in str(row.get("content")) for row in session.transcript()))
        return sent[-1]

    task = node.send(session.id, world.script(call("Bash", {"command": "sh wait.sh"})))
    session.wait((world.work / "waiting").exists)
    sent.append(node.send(session.id, "this can wait", fyi=True))
    correction = hurry("Stop, no Redis. " + world.script(say("done without Redis")))
    (world.work / "go").touch()
    joined = session.saw("no Redis")
    assert (joined.tool_result, "this can wait" in joined.new_text) == ("finished whole", False)
    assert [outcome(node, message)[0] for message in (task, correction)] == ["answered"] * 2
    assert only(node.call("replies", message_id=task)["replies"])["text"] == "done without Redis"
    assert "› Message from @user: [xmsg] Stop, no Redis. RUN:" in session.screen()

    for end_turn in (Gate.open, lambda _: session.interrupt()):
        node.send(session.id, world.script(gate := Gate()), fyi=True)
        session.wait(gate.reached.is_set)
        late = hurry(world.script(say("in a turn of its own")))
        end_turn(gate)
        assert outcome(node, late)[0] == "answered"
        assert only(node.call("replies", message_id=late)["replies"])["text"] == "in a turn of its own"

    node.send(session.id, world.script(call("Bash", {"command": "touch made"})), fyi=True)
    node.wait_status(session.id, "waiting")
    sent.append(node.send(session.id, "during a dialog", urgent=True))
    assert node.call("replies", message_id=sent[-1], wait=2)["ended"] == "timeout"
    assert (session.entry()["status"], (world.work / "made").exists()) == ("waiting", False)
    session.interrupt()

    settle(node, session)
    assert [len(mail(session, f"· {message}")) for message in sent] == [1] * 5
    assert all(node.show(message)["confirmed"] for message in sent)
