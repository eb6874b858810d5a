"""Single stories on virtual time: a clock that jumps, and orders of events that the model test seldom hits."""

import pytest

from tests.reliability.model.world import SCRIPT, SWEEP, TTL, USER, Actor, World
from tests.rig.node import message_id

YEAR = 365 * 86400


class Scene(World):
    def __init__(self):
        super().__init__()
        self.happen(self.toy.open, "a", True)
        (self.window,) = self.toy.windows
        self.agent = Actor("a", self.window)

    def ask(self, actor, action, **fields):
        """The result; None if the call was refused, or still waits."""
        request = self.call(actor, action, **fields)
        self.wait(0.1)
        return request.result

    def send(self):
        return message_id(self.ask(Actor(SCRIPT), "send", to="a"))

    def wait(self, seconds):
        self.machine.advance(seconds)
        self.judge.check()


@pytest.fixture
def scene():
    scene = Scene()
    yield scene
    scene.machine.dispose()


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
