"""Refusals: one vocabulary for every surface."""

from enum import StrEnum
from typing import Any

Json = dict[str, Any]


class Code(StrEnum):
    DISABLED = "disabled"
    STOPPED = "stopped"
    NOT_FOUND = "not_found"
    AMBIGUOUS = "ambiguous"
    UNKNOWN_CALLER = "unknown_caller"
    DENIED = "denied"
    TOO_MANY_PASSES = "too_many_passes"
    RESERVED_TAG = "reserved_tag"
    TOO_LARGE = "too_large"
    QUEUE_FULL = "queue_full"
    RATE_LIMITED = "rate_limited"
    CONFLICT = "conflict"
    UNAVAILABLE = "unavailable"
    BAD_REQUEST = "bad_request"


class Refusal(Exception):
    """A request that xmsg will not carry out: what is wrong (`detail`) and what to do next (`remedy`)."""

    def __init__(self, code: Code, detail: str, remedy: str, **extra: Any) -> None:
        super().__init__(detail)
        self.code, self.detail, self.remedy, self.extra = code, detail, remedy, extra

    def frame(self) -> Json:
        return {"status": "error", "error": self.code.value, "detail": self.detail, "remedy": self.remedy, **self.extra}


class StorageError(Exception):
    """The database cannot be read or written. The batch that was open is rolled back, whoever wrote in it."""

    def __init__(self, detail: str, remedy: str) -> None:
        super().__init__(detail)
        self.refusal = Refusal(Code.UNAVAILABLE, detail, remedy)  # what a client is told


def quoted(text: str, limit: int = 80) -> str:
    """Someone's input, fit to stand inside a refusal."""
    return repr(text if len(text) <= limit else text[:limit] + "…")
