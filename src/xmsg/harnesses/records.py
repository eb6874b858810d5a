"""Reading a harness's record when that is a growing file of JSON lines.

A mark is a byte offset, so the cost of a read depends on what was written since, not on the record's size.
"""

import asyncio
import io
import json
import os
import re
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass, field, fields
from datetime import datetime
from pathlib import Path
from typing import Any, ClassVar

from xmsg.bus.ports import Follower, Trace, Unreachable
from xmsg.core import envelope
from xmsg.core.errors import Json
from xmsg.core.messages import Offer, Via
from xmsg.core.outcomes import Failure
from xmsg.system import files

UNCONFIRMED = Trace(seen=True, confirmed=False)  # a turn has begun since the offer, and the record cannot say whose

_LONGEST_ROW = 32 * 1024 * 1024  # anything longer is a blob, not a message or an answer
_CHUNK = 256 * 1024


def dig(value: Any, *keys: str) -> Any:
    """`value[key][key]…`, or None wherever the shape is not as expected."""
    for key in keys:
        value = value.get(key) if isinstance(value, dict) else None
    return value


def string(value: Any, *keys: str) -> str:
    """The same for a string; empty if there is none."""
    return found if isinstance(found := dig(value, *keys), str) else ""


def time_of(row: Json) -> float:
    """A row's `timestamp` in Unix seconds; 0 if it has none."""
    with suppress(ValueError, OverflowError):
        return datetime.fromisoformat(string(row, "timestamp")).timestamp()
    return 0


def text_of(content: Any) -> str:
    """The text of a string or of a list of content blocks."""
    if isinstance(content, list):
        return "\n".join(text for block in content if isinstance(text := dig(block, "text"), str))
    return content if isinstance(content, str) else ""


def parse_row(line: bytes) -> Json | None:
    try:
        row = json.loads(line)
    except (ValueError, RecursionError):
        return None
    return row if isinstance(row, dict) else None


def end_of(file: Path | None) -> int:
    """The size of a record that may not exist yet. It may fall within a row, which a reader then skips."""
    try:
        return file.stat().st_size if file else 0
    except OSError:
        return 0


def rows_from(file: Path, offset: int) -> Iterator[tuple[Json | None, int]]:
    """Each whole line from `offset` on (None if it is no JSON object), with the offset after it."""
    with file.open("rb") as record:
        record.seek(offset)
        while line := record.readline(_LONGEST_ROW):
            if not line.endswith(b"\n") and len(line) < _LONGEST_ROW:
                return  # still being written
            offset += len(line)
            yield parse_row(line), offset


def rows_backwards(file: Path, offset: int = 0) -> Iterator[Json]:
    """Whole lines, newest first, at least as far back as `offset`. One that is no JSON object is an empty row."""
    with suppress(OSError), file.open("rb") as record:
        position = record.seek(0, os.SEEK_END)
        rest, step = b"", 16 * 1024
        while position and position + len(rest) > offset:
            step = min(step * 2, position)
            position = record.seek(position - step)
            chunk = io.BytesIO(record.read(step) + rest)
            rest = chunk.readline() if position else b""
            yield from (parse_row(line) or {} for line in reversed(chunk.readlines()) if line.endswith(b"\n"))


@dataclass
class Tail(ABC):
    """What a record says of its session now. Each field of a subclass holds what the last row to set it said."""

    reach: ClassVar[float] = 4 * 1024 * 1024  # bytes from the end, beyond which no row matters
    _file: Path | None = field(default=None, init=False)
    _size: int = field(default=0, init=False)

    @abstractmethod
    def fields_of(self, row: Json) -> Json:
        """The fields that this row sets, whatever its shape."""

    def is_behind(self, file: Path) -> bool:
        return (file, end_of(file)) != (self._file, self._size)

    def continues(self, file: Path) -> bool:
        """False for another file than the last, or one that was cut short."""
        return file == self._file and end_of(file) >= self._size

    def catch_up(self, file: Path) -> None:
        """Reads backwards, and only what is new, so that the cost does not grow with the record."""
        if not self.is_behind(file):
            return
        size, wanted = end_of(file), {one.name for one in fields(self) if one.init}
        found: Json = {}
        for row in rows_backwards(file, int(max(self._size if self.continues(file) else 0, size - self.reach))):
            found = self.fields_of(row) | found
            if found.keys() == wanted:
                break
        vars(self).update(found, _file=file, _size=size)


