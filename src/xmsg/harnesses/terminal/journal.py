"""The file to which a harness's hooks append their events, so that a prompt starts no Python.

The daemon makes it. A hook runs xmsg after all if it finds none, or finds the flag that says that notes are waiting.
"""

from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from xmsg.core.errors import Json
from xmsg.harnesses.records import end_of, rows_from


class Journal(NamedTuple):
    path: str
    offset: int = 0  # up to which it has been read

    @classmethod
    def open(cls, file: Path) -> "Journal | None":
        """From its present end on. None if it cannot be made."""
        try:
            file.touch(0o600)
        except OSError:
            return None
        return cls(str(file), end_of(file))

    def read(self) -> tuple[list[Json], "Journal"]:
        """The new events, and the journal after them."""
        rows = []
        if end_of(Path(self.path)) > self.offset:
            with suppress(OSError):
                rows = list(rows_from(Path(self.path), self.offset))
        return [event for event, _ in rows if event], self._replace(offset=rows[-1][1]) if rows else self

    def flag(self, *, has_notes: bool) -> None:
        flag = Path(f"{self.path}.notes")
        with suppress(OSError):  # they still go with other mail
            if has_notes:
                flag.touch(0o600)
            else:
                flag.unlink()

    def remove(self) -> None:
        self.flag(has_notes=False)
        with suppress(OSError):
            Path(self.path).unlink()
