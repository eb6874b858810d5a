"""What holds for any message after any events. The stories are in reliability/ and behaviour/."""

from typing import get_args

from hypothesis import given
from hypothesis import strategies as st

from tests.reliability.seeded import seeded
from xmsg.core import lifecycle as events
from xmsg.core.addresses import USER, Address, Kind, Party
from xmsg.core.lifecycle import step
from xmsg.core.messages import Delivery, Message, Offer, Process, Purpose, Turn, Via
from xmsg.core.obstacles import MEANINGS, Obstacle, ObstacleKind
from xmsg.core.outcomes import Outcome, TurnEnd

RECEIVER = Party(Address("a"), Kind.SESSION, "toy")
OFFERS = [Offer(via, RECEIVER.address, process=Process(1, "0")) for via in Via]


def new(purpose, **fields):
    return Message("m-1", purpose, USER, RECEIVER, fingerprint="", sent_at=0, expires_at=0, **fields)


EVENTS = [
    events.Accepted(None),
    *map(events.Offered, OFFERS),
    events.Seen(),
    *(events.Lost(offer, attempt) for offer in OFFERS for attempt in (1, 2)),
    events.Dropped("dropped"),
    events.Declined("declined"),
    events.Refused("refused"),
    events.Cancelled("cancelled"),
    events.Closed("closed"),
    events.Aged(),
    events.Readdressed(RECEIVER._replace(address=Address("b"))),
    *(events.Obstructed(Obstacle(kind)) for kind in (ObstacleKind.STOPPED, ObstacleKind.APPROVAL)),
    events.Cleared(ObstacleKind.STOPPED),
    events.Stalled(),
    *map(events.Replied, (False, True)),
    events.TurnPaused(),
    *(events.TurnEnded("m-1", TurnEnd(has_answer=True), has_more_work=more) for more in (False, True)),
    events.TurnEnded("m-1", TurnEnd(has_answer=True), lingers=True),
    events.TurnEnded("m-2", TurnEnd(failure=Outcome.ERROR)),
    events.TurnShared(new(Purpose.REQUEST, outcome=Outcome.EMPTY)),
    events.Relayed(),
    *(events.PeerReported(delivery, reason="reported") for delivery in Delivery),
    events.PeerReported(Delivery.ARRIVED, turn=Turn.ENDED, outcome=Outcome.LIMIT, reason="reported"),
]


def test_each_event_is_tried_and_each_obstacle_has_a_meaning():
    assert set(map(type, EVENTS)) == set(get_args(events.Event))
    assert MEANINGS.keys() == set(ObstacleKind)


@given(st.sampled_from(Purpose), st.lists(st.sampled_from(EVENTS), max_size=12))
@seeded(2000)
def test_nothing_goes_backwards_and_age_ends_everything(purpose, history):
    message = new(purpose)
    for event in history:
        copy = message.changed()
        before, message = message, step(message, event)
        assert before == copy, "`step` changed its argument"
        assert before.is_open or message.delivery is before.delivery
        assert not before.outcome or (message.outcome, message.reason) == (before.outcome, before.reason)
        assert not message.outcome or (message.is_request and message.reason and not message.is_open)
        assert not message.obstacle or message.is_open or message.is_pending
        if message.attempts > before.attempts:
            assert before.delivery is Delivery.WAITING  # so that two readers cannot both take it
            assert not before.is_held

        aged = step(message, events.Aged())
        assert not aged.is_open
        assert not aged.is_pending
        assert step(aged, events.Aged()) == aged
