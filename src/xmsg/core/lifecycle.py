"""The life of a message. `step` is the only code that decides what a message becomes.

Theory of operation
===================

Other code reports what has happened, as an event. `step` gives the message that follows, and the ledger stores it. An
event that does not apply, as when it comes too late, changes nothing, so nobody has to check first.

A message lives two lives, one after the other.

**1. Its delivery.** Every message has one.

                 Offered            Seen
        WAITING --------> OFFERED --------> ARRIVED
           ^                 |
           +-----------------+
            Lost, Dropped, Declined

An offer goes back only on proof that it did not arrive, because no harness removes duplicates. Proof that it did
arrive counts whenever it comes. While a message is *open*, that is WAITING or OFFERED, it can be *given up*:

        FAILED       Refused, or Dropped or Declined too often
        CANCELLED    Cancelled, or Closed
        EXPIRED      Aged

One that is given up while a harness may still have it is *in doubt*.

**2. Its turn.** A message that arrives in a session begins a turn there, or joins one. Only a *note*, which is
sent `quiet`, has no second life.

                       TurnEnded
        RUNNING -------------------------> ENDED
         |   |                               ^  ^
         |   +--> BACKGROUND or ASKING ------+  |      the work goes on in a later turn
         +------> LINGERING --------------------+      it is answered, but more words may follow

**How the two are coupled.** A *request* is *pending* until it has an outcome, which it gets once and keeps. Whichever
of these comes first gives it:

        it is given up        `undelivered`; if in doubt `unknown`, or `exited` when its receiver was closed
        Replied               `answered`. A reply also proves that the request arrived
        TurnEnded             what `outcomes.decide` says, unless the work goes on
        TurnShared            that of the request whose turn it shares
        Closed                `exited`
        Aged                  `unknown`

**Obstacles** stand beside both lives. A message that is open or pending has at most one, which says why it does not
move; `obstacles.py` says what each means. They change neither life, but that a held message cannot be offered.

**Every message ends by its age.** `Aged` comes after `reply_ttl`, whatever an adapter, a record or a peer does. It
gives up a message that is open, and settles a request that is pending. Each arrival and each such ending starts
`reply_ttl` anew, and a message that `Aged` leaves as it is has nothing more to come, and is forgotten.

**Mail for another node** lives both lives there. The copy here follows them through `PeerReported`.
"""

from dataclasses import dataclass
from typing import assert_never

from xmsg.core.addresses import Party
from xmsg.core.messages import AT_WORK, Delivery, Message, Offer, PlainAnswer, Turn, Via
from xmsg.core.obstacles import OF_THE_OFFER, Obstacle, ObstacleKind, Person
from xmsg.core.outcomes import Outcome, TurnEnd, decide

MOST_DROPS = 5
MOST_DECLINES = 20


@dataclass(slots=True)
class Accepted:
    """It is new on this node."""

    obstacle: Obstacle | None


@dataclass(slots=True)
class Offered:
    """It is about to be handed to a harness, or to a call that takes mail."""

    offer: Offer
    joins: str = ""  # the same sender's request that began the turn into which it goes


@dataclass(slots=True)
class Seen:
    """It is in the receiver's conversation."""

    confirmed: bool = True  # False if that is only inferred
    began_turn: bool = False  # it was meant to join a turn, but that had just ended


@dataclass(slots=True)
class Lost:
    """This very offer is certain not to have arrived: it was taken back, or its holder went away."""

    offer: Offer | None
    attempt: int


@dataclass(slots=True)
class Dropped:
    """The harness took the offer, and threw it away."""

    reason: str


@dataclass(slots=True)
class Declined:
    """The harness could not be handed it, although the session looked ready."""

    reason: str


@dataclass(slots=True)
class Refused:
    """A harness, its person or another node turned it down for good."""

    reason: str


@dataclass(slots=True)
class Cancelled:
    reason: str


@dataclass(slots=True)
class Closed:
    """xmsg has ended its receiver, and has taken the offer back if that was possible."""

    why: str  # such as "user@desk closed it"


