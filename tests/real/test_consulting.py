"""The real Claude Code and Codex ask each other for a review, after nothing but `xmsg install`."""

import json

import pytest

from tests.rig import claude, codex
from tests.rig.consulting import UNCOMMITTED, leftovers, make_project
from tests.rig.model import Gate, call, say
from tests.rig.node import only
from tests.rig.steps import tool
from tests.rig.world import PATIENCE, wait

pytestmark = [pytest.mark.real, pytest.mark.settings(autostart=True)]


@pytest.fixture
def machine(world, cold_node):
    """The person has used both in this project, and neither is open."""
    make_project(world)
    claude.prepare(world)
    codex.prepare(world)
    cold_node.cli("install", "claude", "codex")
    return cold_node


def review_by(world, reading):
    """A reviewer that says what it found in the tree."""
    return world.script(reading, lambda request: say(f"Found: {UNCOMMITTED.strip() in request.tool_result}."))


def result_in(text):
    return json.JSONDecoder().raw_decode(text, text.index("{"))[0]


def ask_and_follow_up(world, session, to, review):
    """One prompt, in which the session makes one call for the review and one for a question about it."""
    results, follow_ups = [], []
    again = world.script(lambda request: follow_ups.append(request) or say("The discount."))

    def follow_up(request):
        results.append(result_in(request.tool_result))
        return tool("reply", message_id=only(results[0]["messages"])["message_id"], text=f"Which? {again}", wait=600)

    def finish(request):
        results.append(result_in(request.tool_result))
        return say("done")

    session.type(world.script(tool("send", to=to, text=f"Review my work. {review}", wait=600), follow_up, finish))
    session.wait(lambda: len(results) == 2, 2 * PATIENCE, "both answers")

    assert [only(result["replies"])["text"] for result in results] == ["Found: True.", "The discount."]
    assert only(results[0]["replies"])["from_harness"] == to
    assert "read-only consultant" in only(results[0]["messages"])["note"]
    assert "Found: True." in json.dumps(only(follow_ups).body)
    marks = ("keeper.py", "codex exec", "--print")
    wait(lambda: not [line for line in leftovers(world) if any(mark in line for mark in marks)], what="it to end")


def test_claude_code_gets_reviews_from_codex_also_from_the_background(world, machine):
    session = claude.start(world, env={"CLAUDE_CODE_MCP_AUTO_BACKGROUND_MS": "3600000"})
    session.wait_for_tools()
    ask_and_follow_up(world, session, "codex", review_by(world, codex.shell("git diff")))
    session.stop()

    session = claude.start(world, env={"CLAUDE_CODE_MCP_AUTO_BACKGROUND_MS": "500"})
    session.wait_for_tools()
    slow = Gate(say("A slow review."))
    session.type(world.script(tool("send", to="codex", text=world.script(slow), wait=600), say("I will wait.")))
    session.wait(lambda: "background" in (session.tool_result() or ""), what="the move to the background")
    session.wait(lambda: "I will wait." in session.screen(), what="its turn to end")
    slow.open()

    session.saw("A slow review.")
    machine.wait_state(machine.send(session.id, "the last word"), "answered")  # mail arrives in order
    assert session.times_seen("A slow review.") == 1


def test_codex_gets_a_review_from_claude_code(world, machine):
    reading = call("Read", {"file_path": str(world.work / "shop.py")})
    ask_and_follow_up(world, codex.start(world), "claude", review_by(world, reading))
