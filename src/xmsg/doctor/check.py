"""One finding."""

from typing import NamedTuple


class Check(NamedTuple):
    subject: str
    detail: str
    fix: str | None = None  # every fault has one, and only a fault

    @property
    def ok(self) -> bool:
        return self.fix is None