@dataclass(slots=True)
class Aged:
    """Its `expires_at` has passed, and the offer has been taken back if that was possible."""

    has_left: bool = False  # it has been sent to another node


@dataclass(slots=True)
class Readdressed:
    """Its receiver's conversation goes on under another id, or on another node."""

    recipient: Party


@dataclass(slots=True)
class Obstructed:
    obstacle: Obstacle


@dataclass(slots=True)
class Cleared:
    kind: ObstacleKind


@dataclass(slots=True)
class Stalled:
    """Its obstacle has lasted for `blocked_after`."""


@dataclass(slots=True)
class Replied:
    """Its receiver has sent a reply."""

    is_question_back: bool


@dataclass(slots=True)
class TurnPaused:
    """The receiver is idle, but something that it started in this turn will end and wake it."""


@dataclass(slots=True)
class TurnEnded:
    """A turn is over: this message's own, or a later one in which the work on this request went on."""

    turn_of: str  # the message that began that turn
    end: TurnEnd
    has_more_work: bool = False  # something else will wake the receiver for this request
    words: str = ""  # its last answer, which goes to the asker and is not stored with the request
    still_running: str = ""
    is_unfinished: bool = False
    lingers: bool = False  # what is still running may wake the receiver


@dataclass(slots=True)
class TurnShared:
    """The same sender's request whose turn this one shares has got its outcome."""

    other: Message


@dataclass(slots=True)
class Relayed:
    """One later answer of a lingering turn has been sent to the asker."""


@dataclass(slots=True)
class PeerReported:
    """How the message stands on the node that it went to."""

    delivery: Delivery
    confirmed: bool = False
    obstacle: Obstacle | None = None
    turn: Turn = Turn.NONE
    joins: str = ""
    has_reply: bool = False
    answer: PlainAnswer | None = None
    words: str = ""  # as in `TurnEnded`
    outcome: Outcome | None = None
    reason: str = ""


DeliveryEvent = Accepted | Offered | Seen | Lost | Dropped | Declined | Refused | Cancelled | Readdressed
ObstacleEvent = Obstructed | Cleared | Stalled
TurnEvent = Replied | TurnPaused | TurnEnded | TurnShared | Relayed
Event = DeliveryEvent | ObstacleEvent | TurnEvent | Closed | Aged | PeerReported


def step(message: Message, event: Event) -> Message:
    """What `message` becomes. If the event does not apply, the result equals `message`."""
    match event:
        case Accepted():
            return _accepted(message, event)
        case Offered():
            return _offered(message, event)
        case Seen():
            return _seen(message, event)
        case Lost():
            is_this_offer = (message.offer, message.attempts) == (event.offer, event.attempt)
            return _back_in_queue(message) if message.is_open and is_this_offer else message
        case Dropped():
            return _dropped(message, event)
        case Declined():
            return _declined(message, event)
        case Refused():
            return _given_up(message, Delivery.FAILED, event.reason) if message.is_open else message
        case Cancelled():
            return _given_up(message, Delivery.CANCELLED, event.reason) if message.is_waiting else message
        case Readdressed():
            return _readdressed(message, event)
        case Obstructed():
            can_be_held_up = message.is_open or message.is_pending
            return message.changed(obstacle=event.obstacle) if can_be_held_up else message
        case Cleared():
            is_that_one = message.obstacle and message.obstacle.kind is event.kind
            return _unobstructed(message) if is_that_one else message
        case Stalled():
            return message.changed(told=message.obstacle.kind) if message.obstacle else message
        case Replied():
            return _replied(message, event)
        case TurnPaused():
            return message.changed(turn=Turn.BACKGROUND) if message.turn is Turn.RUNNING else message
        case TurnEnded():
            return _turn_ended(message, event)
        case TurnShared():
            return _turn_shared(message, event.other)
        case Relayed():
            return message.changed(relayed=message.relayed + 1) if message.turn is Turn.LINGERING else message
        case Closed():
            return _closed(message, event)
        case Aged():
            return _aged(message, event)
        case PeerReported():
            return _peer_reported(message, event)
        case _:
            assert_never(event)


# Its delivery


