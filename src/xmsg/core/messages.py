"""A message and its states.

A message is *open* until it is in the receiver's conversation or has ended for good:

    queued <-> held        it waits for the receiver, or for a person
       \\      /
       offered             handed over; back to queued only on proof that it was lost
          |
      delivered -> answered

Any open message may also fail, expire or be cancelled, and proof of arrival counts whenever it comes.
"""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, fields
from enum import StrEnum
from operator import attrgetter
from types import MappingProxyType
from typing import Any, NamedTuple

from xmsg.core.addresses import Address, Party
from xmsg.core.outcomes import Outcome
from xmsg.core.passes import Pass


class State(StrEnum):
    QUEUED = "queued"
    HELD = "held"
    OFFERED = "offered"
    DELIVERED = "delivered"
    ANSWERED = "answered"
    FAILED = "failed"
    EXPIRED = "expired"
    CANCELLED = "cancelled"


OPEN = frozenset({State.QUEUED, State.HELD, State.OFFERED})
ARRIVED = frozenset({State.DELIVERED, State.ANSWERED})
FINAL = frozenset({State.FAILED, State.EXPIRED, State.CANCELLED})

NEXT: dict[State, frozenset[State]] = {
    State.QUEUED: ARRIVED | FINAL | {State.HELD, State.OFFERED},
    State.HELD: ARRIVED | FINAL | {State.QUEUED, State.HELD, State.OFFERED},
    State.OFFERED: ARRIVED | FINAL | {State.QUEUED, State.HELD},
    State.DELIVERED: frozenset({State.ANSWERED}),
    State.ANSWERED: frozenset(),
    **dict.fromkeys(FINAL, frozenset()),
}


class Purpose(StrEnum):
    REQUEST = "request"
    FYI = "fyi"
    REPLY = "reply"
    NOTICE = "notice"  # from xmsg itself; never noticed, counted or answered


class Via(StrEnum):
    """How a message is handed over, and so what proves that it arrived."""

    TURN = "turn"  # it begins a turn; the receiver's record shows it
    TOOL = "tool"  # in a tool's result; the caller's record shows it
    ACK = "ack"  # in an answer on the socket; the client acks it
    WRITE = "write"  # in an answer on the socket; only the write is known


class Turn(StrEnum):
    """What became of the turn that a message began."""

    NONE = "none"
    RUNNING = "running"
    ENDED = "ended"
    ANSWERED = "answered"  # ended with an answer that the sender may read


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


@dataclass(slots=True)
class Message:
    """The record of a message. Its words are kept apart, because they are erased sooner."""

    id: str
    purpose: Purpose
    sender: Party
    recipient: Party
    fingerprint: str
    sent_at: float
    expires_at: float  # while open, when it expires; afterwards, when the record is dropped
    updated_at: float = 0
    seq: int = 0  # the order of arrival at this node, set by the store
    about: str = ""  # the message that a reply answers, or that a notice is about
    audience: str = ""  # "all", or the other recipients of the same send
    chain: Pass | None = None
    asks: bool = False  # a reply whose sender waits for an answer to it: a question
    is_urgent: bool = False
    as_user: bool = False
    state: State = State.QUEUED
    reason: str = ""
    confirmed: bool = False
    offer: Offer | None = None
    attempts: int = 0
    turn: Turn = Turn.NONE
    parked_elsewhere: bool = False  # its receiver is on another node, which says that it is not running
    outcome: Outcome | None = None
    joins: str = ""  # the same sender's request whose turn this one entered, and whose outcome it shares
    stalled: str = ""  # what has kept its receiver from this request for `blocked_after`

    def changed(self, **changes: Any) -> "Message":
        """A copy. Each message changes several times, and `dataclasses.replace` takes five times as long."""
        copy = Message(*_values(self))
        for name, value in changes.items():
            setattr(copy, name, value)
        return copy

    @property
    def is_open(self) -> bool:
        return self.state in OPEN

    @property
    def is_request(self) -> bool:
        return self.purpose is Purpose.REQUEST or self.asks

    @property
    def is_pending(self) -> bool:
        return self.is_request and not self.outcome

    def answers(self, original: "Message") -> bool:
        """Whether this reply goes back to the asker, under whatever id it now has, and is no afterthought of its."""
        to, asker = self.recipient.address, original.sender.address
        return to == asker or (to.name != original.recipient.address.name and self.sender.address.queue != asker.queue)

    @property
    def is_waiting(self) -> bool:
        """Still in xmsg's hands alone."""
        return self.offer is None and self.state in OPEN


_values = attrgetter(*(field.name for field in fields(Message)))
