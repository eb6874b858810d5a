"""Every message ends, and until then whatever holds it up is named. Single stories, on virtual time."""

import asyncio
from unittest import mock

import pytest

from tests.reliability.model.far import FAR
from tests.reliability.model.harness import FAULTS, ToyAdapter
from tests.reliability.model.world import BLOCKED_AFTER, SCRIPT, SWEEP, TTL, USER, Actor
from tests.rig.node import message_id, only


def show(scene, message):
    return scene.ask(Actor(USER), "show", message_id=message)


def notices(scene, about):
    """Also those whose record has been dropped."""
    return [text for text in scene.judge.texts.values() if text.startswith(f"Your request {about}")]


@pytest.fixture
def asker(scene):
    """A second session, which ends each turn at once."""
    scene.happen(scene.toy.open, "asker", True)
    window = scene.toy.windows[-1]

    def ask(to="a"):
        sent = message_id(scene.ask(Actor("asker", window), "send", to=to))
        scene.happen(scene.toy.end_turn, window, "answer")
        return sent

    return ask


def test_a_harness_that_dies_with_an_offer_and_never_returns(scene, asker):
    scene.window.fate = "linger"
    asked = asker()
    scene.toy.faults["a"] = "unreadable"
    scene.happen(scene.toy.exit, scene.window)
    scene.wait(BLOCKED_AFTER + 2)
    assert show(scene, asked)["obstacle"]["kind"] == "vanished"
    assert scene.ask(Actor(USER), "replies", message_id=asked, wait=5)["ended"] == "exited"
    assert "is held up: it ended just as it was handed the message" in only(notices(scene, asked))

    scene.wait(TTL + SWEEP)
    shown = show(scene, asked)
    assert (shown["state"], shown["outcome"]) == ("expired", "unknown")
    assert "may not have been delivered" in notices(scene, asked)[-1]
    assert shown["text"] in scene.judge.letters


@pytest.mark.parametrize("fault", FAULTS)
def test_a_faulty_adapter_affects_only_its_own_message_which_ends_by_its_age(scene, asker, fault):
    scene.toy.faults["a"] = fault
    scene.window.fate = "linger"
    asked = asker()
    scene.wait(BLOCKED_AFTER + 10)
    assert "is held up" in only(notices(scene, asked))

    scene.wait(TTL + SWEEP)
    assert show(scene, asked)["state"] == ("failed" if fault == "offer" else "expired")  # that one counts as a drop
    assert len(notices(scene, asked)) == 2
    scene.happen(scene.toy.open, "other", True)
    other = message_id(scene.ask(Actor(SCRIPT), "send", to="other"))
    assert show(scene, other)["state"] == "delivered"


def test_offers_that_are_always_declined_slow_down_and_end(scene, asker):
    scene.machine.context.settings = scene.machine.settings.model_copy(update={"reply_ttl": 86400})
    scene.toy.faults["a"] = "declines"
    asked = asker()
    scene.wait(60)
    assert scene.judge.committed()[asked]["attempts"] == 6
    assert "is held up: its plugin threw an error" in only(notices(scene, asked))
    scene.wait(1200)
    shown = show(scene, asked)
    assert (shown["state"], shown["reason"]) == ("failed", "its plugin threw an error, 20 times")


def test_a_node_that_never_returns(scene, asker):
    asked = asker(f"x@{FAR}")
    scene.lose_far_node()
    scene.wait(BLOCKED_AFTER + 1)
    assert "is held up: far is away" in only(notices(scene, asked))
    scene.wait(TTL + SWEEP)
    assert show(scene, asked)["outcome"] == "unknown"


def test_an_obstacle_is_told_once_across_a_stop_and_a_restart(scene, asker):
    scene.happen(scene.toy.prompt, scene.window)
    asked = asker()
    assert show(scene, asked)["obstacle"] == {"kind": "busy", "reason": "its receiver is busy"}
    scene.happen(scene.toy.exit, scene.window)
    scene.wait(BLOCKED_AFTER + 1)
    for action in ("stop", "resume"):
        scene.ask(Actor(USER), action)
    scene.crash()
    scene.wait(3 * BLOCKED_AFTER)
    assert "is held up: it is not running" in only(notices(scene, asked))


def test_a_script_hears_both_of_two_outcomes_and_then_neither(scene):
    asked = []
    for how in ("answer", "interrupted"):
        asked.append(scene.send())
        scene.happen(scene.toy.end_turn, scene.window, how)
        scene.wait(1)
    heard = scene.ask(Actor(SCRIPT), "replies")["messages"]
    assert {entry["message_id"]: entry["outcome"] for entry in heard} == dict(
        zip(asked, ("answered", "interrupted"), strict=True)
    )
    assert scene.ask(Actor(SCRIPT), "replies")["messages"] == []


def test_nothing_is_offered_during_the_second_of_two_closes_that_overlap(scene):
    ends = [asyncio.Event(), asyncio.Event()]

    async def close(end):
        async with scene.machine.bus._parts.endings.closing("a", "it was closed"):
            await end.wait()

    for end in ends:
        scene.machine.spawn(close(end))
    scene.wait(1)
    scene.machine.do(ends[0].set)
    scene.wait(1)
    with mock.patch.object(ToyAdapter, "offer") as offer:
        sent = scene.send()
        scene.wait(3)
    offer.assert_not_called()
    scene.machine.do(ends[1].set)
    scene.wait(1)
    assert show(scene, sent)["state"] == "cancelled"