def _accepted(message: Message, event: Accepted) -> Message:
    obstacle = event.obstacle
    if not obstacle:
        return message
    # The send's result already names this obstacle, so no notice follows, unless the person is due one.
    is_told = obstacle.meaning.person is not Person.NEED_AND_NOTICE
    return message.changed(obstacle=obstacle, told=obstacle.kind if is_told else None)


def _offered(message: Message, event: Offered) -> Message:
    if message.delivery is not Delivery.WAITING or message.is_held:
        return message
    attempts = message.attempts + 1
    return message.changed(delivery=Delivery.OFFERED, offer=event.offer, attempts=attempts, joins=event.joins)


def _seen(message: Message, event: Seen) -> Message:
    if not message.is_open:
        return message
    # A request can still be held up in its turn, as by a dialog.
    passed = _past_its_offer(message) if message.is_pending else _unobstructed(message)
    return passed.changed(
        delivery=Delivery.ARRIVED,
        confirmed=event.confirmed,
        turn=Turn.RUNNING if _has_turn_to_follow(message) else Turn.NONE,
        joins="" if event.began_turn else message.joins,
    )


def _has_turn_to_follow(message: Message) -> bool:
    offer = message.offer
    if not offer or message.is_quiet:
        return False
    if offer.via is Via.TURN:
        return not offer.lead  # of several that share a turn, the first stands for all
    # It came in a call's result, within a turn that was running. Only a request's outcome depends on that turn.
    is_in_session = offer.process is not None
    return is_in_session and message.is_pending


def _back_in_queue(message: Message) -> Message:
    return _past_its_offer(message).changed(delivery=Delivery.WAITING, offer=None, joins="")


def _dropped(message: Message, event: Dropped) -> Message:
    if not (message.is_open and message.offer):
        return message
    drops = message.drops + 1
    if drops >= MOST_DROPS:
        return _given_up(message, Delivery.FAILED, f"{event.reason}, {drops} times")
    return _to_be_tried_again(message, event.reason).changed(drops=drops)


def _declined(message: Message, event: Declined) -> Message:
    if not message.is_open:
        return message
    declines = message.declines + 1
    if declines >= MOST_DECLINES:
        return _given_up(message, Delivery.FAILED, f"{event.reason}, {declines} times")
    return _to_be_tried_again(message, event.reason).changed(declines=declines)


def _to_be_tried_again(message: Message, reason: str) -> Message:
    """The obstacle stays through the next offer, so that the asker hears of a whole run of failures once."""
    obstacle = Obstacle(ObstacleKind.DECLINED, reason)
    return message.changed(delivery=Delivery.WAITING, offer=None, joins="", obstacle=obstacle)


def _readdressed(message: Message, event: Readdressed) -> Message:
    if not message.is_waiting:
        return message
    as_user = message.as_user and not event.recipient.address.node  # send as me does not cross between nodes
    return _unobstructed(message).changed(delivery=Delivery.WAITING, recipient=event.recipient, as_user=as_user)


def _given_up(message: Message, ending: Delivery, reason: str, *, in_doubt_as: Outcome | None = None) -> Message:
    """With `in_doubt_as` it may have arrived, and a request gets that outcome in place of `undelivered`."""
    outcome = (in_doubt_as or Outcome.UNDELIVERED) if message.is_request else None
    return _unobstructed(message).changed(
        delivery=ending, offer=None, is_in_doubt=in_doubt_as is not None, outcome=outcome, reason=reason
    )


def _past_its_offer(message: Message) -> Message:
    """Without what stood in the way of that offer."""
    is_of_the_offer = message.obstacle and message.obstacle.kind in OF_THE_OFFER
    return _unobstructed(message) if is_of_the_offer else message


def _unobstructed(message: Message) -> Message:
    return message.changed(obstacle=None, told=None)


# Its turn, and a request's outcome


def _replied(message: Message, event: Replied) -> Message:
    if message.is_given_up:
        return message
    if message.is_pending and not event.is_question_back:
        message = _settled(message, Outcome.ANSWERED, "it replied").changed(joins="")
    arrived = _seen(message, Seen())
    if event.is_question_back:  # the answer is still to come
        return arrived
    return arrived.changed(has_reply=True, confirmed=True)


