"""Splits a terminal's byte streams into text and escape sequences, wherever the reads happen to end."""

import re
import time

_STRING = rb"\x1b[\]P_][^\x07\x1b]{0,65536}"  # OSC, DCS and APC, up to their terminator
_CSI = rb"\x1b\[[0-?]{0,256}[ -/]{0,8}"
OUTPUT_SEQUENCE = re.compile(rb"%s(?:\x07|\x1b\\)|%s[@-~]|\x1b[ -/]*[0-~]" % (_STRING, _CSI))
_OPEN_OUTPUT = re.compile(rb"(?:%s\x1b?|%s|\x1b[ -/]{0,8})\Z" % (_STRING, _CSI))
_PASTE_MODE = re.compile(rb"\x1b\[\?(?:\d+;)*2004(?:;\d+)*([hl])")
_VISIBLE = re.compile(rb"[^\0- \x7f]")

_KEY = re.compile(
    rb"%s(?:\x07|\x1b\\)|\x1b\[M...|%s[@-~]|\x1bO.|\x1b[^\x1b]|[^\0-\x1f\x7f]+|." % (_STRING, _CSI), re.DOTALL
)
_OPEN_KEY = re.compile(rb"(?:%s\x1b?|\x1b\[M.{0,2}|%s|\x1bO?)\Z" % (_STRING, _CSI), re.DOTALL)
# What the terminal says of its own accord, or when asked: colours, modes, the cursor's place, focus, the mouse.
_REPORT = re.compile(rb"\x1b[\]P_].+|\x1b\[(?:[?>=<].*|M...|[IO]|[\d;]+(?:[RntM]|\$y))", re.DOTALL)

_MOST_WATCHED = 1024 * 1024


def is_report(key: bytes) -> bool:
    return bool(_REPORT.fullmatch(key))


class Output:
    """What the agent writes."""

    def __init__(self) -> None:
        self.changed_at = time.monotonic()  # a cursor that blinks shows no text, and so changes nothing
        self.takes_pastes: bool | None = None  # None until it first says
        self.watched: bytearray | None = None  # while set, collects the text
        self._rest = b""

    def feed(self, data: bytes) -> bytes:
        """Returns what has come, without the start of a sequence whose end is still to come."""
        data, self._rest = _split_open(_OPEN_OUTPUT, self._rest + data)
        if modes := _PASTE_MODE.findall(data):
            self.takes_pastes = modes[-1] == b"h"
        if _VISIBLE.search(text := OUTPUT_SEQUENCE.sub(b"", data)):
            self.changed_at = time.monotonic()
            if (watched := self.watched) is not None and len(watched) < _MOST_WATCHED:
                watched += text
        return data


class Keys:
    """What the person's terminal sends."""

    def __init__(self) -> None:
        self.rest = b""  # Escape, or the start of a sequence: only a pause tells which

    def feed(self, data: bytes) -> list[bytes]:
        data, self.rest = _split_open(_OPEN_KEY, self.rest + data)
        return _KEY.findall(data)

    def pause(self) -> list[bytes]:
        """Call when no more has come for a moment."""
        rest, self.rest = self.rest, b""
        return [rest] if rest else []


def _split_open(pattern: re.Pattern[bytes], data: bytes) -> tuple[bytes, bytes]:
    start = found.start() if (found := pattern.search(data)) else len(data)
    return data[:start], data[start:]
