"""How the real Codex's turns end, and urgent mail into them."""

import json
import time

import pytest

from tests.rig import claude, codex, codex_rpc
from tests.rig.model import Gate, call, cut, fail, say
from tests.rig.node import only
from tests.rig.steps import reply, tool
from tests.rig.world import PATIENCE, wait

pytestmark = pytest.mark.real


@pytest.fixture
def node(cold_node):
    cold_node.world.run("xmsg", "install", "codex", "claude")
    return cold_node.start()


def settled(node, request):
    return wait(lambda: (shown := node.show(request))["outcome"] and shown, what=f"an outcome of {request}")


def working(node, session, then=None):
    """A request whose turn waits for the model until the gate opens."""
    request = node.send(session.id, session.world.script(gate := Gate(then)))
    session.wait(gate.reached.is_set)
    return request, gate


def test_each_outcome(world, node):
    session = codex.start(world)
    node.wait_status(session.id, "idle")
    for step, outcome in ((say("done"), "answered"), (say(""), "empty"), (fail(), "error")):
        assert settled(node, node.send(session.id, world.script(step)))["outcome"] == outcome

    request, gate = working(node, session)
    session.type("a thought of my own")
    gate.open()
    assert settled(node, request)["outcome"] == "taken_over"

    request, gate = working(node, session)
    assert node.call("cancel", message_id=node.send(session.id, "never mind"))["outcome"] == "undelivered"
    session.interrupt()
    assert settled(node, request)["outcome"] == "interrupted"
    session.prompt(world.script(say("ok")))

    resets_at = int(time.time()) + 3600
    request, gate = working(node, session, codex.limit(resets_at))
    behind = node.send(session.id, world.script(say("behind the limit")))
    gate.open()
    limited = settled(node, request)
    assert limited["outcome"] == "limit"
    assert "resets at" in limited["reason"]
    node.wait_state(behind, "held")
    session.prompt(world.script(say("ok")))
    assert settled(node, behind)["outcome"] == "answered"

    request, gate = working(node, session)
    node.wait_state(request)
    session.kill_holder()
    assert settled(node, request)["outcome"] == "exited"


def test_the_answer_is_whole_and_names_what_runs_on(world, node):
    hook = world.program("lint", f"rm {world.root}/unlinted || exit 0; echo 'Run the linter.' >&2; exit 2")
    hooks = {"hooks": {"Stop": [{"hooks": [{"type": "command", "command": str(hook)}]}]}}
    (world.home / ".codex/hooks.json").write_text(json.dumps(hooks))
    session = codex.start(world, "--dangerously-bypass-hook-trust")
    session.prompt()

    def answer(*steps):
        return only(node.call("send", to=session.id, text=world.script(*steps), wait=PATIENCE)["replies"])

    (world.root / "unlinted").touch()
    assert answer(say("The review."), say("Linted."))["text"] == "The review.\n\nLinted."

    half = answer(cut("The first half"))
    assert (half["text"], half["unfinished"]) == ("The first half", True)

    def leave_a_subagent(*more):
        gate, words = Gate(say("Two faults.")), world.unique("Begun, number ")
        helper = call("multi_agent_v1__spawn_agent", {"message": world.script(gate)})
        request = node.send(session.id, world.script(helper, *more, say(words)))
        session.wait(lambda: words in session.screen())
        session.wait_idle()
        return request, words, gate

    request, words, gate = leave_a_subagent(call("exec_command", {"cmd": "sleep 100", "yield_time_ms": 250}))
    assert answer(say("In between."))["text"] == "In between."
    node.restart()
    gate.open()
    whole = only(node.call("replies", message_id=request, wait=PATIENCE)["replies"])
    assert whole["text"] == f"{words}\n\nIts subagent then ended with:\n\nTwo faults."
    assert whole["still_running"] == "a background shell"

    request, words, gate = leave_a_subagent()
    session.prompt()
    begun = only(node.call("replies", message_id=request, wait=PATIENCE)["replies"])
    assert (begun["text"], begun["still_running"]) == (words, "a subagent")
    gate.open()

    session.plan()
    wait(lambda: node.wait_status(session.id)["access"] == "read-only", what="plan mode")
    assert answer(say("<proposed_plan>\n1. Test it.\n</proposed_plan>"))["text"] == "1. Test it."


def test_claude_code_gets_the_review_once_after_codex_asks_a_question_back(world, node):
    reviewer, asker, results = codex.start(world), claude.start(world), []
    asker.wait_for_tools()
    node.wait_status(reviewer.id, "idle")

    def next_step(request):
        results.append(json.loads(request.tool_result))
        if len(results) == 1:
            return tool("reply", message_id=only(results[0]["replies"])["message_id"], text="Dollars")
        asked = only(results[0]["messages"])["message_id"]
        return tool("replies", message_id=asked, wait=100) if len(results) == 2 else say("thanks")

    task = world.script(reply("Cents or dollars?", wait=100), say("The review: fine in dollars"))
    asker.type(world.script(tool("send", to=reviewer.id, text=task, wait=100), next_step, next_step, next_step))
    first, _, last = asker.wait(lambda: results[2:] and results, 2 * PATIENCE)

    assert only(first["replies"])["text"] == "Cents or dollars?"
    assert "Dollars" in reviewer.tool_result()
    assert (last["ended"], only(last["replies"])["text"]) == ("turn_ended", "The review: fine in dollars")
    node.send(asker.id, "the last message")
    assert sum("The review:" in item.text for item in asker.saw("the last message").items) == 1


def test_urgent_mail_joins_a_turn_cuts_off_no_command_and_arrives_once(world, node):
    session = codex.start(world, "--sandbox", "danger-full-access")
    node.wait_status(session.id, "idle")

    def in_a_command(name):
        command = codex.shell(f"touch {name}; until [ -e {name}.go ]; do sleep 0.1; done; echo finished-$((6*7))")
        request = node.send(session.id, world.script(command, say("corrected")))
        session.wait((world.work / name).exists)
        return request

    request = in_a_command("first")
    node.send(session.id, "ordinary mail")
    urgent = node.send(session.id, "stop, no Redis", urgent=True)
    node.wait_state(urgent, "offered")
    node.restart()
    (world.work / "first.go").touch()
    joined = session.saw("stop, no Redis")
    assert "finished-42" in joined.tool_result
    assert "ordinary mail" not in joined.new_text
    assert only(node.call("replies", message_id=request, wait=PATIENCE)["replies"])["text"] == "corrected"
    assert node.wait_state(urgent)["confirmed"]
    session.saw("ordinary mail")

    in_a_command("second")
    lost = node.send(session.id, "lost by the interruption", urgent=True)
    node.wait_state(lost, "offered")
    with codex_rpc.AppServer(world) as server:
        turn = server.call("thread/turns/list", threadId=session.id, limit=1)["data"][0]["id"]
        server.call("turn/interrupt", threadId=session.id, turnId=turn)
    node.wait_state(lost, "held", "delivered", "answered")
    session.prompt(world.script(say("ok")))

    for number in range(5):  # each races with the end of a turn
        _, gate = working(node, session)
        gate.open()
        time.sleep(number / 50)
        node.wait_state(node.send(session.id, f"racing {number}.", urgent=True))

    node.wait_state(node.send(session.id, "the last message"), "answered")
    for text in ("stop, no Redis", "lost by the interruption", *(f"racing {number}." for number in range(5))):
        assert session.times_seen(text) == 1, text