def _turn_ended(message: Message, event: TurnEnded) -> Message:
    if not message.has_arrived:
        return message
    is_own_turn = event.turn_of == message.id
    turn_over = Turn.LINGERING if is_own_turn and event.lingers else Turn.ENDED
    if not message.is_pending:
        return message.changed(turn=turn_over) if is_own_turn else message

    outcome, reason = decide(event.end)
    ended_well = outcome in (Outcome.ANSWERED, Outcome.EMPTY)
    if ended_well and event.has_more_work:  # what it said, such as "I will wait", is not the answer
        return message.changed(turn=Turn.ASKING) if is_own_turn else message
    if outcome is not Outcome.ANSWERED:
        return _settled(message, outcome, reason).changed(turn=Turn.ENDED)
    answer = PlainAnswer(event.turn_of, event.still_running, event.is_unfinished)
    return _settled(message, outcome, reason).changed(turn=turn_over, answer=answer)


def _turn_shared(message: Message, other: Message) -> Message:
    if not (message.has_arrived and message.is_pending and other.outcome):
        return message
    settled = _settled(message, other.outcome, f"it shared the turn of {other.id}: {other.reason}")
    return settled.changed(turn=Turn.ENDED, joins=other.id, answer=other.answer)


def _settled(request: Message, outcome: Outcome, reason: str) -> Message:
    return _unobstructed(request).changed(outcome=outcome, reason=reason)


# What ends both lives


def _closed(message: Message, event: Closed) -> Message:
    if message.is_waiting:
        return _given_up(message, Delivery.CANCELLED, f"{event.why} before this arrived")
    if message.is_open:
        reason = f"{event.why} before it answered, and its record does not show whether this arrived"
        return _given_up(message, Delivery.CANCELLED, reason, in_doubt_as=Outcome.EXITED)
    if message.is_pending:
        return _settled(message, Outcome.EXITED, f"{event.why} before it answered").changed(turn=Turn.ENDED)
    return message


def _aged(message: Message, event: Aged) -> Message:
    if message.is_open:
        is_node_away = message.obstacle is not None and message.obstacle.kind is ObstacleKind.NODE_AWAY
        if message.delivery is Delivery.OFFERED or (event.has_left and is_node_away):
            reason = "it was handed over, but nothing showed within `reply_ttl` whether it arrived"
            return _given_up(message, Delivery.EXPIRED, reason, in_doubt_as=Outcome.UNKNOWN)
        return _given_up(message, Delivery.EXPIRED, "it was not taken within `reply_ttl`")
    if message.is_pending:
        turn = Turn.ENDED if message.turn in AT_WORK else message.turn
        return _settled(message, Outcome.UNKNOWN, "no answer came within `reply_ttl`").changed(turn=turn)
    return message


# Mail for another node


def _peer_reported(message: Message, report: PeerReported) -> Message:
    """A report may be older than what is known here, since a reply travels apart from it. So nothing goes backwards."""
    if message.is_given_up:
        return message
    if report.delivery in (Delivery.WAITING, Delivery.OFFERED):
        return _obstructed_as(message, report).changed(delivery=report.delivery) if message.is_open else message
    if report.delivery is not Delivery.ARRIVED:
        if not message.is_open:
            return message
        in_doubt_as = None if report.outcome is Outcome.UNDELIVERED else report.outcome
        return _given_up(message, report.delivery, report.reason, in_doubt_as=in_doubt_as)

    message = message.changed(
        delivery=Delivery.ARRIVED,
        confirmed=message.confirmed or report.confirmed,
        turn=max(message.turn, report.turn, key=list(Turn).index),
        has_reply=message.has_reply or report.has_reply,
    )
    if not message.is_pending:
        return _unobstructed(message)
    if not report.outcome:
        return _obstructed_as(message, report).changed(joins=report.joins)
    return _settled(message, report.outcome, report.reason).changed(joins=report.joins, answer=report.answer)


def _obstructed_as(message: Message, report: PeerReported) -> Message:
    return message.changed(obstacle=report.obstacle) if report.obstacle else _unobstructed(message)
