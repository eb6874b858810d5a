"""A message, and the words for how it stands. `lifecycle.py` says how it changes."""

import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, fields
from enum import StrEnum
from operator import attrgetter
from types import MappingProxyType
from typing import Any, NamedTuple

from xmsg.core.access import Clearance
from xmsg.core.addresses import Address, Party
from xmsg.core.obstacles import Obstacle, ObstacleKind
from xmsg.core.outcomes import Outcome
from xmsg.core.passes import Pass

MESSAGE_ID = re.compile(r"m-[0-9a-f]{12}")
LONGEST_NOTE = 8000  # characters. With its frame it must fit in what a hook may add to a prompt


class Delivery(StrEnum):
    """How far a message has got on its way to the receiver."""

    WAITING = "waiting"
    OFFERED = "offered"
    ARRIVED = "arrived"
    FAILED = "failed"
    EXPIRED = "expired"
    CANCELLED = "cancelled"


_ON_ITS_WAY = frozenset({Delivery.WAITING, Delivery.OFFERED})


class State(StrEnum):
    """The one word that users are shown. It is never stored: see `Message.state`."""

    QUEUED = "queued"
    HELD = "held"
    OFFERED = "offered"
    DELIVERED = "delivered"
    ANSWERED = "answered"
    FAILED = "failed"
    EXPIRED = "expired"
    CANCELLED = "cancelled"


_PLAIN_STATES = {
    Delivery.WAITING: State.QUEUED,
    Delivery.OFFERED: State.OFFERED,
    Delivery.ARRIVED: State.DELIVERED,
    Delivery.FAILED: State.FAILED,
    Delivery.EXPIRED: State.EXPIRED,
    Delivery.CANCELLED: State.CANCELLED,
}


class Purpose(StrEnum):
    REQUEST = "request"
    FYI = "fyi"
    REPLY = "reply"
    NOTICE = "notice"  # from xmsg itself; never noticed, counted or answered


class Topic(StrEnum):
    """What a notice is about, where code must know."""

    ANSWER = "answer"  # its text is a request's plain answer
    NEED = "need"  # something that is under "Needs you" by itself, for as long as it lasts


class Via(StrEnum):
    """How a message is handed over, and so what proves that it arrived."""

    TURN = "turn"  # it begins a turn, or is a note for the next; the receiver's record shows it
    TOOL = "tool"  # in a tool's result; the caller's record shows it
    ACK = "ack"  # in an answer on the socket; the client acks it
    WRITE = "write"  # in an answer on the socket; only the write is known


class Turn(StrEnum):
    """What became of the turn that a message began or joined."""

    NONE = "none"
    RUNNING = "running"  # later mail for its receiver waits
    BACKGROUND = "background"  # over, but a subagent or the like will end and wake the receiver
    ASKING = "asking"  # over, but the receiver waits for the outcome of a request of its own
    LINGERING = "lingering"  # over and settled, but a background shell may still wake the receiver
    ENDED = "ended"


AT_WORK = frozenset({Turn.RUNNING, Turn.BACKGROUND, Turn.ASKING})


class Ended(StrEnum):
    """Why a wait ended."""

    REPLY = "reply"
    TURN_ENDED = "turn_ended"
    MAIL = "mail"
    DEADLOCK = "deadlock"
    HELD = "held"
    EXITED = "exited"
    FAILED = "failed"
    STOPPED = "stopped"
    TIMEOUT = "timeout"


def most_telling(endings: Iterable[Ended]) -> Ended:
    """One reason for a wait on several recipients: `reply` only if all of them replied."""
    failures = Ended.STOPPED, Ended.TIMEOUT, Ended.DEADLOCK, Ended.HELD, Ended.FAILED, Ended.EXITED
    return min(endings, key=(*failures, Ended.MAIL, Ended.TURN_ENDED, Ended.REPLY).index, default=Ended.TIMEOUT)


class Process(NamedTuple):
    """A pid alone can be reused; with the start time it names one process."""

    pid: int
    start: str


class Offer(NamedTuple):
    """Where a message was last handed over."""

    via: Via
    holder: Address
    adapter: str = ""
    process: Process | None = None
    mark: Mapping[str, Any] = MappingProxyType({})  # the adapter's place in the record, after which it shows
    call: str = ""  # the key of the call that took it, so that a repeat of that call gets it again
    is_urgent: bool = False  # it was handed to a running turn
    lead: str = ""  # the first message of the same turn, whose fate it shares
    is_quiet: bool = False  # it was put into the conversation without beginning a turn


