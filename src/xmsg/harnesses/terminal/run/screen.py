"""The agent's screen, worked out from what it writes.

Emulating a terminal is slow, so the relay only keeps the latest output, and it is replayed when someone looks.
"""

import re
import termios
import threading
from contextlib import suppress

import pyte

from xmsg.harnesses.terminal.run.streams import OUTPUT_SEQUENCE
from xmsg.harnesses.terminal.sight import Sight

_MOST_KEPT = 64 * 1024  # bytes: several whole screens
# What moves the cursor or erases. pyte would print parts of some newer sequences, and colours do not matter.
_DRAWING = re.compile(rb"\x1b(?:[78DEMc]|\[[\d;]*[@A-HJ-MPXadefr]|\[\?7[hl])")
_SPELLINGS = {
    b"\x1b[s": b"\x1b7",
    b"\x1b[u": b"\x1b8",
    b"\x1b[?1049h": b"\x1b7\x1b[2J",
    b"\x1b[?1049l": b"\x1b[2J\x1b8",
}


class Screen:
    """The relay's thread calls `feed` and `draft_begins`, neither of which waits for a replay."""

    def __init__(self, master: int) -> None:
        self.at_draft: Sight | None = None  # what it showed when the person began their last draft, as of the last look
        self._master = master
        self._screen = pyte.Screen(80, 24)
        self._stream = pyte.ByteStream(self._screen)
        self._before_draft: bytes | None = None
        self._unseen = bytearray()
        self._keeping, self._replaying = threading.Lock(), threading.Lock()

    def feed(self, data: bytes) -> None:
        """Give it whole escape sequences."""
        with self._keeping:
            self._unseen += data
            del self._unseen[:-_MOST_KEPT]

    def draft_begins(self) -> None:
        with self._keeping:
            self._before_draft = ((self._before_draft or b"") + self._unseen)[-_MOST_KEPT:]
            self._unseen.clear()

    def look(self) -> Sight:
        with self._replaying:
            with self._keeping:
                before_draft, unseen = self._before_draft, bytes(self._unseen)
                self._before_draft = None
                self._unseen.clear()
            if before_draft is not None:
                self.at_draft = self._replay(before_draft)
            return self._replay(unseen)

    def _replay(self, data: bytes) -> Sight:
        screen = self._screen
        with suppress(termios.error):
            screen.resize(*termios.tcgetwinsize(self._master))
        with suppress(TypeError):  # a sequence with too many numbers
            self._stream.feed(OUTPUT_SEQUENCE.sub(_for_pyte, data))
        rows = ["".join(screen.buffer[y][x].data for x in range(screen.columns)) for y in range(screen.lines)]
        return Sight.of(rows, screen.cursor.x, screen.cursor.y)


def _for_pyte(sequence: re.Match[bytes]) -> bytes:
    return sequence[0] if _DRAWING.fullmatch(sequence[0]) else _SPELLINGS.get(sequence[0], b"")
