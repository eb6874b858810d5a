"""Work of the real Claude Code that outlasts a turn, and answers that it gives in parts."""

import pytest

from tests.real.claude.observing import result_with
from tests.rig import claude
from tests.rig.model import Gate, cut, fail, say
from tests.rig.node import message_id, only
from tests.rig.steps import tool
from tests.rig.world import PATIENCE, merge_json

pytestmark = pytest.mark.real


def ask(node, session, *steps):
    return node.call("send", to=session.id, text=node.world.script(*steps), wait=PATIENCE)


def test_a_lead_gets_the_result_of_a_worker_that_uses_a_subagent(node, world, start):
    lead, worker, helper = start("Lead"), start("Worker"), Gate(say("found it"))
    task = world.script(claude.subagent(world.script(helper)), say("A helper is on it."))
    lead.type(world.script(tool("send", to="worker", text=task, wait=100)))
    worker.wait(lambda: "A helper is on it." in str(worker.transcript()))

    # This mail's script also has the next step, which is in the turn that the subagent wakes.
    between = ask(node, worker, say("for another sender"), say("The leak is in pool.py."))
    assert only(between["replies"])["text"] == "for another sender"
    helper.open()

    asked = result_with(lead, "ended")
    assert (asked["ended"], only(asked["replies"])["text"]) == ("turn_ended", "The leak is in pool.py.")

    # Now the subagent ends during that other turn, and Claude Code puts its result there.
    helper, other = Gate(say("found another")), Gate(tool("list"))
    first = node.send(worker.id, world.script(claude.subagent(world.script(helper)), say("On it again.")))
    worker.wait(lambda: "On it again." in str(worker.transcript()))
    second = node.send(worker.id, world.script(other, say("for another sender"), say("The other is in cache.py.")))
    worker.wait(other.reached.is_set)
    helper.open()
    worker.wait(lambda: "found another" in str(worker.transcript()), what="the result to be queued")
    other.open()
    assert node.wait_state(second, "answered")["answer"] == "for another sender"
    assert node.wait_state(first, "answered")["answer"] == "The other is in cache.py."
    assert worker.requests(f"Go on with {first}")


def test_a_shell_a_hook_the_output_limit_and_a_retry(node, world):
    hook = world.program("stop-hook", "if rm objection 2>/dev/null; then echo 'Run the linter.' >&2; exit 2; fi")
    stop = [{"hooks": [{"type": "command", "command": str(hook)}]}]
    merge_json(world.home / ".claude/settings.json", {"hooks": {"Stop": stop}})
    session = claude.start(world, "--allowedTools", "Bash")
    node.wait_status(session.id)

    asked = ask(node, session, claude.background_shell("done"), say("Tests are running."), say("Two tests fail."))
    first = only(asked["replies"])
    assert (first["text"], first["still_running"]) == ("Tests are running.", "a background shell")
    (world.work / "done").touch()
    later = only(node.call("inbox", wait=PATIENCE)["messages"])
    assert (later["text"], later["reply_to"]) == ("Two tests fail.", message_id(asked))

    (world.work / "objection").touch()
    asked = ask(node, session, say("The review."), say("The linter passes."))
    assert only(asked["replies"])["text"] == "The review.\n\nThe linter passes."

    endless = only(ask(node, session, *[cut("more ")] * 4)["replies"])
    assert (endless["text"], endless["unfinished"]) == ("more " * 4, True)

    tries = iter([fail(status=529), say("after a retry")])
    assert only(ask(node, session, lambda _: next(tries))["replies"])["text"] == "after a retry"


def test_installing_leaves_the_system_prompt_and_the_other_tools_as_they_were(cold_node, world):
    def request(has_tools):
        session = claude.start(world)
        if has_tools:
            session.wait_for_tools()
        else:
            session.type("hello")
        body = session.wait(session.requests)[-1].body
        _, *system = body["system"]  # the first block has a hash of the first prompt
        return system, {tool["name"]: tool for tool in body["tools"] if "xmsg" not in tool["name"]}

    plain = request(has_tools=False)
    world.run("xmsg", "install", "claude")
    cold_node.start()
    assert request(has_tools=True) == plain
