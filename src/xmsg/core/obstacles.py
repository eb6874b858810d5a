"""Obstacles: the one answer to "why does this mail not move?".

Holds, the "held up" notice, "Needs you", a wait's result, `list` and `show` all read `MEANINGS`, so a new kind of
obstacle is one row there. `bus/obstacles.py` works out which one a message has.
"""

from enum import Enum, StrEnum, auto
from typing import NamedTuple


class ObstacleKind(StrEnum):
    STOPPED = "stopped"
    SWITCHED_OFF = "switched_off"
    PERMISSION = "permission"
    PARKED = "parked"
    LEFT = "left"
    LIMIT = "limit"
    PAUSED = "paused"
    SUSPENDED = "suspended"
    DIALOG = "dialog"
    UNREACHABLE = "unreachable"
    NODE_AWAY = "node_away"
    APPROVAL = "approval"
    DECLINED = "declined"
    UNCONFIRMED = "unconfirmed"
    VANISHED = "vanished"
    BUSY = "busy"


class Asker(Enum):
    """What an agent whose request has this obstacle hears of it."""

    NOTHING = auto()
    NOTICE = auto()  # one notice once it has lasted for `blocked_after`, unless a result has named it already
    NOTE = auto()  # the same, but it begins no turn: only the person can act, and they are told


class Person(Enum):
    """What the person hears of it."""

    NOTHING = auto()
    NEED = auto()  # it is under "Needs you"
    NEED_AND_NOTICE = auto()  # and if it holds up a request for `blocked_after`, they get one notice too


class Meaning(NamedTuple):
    holds: bool  # mail that waits is `held`: nothing may take it, and a wait for its answer ends at once
    asker: Asker
    person: Person
    words: str  # they follow the receiver's name
    next_step: str  # for the person


MEANINGS = {
    # The switches. These stop only mail that is still in xmsg's hands.
    ObstacleKind.STOPPED: Meaning(
        holds=True,
        asker=Asker.NOTHING,  # a notice would be held too
        person=Person.NEED,
        words="agent traffic is stopped until the person runs `xmsg resume`",
        next_step="Run `xmsg resume`.",
    ),
    ObstacleKind.SWITCHED_OFF: Meaning(
        holds=True,
        asker=Asker.NOTHING,
        person=Person.NEED,
        words="xmsg is switched off (`enabled = false`)",
        next_step="Set `enabled = true` in xmsg's config.toml.",
    ),
    # The two parties: see `access.py`. Other senders' mail goes past it.
    ObstacleKind.PERMISSION: Meaning(
        holds=True,
        asker=Asker.NOTE,
        person=Person.NEED_AND_NOTICE,
        words="it has more access than the sender, so the person must let the two talk",
        next_step="Read the message with `xmsg show`, and then allow or cancel it.",
    ),
    # The receiver.
    ObstacleKind.PARKED: Meaning(
        holds=False,
        asker=Asker.NOTICE,
        person=Person.NOTHING,
        words="it is not running; mail waits until it is resumed",
        next_step="Resume that conversation, or cancel the message.",
    ),
    ObstacleKind.LEFT: Meaning(
        holds=False,
        asker=Asker.NOTICE,
        person=Person.NOTHING,
        words="its window went on to another conversation, as after /clear; this one's mail waits until it is resumed",
        next_step="Resume that conversation, or cancel the message.",
    ),
    ObstacleKind.LIMIT: Meaning(
        holds=True,
        asker=Asker.NOTICE,
        person=Person.NEED,
        words="it is at a usage or rate limit",
        next_step="Wait for the limit to end, or give the task to another session.",
    ),
    ObstacleKind.PAUSED: Meaning(
        holds=True,
        asker=Asker.NOTE,
        person=Person.NEED_AND_NOTICE,
        words="it takes no mail until its person acts",
        next_step="Open it to let it go on.",
    ),
    ObstacleKind.SUSPENDED: Meaning(
        holds=False,
        asker=Asker.NOTE,
        person=Person.NEED_AND_NOTICE,
        words="its process is suspended, as by Ctrl-Z",
        next_step="Run `fg` in its terminal.",
    ),
    ObstacleKind.DIALOG: Meaning(
        holds=False,
        asker=Asker.NOTE,
        person=Person.NEED_AND_NOTICE,
        words="it waits for its person",
        next_step="Open it to let it go on.",
    ),
    ObstacleKind.UNREACHABLE: Meaning(
        holds=False,
        asker=Asker.NOTICE,
        person=Person.NEED,
        words="it cannot be reached",
        next_step="Run `xmsg doctor`.",
    ),
    ObstacleKind.NODE_AWAY: Meaning(
        holds=False,
        asker=Asker.NOTICE,
        person=Person.NOTHING,
        words="its node is away",
        next_step="Switch that machine on, or see what `xmsg peer list` says of it.",
    ),
    # The offer of this one message.
    ObstacleKind.APPROVAL: Meaning(
        holds=True,
        asker=Asker.NOTE,
        person=Person.NEED_AND_NOTICE,
        words="its harness holds the message for its person's approval",
        next_step="Open it to let it go on.",
    ),
    ObstacleKind.DECLINED: Meaning(
        holds=False,
        asker=Asker.NOTICE,
        person=Person.NOTHING,
        words="its harness did not take the message",
        next_step="xmsg tries again, and in the end gives up. Run `xmsg doctor`.",
    ),
    ObstacleKind.UNCONFIRMED: Meaning(
        holds=False,
        asker=Asker.NOTICE,
        person=Person.NOTHING,
        words="it was handed the message, but its record does not show that it arrived",
        next_step="Look in that session, and run `xmsg doctor`.",
    ),
    ObstacleKind.VANISHED: Meaning(
        holds=False,
        asker=Asker.NOTICE,
        person=Person.NOTHING,
        words="it ended just as it was handed the message; whether that arrived shows when it is resumed",
        next_step="Resume that conversation.",
    ),
    # Ordinary work. It changes with every turn, so it is worked out for `show` and never stored.
    ObstacleKind.BUSY: Meaning(
        holds=False,
        asker=Asker.NOTHING,
        person=Person.NOTHING,
        words="its receiver is busy",
        next_step="",
    ),
}

OF_THE_OFFER = frozenset(
    {ObstacleKind.APPROVAL, ObstacleKind.DECLINED, ObstacleKind.UNCONFIRMED, ObstacleKind.VANISHED}
)
NOT_RUNNING = frozenset({ObstacleKind.PARKED, ObstacleKind.LEFT, ObstacleKind.VANISHED})


class Obstacle(NamedTuple):
    kind: ObstacleKind
    detail: str = ""  # more exact words than its kind's. They are only ever shown
    node: str = ""  # the other node that reported it; empty if it was found here

    @property
    def meaning(self) -> Meaning:
        return MEANINGS[self.kind]

    @property
    def words(self) -> str:
        words = self.detail or self.meaning.words
        return f"{words} (on {self.node})" if self.node else words


def because(kind: ObstacleKind, cause: str) -> Obstacle:
    """An obstacle in its kind's words, with what the harness says of it in brackets."""
    return Obstacle(kind, f"{MEANINGS[kind].words} ({cause})" if cause else "")
