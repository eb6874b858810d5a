"""What is peculiar to pi, on the real one. The promises it shares with the others are in conformance/."""

from dataclasses import replace

import pytest

from tests.real import plugin_scenes as scenes
from tests.rig import pi
from tests.rig.model import cut, fail, say
from tests.rig.node import only
from tests.rig.steps import in_turn
from tests.rig.world import PATIENCE, wait

pytestmark = [pytest.mark.real, pytest.mark.needs("pi")]


@pytest.fixture
def node(cold_node, world):
    pi.prepare(world)
    assert cold_node.run("install", "pi").returncode == 0
    return cold_node.start()


@pytest.fixture
def session(node, world):
    session = pi.start(world)
    node.wait_status(session.id, "idle")
    return session


def record_of(session):
    return next(session.world.home.glob(f".pi/agent/sessions/*/*_{session.id}.jsonl")).read_text().splitlines()


def test_it_exchanges_mail_with_claude_code_and_takes_urgent_mail(node, session):
    scenes.it_exchanges_mail_with_claude_code(node, session)
    scenes.urgent_mail_joins_the_turn_once(node, session)


def test_outcomes_and_a_new_session(node, world, session):
    def steer(text):
        session.type(text)
        session.wait_for("Steering:")

    def queue(text):
        session.draft(text)
        session.keys("M-Enter")
        session.wait_for("Follow-up:")

    scenes.turns_end_with_their_outcomes(node, session, steer)
    scenes.notes_are_read_with_a_prompt_that_was_queued(node, session, queue)
    scenes.a_limit_holds_later_mail(node, session, fail(status=429, body={"error": {"message": "insufficient_quota"}}))

    # Its shell speaks as the session.
    asked = node.send(session.id, world.script(pi.shell("xmsg send user hello"), say("said")), from_="script")
    assert only(node.call("inbox", wait=PATIENCE)["messages"])["from"] == node.address(session.id)
    assert scenes.outcome(node, asked) == "answered"

    # The session that it has left is parked, and is still read.
    node.wait_status(session.id, "idle")
    session.type("/new")
    node.wait_status(session.id, "parked")
    session.first_id = only(wait(lambda: scenes.live(node, "pi")))
    assert only(node.call("replies", message_id=asked, from_="script")["replies"])["text"] == "said"

    scenes.ask(node, session, "the first turn writes its file")
    scenes.a_kill_is_an_exit(node, session)


def test_answers_access_and_the_question_before_start(node, world, session):
    scenes.has_access(node, session, "full")
    scenes.start_is_asked_about_until_the_person_has_had_enough(node, session)
    refusal = scenes.answer_to(node, session, pi.shell("xmsg start pi never"), lambda request: say(request.tool_result))
    assert "Use the xmsg_start tool" in refusal["text"]
    scenes.a_long_answer_is_whole(node, session)
    assert scenes.answer_to(node, session, in_turn(cut("a first try"), say("whole")))["text"] == "whole"
    stops_with_a_call = replace(pi.shell("true"), aside="Let me look.")
    assert scenes.answer_to(node, session, stops_with_a_call, say("Fine."))["text"] == "Fine."
    assert '"stopReason":"stop"' in only([line for line in record_of(session) if "Let me look." in line])


def test_doctor_finds_a_session_in_which_xmsg_has_not_loaded(cold_node, world):
    session = pi.start(world)
    node = cold_node.start()
    node.run("install", "pi")
    assert scenes.doctor_says_of_loading(node) == [("pi", False)]
    session.type("/reload")
    node.wait_status(session.id, "idle")
    assert scenes.doctor_says_of_loading(node) == [("pi", True)]


def test_a_worker_is_started_closed_and_resumed(node):
    scenes.a_worker_is_started_closed_and_resumed(node, "pi", "mock/other-model", pi.shell)