class RecordFollower(ABC):
    """A `Follower`. A subclass finds the file, and tells what each row means by calling the methods below `see`."""

    def __init__(self, message_id: str, offer: Offer, offset: int) -> None:
        self.message_id, self.offer = message_id, offer
        self.trace = Trace()
        self._offset = offset
        self._answer: str | None = None

    async def read(self) -> Trace:
        try:
            while (file := self.locate()) and self._catch_up(file):  # noqa: ASYNC110
                await asyncio.sleep(0)  # a long record must not hold up other work
        except FileNotFoundError:
            pass
        except OSError as error:
            raise Unreachable(f"its record cannot be read: {error}") from error
        return self.trace

    def _catch_up(self, file: Path) -> bool:
        """Read a chunk; True if there may be more."""
        if self.trace.ended:
            return False
        if self._offset > file.stat().st_size:  # rewritten since the mark
            self._offset = 0
        limit = self._offset + _CHUNK
        for row, self._offset in rows_from(file, self._offset):  # noqa: B020
            if row:
                self.see(row)
            if self.trace.ended or self._offset > limit:
                return True
        return False

    @abstractmethod
    def locate(self) -> Path | None:
        """The record, if it exists yet."""

    @abstractmethod
    def see(self, row: Json) -> None:
        """Take in the next row, whatever its shape."""

    @property
    def answer_so_far(self) -> str | None:
        return None if self.trace.typed or self.trace.failure else self._answer or None

    def arrived(self, text: str, *, joined: bool = False) -> None:
        """This message entered the conversation as a prompt, or `joined` a turn that was running."""
        if self.offer.via is Via.TURN and not self.trace.seen:
            self.trace = Trace(seen=True, text=text, joined=joined)

    def noted(self, text: str) -> None:
        """Some text entered the conversation in the way that notes do."""
        if self.offer.is_quiet and envelope.has_frame(text, self.message_id):
            self.trace = Trace(seen=True, text=text, ended=True)

    def tool_returned(self, text: str) -> None:
        """Some tool's result entered the conversation."""
        # As a field of its own, however often it was quoted: not as what another message replies to.
        if self.offer.via is not Via.TURN and re.search(rf'message_id\\*"\s*:\s*\\*"{self.message_id}', text):
            self.trace = Trace(seen=True, text=text, ended=True)

    def said(self, answer: str | None) -> None:
        """What the turn's answer would be if it ended here."""
        if self.trace.seen:
            self._answer = answer

    def typed(self) -> None:
        """The person typed into the running turn, which makes its answer theirs."""
        self.trace = self.trace._replace(typed=self.trace.seen)

    def failed(self, failure: Failure | None) -> None:
        """What would have cut the turn short if it ended here."""
        if self.trace.seen:
            self.trace = self.trace._replace(failure=failure)

    def turn_ended(self) -> None:
        """A turn ended, or the next began."""
        if self.trace.seen:
            self.trace = self.trace._replace(ended=True, answer=self.answer_so_far)


class Copies:
    """Follows one message through all the files that may be its record, until one shows it.

    People rename, copy and sync these files, so the one that was marked may not be the one that the harness writes. A
    file that has been replaced counts as a new one.
    """

    def __init__(self, follow: Callable[[Path], Follower]) -> None:
        self._follow = follow
        self._followers: dict[tuple[Path, object], Follower] = {}
        self._trace = Trace()
        self.is_found = False  # whether a file showed the message in the last read

    async def read(self, candidates: Iterable[Path]) -> Trace:
        """Give the likeliest first: the rest are not looked for once it shows the message. What was seen stays so."""
        for file in candidates:
            if identity := files.identity(file):
                if (file, identity) not in self._followers:
                    self._followers[file, identity] = self._follow(file)
                if (trace := await self._followers[file, identity].read()).seen:
                    self._trace, self.is_found = trace, True
                    return trace
        self.is_found = False
        return self._trace