class PlainAnswer(NamedTuple):
    """Where to read the words with which a receiver answered in its own session, and what they are worth."""

    turn_of: str  # the message that began the turn which ended with them
    still_running: str = ""  # what had not ended by then, such as "a background shell"
    is_unfinished: bool = False  # the model stopped in the middle

    @property
    def caveats(self) -> list[str]:
        """Sentences for whoever reads it."""
        caveats = []
        if self.is_unfinished:
            caveats.append("The answer is unfinished: its model stopped in the middle.")
        if self.still_running:
            caveats.append(f"It is not final: {self.still_running} had not ended, and a reply may follow.")
        return caveats


@dataclass(slots=True)
class Message:
    """The record of a message. Its words are kept apart, because they are erased sooner."""

    # What was sent
    id: str
    purpose: Purpose
    sender: Party
    recipient: Party
    fingerprint: str
    sent_at: float
    expires_at: float  # when it is next `Aged`
    updated_at: float = 0
    seq: int = 0  # the order of arrival at this node, set by the store
    about: str = ""  # the message that a reply answers, or that a notice is about
    audience: str = ""  # "all", or the other recipients of the same send
    chain: Pass | None = None
    asks: bool = False  # a reply whose sender waits for an answer to it: a question
    is_urgent: bool = False
    is_quiet: bool = False  # a note: it begins no turn, and is read in the next
    as_user: bool = False
    clearance: Clearance = Clearance.EXEMPT  # its sender's, when it was sent
    is_by_person: bool = False  # it comes from the HUD or the person's own terminal, and not from a program of theirs
    addressed: str = ""  # a fingerprint of whom the call named, which a repeat with the same key must match
    sent_in: str = ""  # of a request: the request on which its sender was working
    topic: Topic | None = None
    heading: str = ""  # of a notice that quotes an agent: xmsg's own sentence, which is shown above the text

    # Its delivery
    delivery: Delivery = Delivery.WAITING
    offer: Offer | None = None
    attempts: int = 0  # how often it has been offered
    drops: int = 0  # how often the harness took it and threw it away
    declines: int = 0  # how often the harness did not take it at all
    confirmed: bool = False  # its arrival was seen, and not only inferred
    is_in_doubt: bool = False  # it was given up, yet may have arrived
    obstacle: Obstacle | None = None
    told: ObstacleKind | None = None  # the obstacle that its asker has heard of

    # What came of it
    turn: Turn = Turn.NONE
    joins: str = ""  # the same sender's request whose turn it shares, and so its outcome
    has_reply: bool = False  # one that is no question back
    answer: PlainAnswer | None = None
    relayed: int = 0  # how many later answers of a lingering turn have been passed on
    outcome: Outcome | None = None
    reason: str = ""  # why it was given up, or got its outcome

    def changed(self, **changes: Any) -> "Message":
        """A copy. Each message changes several times, and `dataclasses.replace` takes five times as long."""
        copy = Message(*_values(self))
        for name, value in changes.items():
            setattr(copy, name, value)
        return copy

    @property
    def state(self) -> State:
        if self.has_arrived and (self.has_reply or self.outcome is Outcome.ANSWERED):
            return State.ANSWERED
        return State.HELD if self.is_held else _PLAIN_STATES[self.delivery]

    @property
    def explanation(self) -> str:
        """In words: how it ended, or else what holds it up."""
        return self.reason or (self.obstacle.words if self.obstacle else "")

    @property
    def is_open(self) -> bool:
        """Still on its way to the receiver."""
        return self.delivery in _ON_ITS_WAY

    @property
    def is_waiting(self) -> bool:
        """Open, and in no hands on this node but xmsg's."""
        return self.offer is None and self.is_open

    @property
    def is_held(self) -> bool:
        if not self.obstacle:
            return False
        if self.delivery is Delivery.OFFERED:
            return self.obstacle.kind is ObstacleKind.APPROVAL
        return self.delivery is Delivery.WAITING and self.obstacle.meaning.holds

    @property
    def has_arrived(self) -> bool:
        return self.delivery is Delivery.ARRIVED

    @property
    def is_given_up(self) -> bool:
        """It has failed, expired or been cancelled."""
        return not (self.is_open or self.has_arrived)

    @property
    def is_request(self) -> bool:
        return self.purpose is Purpose.REQUEST or self.asks

    @property
    def is_pending(self) -> bool:
        """A request that has no outcome yet."""
        return self.is_request and not self.outcome

    def answers(self, original: "Message") -> bool:
        """Whether this goes back to the sender of `original`, and is not that sender's own afterthought."""
        asker = original.sender.address
        if self.recipient.address == asker:
            return True
        # The asker's conversation may have gone on under another id.
        is_to_receiver = self.recipient.address.name == original.recipient.address.name
        is_from_asker = self.sender.address.queue == asker.queue
        return not (is_to_receiver or is_from_asker)


_values = attrgetter(*(field.name for field in fields(Message)))
