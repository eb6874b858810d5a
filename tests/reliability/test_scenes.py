"""Single stories on virtual time: a clock that jumps, and orders of events that the model test seldom hits."""

import pytest

from tests.reliability.model.world import SCRIPT, SWEEP, TTL, USER, Actor
from tests.rig.node import message_id, only

YEAR = 365 * 86400


@pytest.mark.parametrize("jump", [-YEAR, -3600, 3600, YEAR])
def test_mail_from_either_side_of_a_clock_jump_waits_for_its_whole_ttl_and_no_longer(scene, jump):
    scene.happen(scene.toy.exit, scene.window)
    before = scene.send()
    scene.jump(jump)
    after = scene.send()
    scene.wait(TTL - 1)
    assert scene.judge.open == {before: "queued", after: "queued"}
    assert scene.ask(Actor(USER), "list", parked=True)["recipients"][-1]["status"] == "parked"
    scene.wait(SWEEP + 1)
    assert scene.judge.states[before] == scene.judge.states[after] == "expired"


@pytest.mark.parametrize("jump", [-YEAR, YEAR])
def test_a_clock_jump_neither_ends_a_wait_nor_limits_a_sender(scene, jump):
    scene.send()
    waiting = scene.call(Actor(USER), "inbox", wait=50)
    scene.wait(1)
    scene.jump(jump)
    scene.send()
    scene.wait(48)
    assert waiting.result is None
    scene.wait(2)
    assert waiting.result["ended"] == "timeout"


def test_a_clock_jump_on_a_full_disk_expires_nothing(scene):
    scene.happen(scene.toy.exit, scene.window)
    message = scene.send()
    scene.machine.is_full = True
    scene.jump(YEAR)
    scene.wait(SWEEP)
    scene.machine.is_full = False
    scene.wait(SWEEP)
    assert scene.judge.open == {message: "queued"}


def test_a_message_that_a_waiting_call_takes_while_it_is_withdrawn_is_not_cancelled(scene):
    scene.window.fate = "linger"
    message = scene.send()
    waiting = scene.call(scene.agent, "inbox", wait=20)
    scene.ask(Actor(USER), "cancel", message_id=message)
    scene.wait(30)
    assert (scene.judge.states[message], waiting.result["ended"]) in [("delivered", "mail"), ("cancelled", "timeout")]


def test_a_turn_that_starts_late_is_not_taken_for_ended_while_its_status_lags(scene, monkeypatch):
    scene.window.fate = "linger"
    asking = scene.call(Actor(SCRIPT), "send", to="a", wait=20)
    scene.wait(3)
    with monkeypatch.context() as lagging:
        lagging.setattr(scene.toy, "report", lambda: None)
        scene.happen(scene.toy.take_next, scene.window)
        scene.machine.do(scene.toy.host.changed, "a")
        scene.wait(0.5)
    scene.wait(3)
    assert asking.result is None
    scene.happen(scene.toy.end_turn, scene.window, "answer")
    scene.wait(0.1)
    assert only(asking.result["replies"])["source"] == "transcript"


def test_later_mail_waits_behind_a_tool_result_that_was_lost(scene):
    scene.happen(scene.toy.prompt, scene.window)
    first = scene.send()
    scene.ask(scene.agent, "inbox", is_heard=False)
    second = scene.send()
    scene.ask(scene.agent, "inbox")
    scene.drain()
    assert list(scene.judge.arrivals) == [first, second]


def test_a_send_that_was_stored_is_not_refused_because_its_wait_met_a_full_disk(scene):
    """Told `unavailable`, the sender would send it again."""
    asking = scene.call(Actor(SCRIPT), "send", to="a", wait=20)
    scene.wait(1)
    (question,) = scene.judge.arrivals
    scene.machine.is_full = True
    assert scene.ask(scene.agent, "reply", message_id=question) is None
    scene.machine.is_full = False
    answer = message_id(scene.ask(scene.agent, "reply", message_id=question))
    scene.wait(20)
    assert [reply["message_id"] for reply in asking.result["replies"]] == [answer]


def test_a_turn_is_not_repeated_after_a_call_failed_to_take_it_on_a_full_disk(scene):
    scene.window.fate = "hold"
    scene.send()
    scene.happen(scene.toy.open, "a", True)  # a fork, so each window has a notice coming
    scene.wait(0.1)
    scene.machine.is_full = True
    scene.crash()  # so that the dispatcher is in the middle of a long look when the commit fails
    assert scene.ask(scene.agent, "inbox") is None
    scene.drain()
    assert scene.judge.arrivals.keys() == scene.judge.states.keys()


def test_a_limit_holds_mail_until_its_reset_time_also_across_a_crash(scene):
    _, second = scene.send(), scene.send()
    scene.hit_limit(resets_in=50)
    scene.crash()
    scene.wait(45)
    assert scene.judge.open == {second: "held"}
    assert only(scene.ask(Actor(USER), "needs")["needs"])["kind"] == "held"
    scene.wait(5 + SWEEP)
    assert second in scene.judge.arrivals


@pytest.mark.parametrize("jump", [-YEAR, YEAR])
def test_a_clock_jump_does_not_prolong_a_limit(scene, jump):
    _, second = scene.send(), scene.send()
    scene.hit_limit(resets_in=50)
    scene.jump(jump)
    scene.wait(50 + SWEEP)
    assert second in scene.judge.arrivals


def test_a_limit_with_no_reset_time_tries_one_message_at_growing_intervals(scene):
    sent = [scene.send() for _ in range(4)]
    for tried, interval in enumerate((30, 60), 1):
        scene.hit_limit()
        scene.wait(interval - 1)
        assert list(scene.judge.arrivals) == sent[:tried]
        scene.wait(2)
        assert list(scene.judge.arrivals) == sent[: tried + 1]
    scene.happen(scene.toy.end_turn, scene.window, "answer")
    scene.wait(1)
    assert list(scene.judge.arrivals) == sent


def test_a_turn_that_the_harness_runs_by_itself_ends_a_limit(scene):
    _, second = scene.send(), scene.send()
    scene.hit_limit(resets_in=100)
    scene.wait(5)
    scene.happen(scene.toy.work, scene.window)
    scene.happen(scene.toy.end_turn, scene.window, "answer")
    scene.wait(1)
    assert second in scene.judge.arrivals


def test_an_agent_hears_once_that_its_receiver_has_exited_with_the_request_still_waiting(scene):
    scene.happen(scene.toy.open, "b", True)
    worker = scene.toy.windows[-1]
    scene.happen(scene.toy.prompt, worker)
    asked = message_id(scene.ask(scene.agent, "send", to="b"))
    scene.happen(scene.toy.exit, worker)
    for _ in range(3):
        scene.crash()
        scene.wait(35)
        scene.ask(scene.agent, "send", to="b")  # whose own result says that b is parked
    notices = [text for text in scene.machine.texts.values() if "is held up" in text]
    assert asked in only(notices)


def test_the_person_can_wait_for_the_answer_to_an_agents_request(scene):
    asked = scene.send()
    waiting = scene.call(Actor(USER), "replies", message_id=asked, wait=50)
    scene.wait(1)
    scene.happen(scene.toy.end_turn, scene.window, "answer")
    scene.wait(1)
    assert (waiting.result["outcome"], waiting.result["ended"]) == ("answered", "turn_ended")
