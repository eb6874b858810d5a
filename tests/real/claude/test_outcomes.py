"""How a request to the real Claude Code ends, and where a reply to it goes."""

import time

import pytest

from tests.real.claude.observing import mail, outcome, result_with
from tests.rig import claude, standin_claude
from tests.rig.model import Gate, call, fail, say
from tests.rig.node import message_id, only
from tests.rig.steps import tool
from tests.rig.world import PATIENCE, wait
from xmsg.core.envelope import utc

pytestmark = pytest.mark.real


@pytest.mark.settings(blocked_after=1)
def test_a_lead_hears_once_how_each_request_ended(node, world):
    worker, lead = claude.start(world, "--name", "Worker"), standin_claude.start(node, "Lead")
    node.wait_status(worker.id)
    asked = []

    def ask(*steps):
        asked.append(message_id(lead.call("send", to=worker.id, text=world.script(*steps))))
        return asked[-1]

    assert "forty-two" in lead.got(ask(say("forty-two")))
    assert outcome(node, asked[-1])[0] == "answered"
    assert outcome(node, ask(say(""), say("")))[0] == "empty"  # Claude Code asks the model once more
    kind, reason = outcome(node, ask(fail()))
    assert (kind, "invalid_request_error, HTTP 400" in reason) == ("error", True)

    ask(gate := Gate())
    worker.wait(gate.reached.is_set)
    worker.interrupt()
    assert outcome(node, asked[-1]) == ("interrupted", "its turn was interrupted")

    ask(gate := Gate(call("Bash", {"command": "ls"})), say("a private answer"))
    worker.wait(gate.reached.is_set)
    worker.type("my own question")
    worker.wait(lambda: any(row.get("content") == "my own question" for row in worker.transcript()))
    gate.open()
    assert outcome(node, asked[-1])[0] == "taken_over"

    assert "permission prompt" in lead.noted(blocked := ask(call("Bash", {"command": "touch made"})))
    assert '"Worker"' in only(node.call("inbox", wait=PATIENCE)["messages"])["text"]
    assert not node.show(blocked)["outcome"]
    worker.kill()
    assert outcome(node, blocked)[0] == "exited"

    lead.got("(exited)")
    lead.settle()
    assert [len(lead.mail(request)) for request in asked] == [1, 1, 1, 1, 1, 2]
    assert lead.mail("a private answer") == []


def test_a_limit_holds_the_queue_and_a_kill_reads_as_one_after_a_resume(node, world):
    session, reset = claude.start(world, env=claude.SUBSCRIBED), int(time.time()) + 7200
    node.wait_status(session.id)
    for step, words in ((claude.limit(), "rate_limit, HTTP 429"), (claude.limit(reset), utc(reset))):
        first, second = node.send(session.id, world.script(gate := Gate(step))), node.send(session.id, world.script())
        gate.open()
        kind, reason = outcome(node, first)
        assert (kind, words in reason) == ("limit", True)
        assert "limit" in node.wait_state(second, "held")["reason"]
        assert mail(session, second) == []
        session.type(world.unique("carry on"))
        assert outcome(node, second)[0] == "answered"

    node.wait_state(killed := node.send(session.id, world.script(Gate())))
    node.kill()
    session.kill()
    session = session.resume()
    session.type(world.script(say("a private answer")))
    session.wait(lambda: "a private answer" in str(session.transcript()))
    assert outcome(node.start(), killed)[0] == "exited"


def test_a_reply_parks_after_clear_and_follows_background(node, world, start):
    session = start("Asker")

    def ask():
        session.type(world.script(tool("send", to="user", text="a question")))
        question = only(node.call("inbox", wait=PATIENCE)["messages"])["message_id"]
        result_with(session, question)
        session.wait_idle()
        return session.id, question

    cleared, question = ask()
    session.type("/clear")
    node.wait_status(cleared, "parked")
    parked = node.show(message_id(node.call("reply", message_id=question, text="after clear")))
    assert (parked["state"], "/clear" in parked["reason"]) == ("queued", True)

    left, question = ask()
    session.type("/background")
    node.wait_status(left, "parked")
    node.wait_state(message_id(node.call("reply", message_id=question, text="after background")))
    request = only(wait(lambda: world.model.requests("after background")))
    assert request.session_id not in (left, cleared)
    assert question in str(request.body["messages"][:-1])
    assert world.model.requests("after clear") == []
