"""A typed message leaves no record, so each session has a file that says how far its latest message got.

The daemon issues the ticket, and the typist holds a lock on it while it types. So whoever gets the lock knows that
nobody is typing, and a ticket taken back under the lock is never typed, whichever process dies when.
"""

import fcntl
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from enum import StrEnum
from pathlib import Path
from typing import NamedTuple


class Stage(StrEnum):
    VOID = "void"  # not typed, and will not be
    ISSUED = "issued"
    TYPING = "typing"  # with the lock free: cut off, and part of it may be in the prompt
    IGNORED = "ignored"  # its first line did not show, and was taken out again
    ENTERED = "entered"


class Ticket(NamedTuple):
    file: Path
    message_id: str

    @contextmanager
    def locked(self, *, wait: bool = False) -> Iterator[None]:
        """Raises BlockingIOError if somebody is typing."""
        self.file.parent.mkdir(0o700, exist_ok=True)
        with self.file.open("ab") as handle:
            fcntl.flock(handle, fcntl.LOCK_EX | (0 if wait else fcntl.LOCK_NB))
            yield

    def read(self) -> Stage:
        with suppress(FileNotFoundError, ValueError):
            message_id, stage = self.file.read_text().split()
            if message_id == self.message_id:
                return Stage(stage)
        return Stage.VOID

    def write(self, stage: Stage) -> None:
        """Call with the lock held. One write of a fixed size, so that it is whole and works on a full disk."""
        with self.file.open("r+b", buffering=0) as handle:
            handle.write(f"{self.message_id} {stage}".ljust(64).encode())
