"""How a request ends. Each gets one outcome, and keeps it even if a reply still comes."""

from collections.abc import Callable
from enum import StrEnum
from typing import NamedTuple


class Outcome(StrEnum):
    ANSWERED = "answered"
    EXITED = "exited"
    INTERRUPTED = "interrupted"
    ERROR = "error"
    LIMIT = "limit"
    TAKEN_OVER = "taken_over"
    EMPTY = "empty"
    UNDELIVERED = "undelivered"
    UNKNOWN = "unknown"


class Failure(NamedTuple):
    """What cut a turn short, as its record says."""

    outcome: Outcome  # EXITED, INTERRUPTED, ERROR or LIMIT
    detail: str = ""  # the harness's code for it, such as "server_error, HTTP 500"; never a model's words
    resets_at: float | None = None  # when a limit ends, in Unix seconds
    remedy: str = ""  # what to do about it, as a sentence


class TurnEnd(NamedTuple):
    """All that is known of a turn that is over, and that sent no reply."""

    failure: Outcome | None = None
    has_answer: bool = False
    was_typed_in: bool = False
    is_anothers: bool = False  # the request joined a turn that its sender did not begin
    has_end_row: bool = False
    has_record: bool = True
    is_receiver_gone: bool = False
    detail: str = ""  # what the record says of the failure, as it is to follow the reason

    @property
    def has_own_answer(self) -> bool:
        return self.has_answer and not (self.was_typed_in or self.is_anothers)


# The first row that holds decides.
_RULES: tuple[tuple[Callable[[TurnEnd], bool], Outcome, str], ...] = (
    (lambda end: end.failure is Outcome.LIMIT, Outcome.LIMIT, "it reached a usage or rate limit"),
    (lambda end: end.failure is Outcome.ERROR, Outcome.ERROR, "its turn ended in an error"),
    (lambda end: end.failure is Outcome.INTERRUPTED, Outcome.INTERRUPTED, "its turn was interrupted"),
    (lambda end: end.failure is Outcome.EXITED, Outcome.EXITED, "it exited before it answered"),
    (lambda end: end.has_own_answer, Outcome.ANSWERED, "its turn ended with an answer"),
    (lambda end: end.is_receiver_gone and not end.has_end_row, Outcome.EXITED, "it exited before it answered"),
    (lambda end: end.was_typed_in, Outcome.TAKEN_OVER, "its person typed in that turn, so the answer is theirs"),
    (lambda end: end.is_anothers, Outcome.TAKEN_OVER, "it sent no reply, in a turn that someone else began"),
    (lambda end: not end.has_record, Outcome.UNKNOWN, "its turn is over, and has no record to read"),
    (lambda end: end.has_end_row, Outcome.EMPTY, "its turn ended with no answer"),
    (lambda end: True, Outcome.INTERRUPTED, "its turn stopped with no answer"),
)


def decide(end: TurnEnd) -> tuple[Outcome, str]:
    """The outcome, and its reason in words."""
    return next((outcome, reason + end.detail) for holds, outcome, reason in _RULES if holds(end))
