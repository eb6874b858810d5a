"""One thing that needs the person. `attention.py` makes the list."""

from enum import StrEnum
from typing import NamedTuple

from xmsg.core.addresses import Party


class NeedKind(StrEnum):
    STOPPED = "stopped"
    PASSES = "passes"
    PERMISSION = "permission"
    WAITING = "waiting"
    HELD = "held"
    UNREACHABLE = "unreachable"
    MAIL = "mail"
    ANSWER = "answer"
    UNANSWERED = "unanswered"
    CUT_OFF = "cut_off"  # a task of an agent or a script, whose receiver ended in the middle of it
    STRANDED = "stranded"  # an answer that could not reach its asker


# These go once they are read.
UNREAD = (NeedKind.MAIL, NeedKind.ANSWER, NeedKind.UNANSWERED, NeedKind.CUT_OFF, NeedKind.STRANDED)
ABOUT_SESSIONS = (NeedKind.PASSES, NeedKind.PERMISSION, NeedKind.WAITING, NeedKind.HELD, NeedKind.UNREACHABLE)


class Need(NamedTuple):
    """It never holds a message's words."""

    id: str
    kind: NeedKind
    party: Party
    reason: str
    message_ids: tuple[str, ...] = ()
    at: float = 0
    asks: bool = False  # mail that waits for the person's answer
