"""Fitting text to the terminal. Piped output is never cut, unless COLUMNS asks for that."""

import os
import sys
import unicodedata
from contextlib import suppress

_KEPT_START = 12  # columns of a shared beginning that stay when a title is cut in the middle
_STYLES = {"red": 31, "green": 32, "yellow": 33, "cyan": 36, "bold": 1, "dim": 2}
_STATES = {
    **dict.fromkeys(("idle", "delivered", "answered"), "green"),
    **dict.fromkeys(("busy", "queued", "offered"), "cyan"),
    **dict.fromkeys(("unreachable", "failed", "expired"), "red"),
    **dict.fromkeys(("parked", "cancelled"), "dim"),
}


def room() -> int:
    """As `shutil.get_terminal_size`, whose imports `xmsg list` has no time for."""
    if (columns := os.environ.get("COLUMNS", "")).isdecimal() and int(columns):
        return int(columns)
    with suppress(OSError):
        return os.get_terminal_size().columns or sys.maxsize
    return sys.maxsize


def width(text: str) -> int:
    if text.isascii():
        return len(text)
    return sum(1 + (unicodedata.east_asian_width(char) in "WF") - bool(unicodedata.combining(char)) for char in text)


def pad(text: str, columns: int) -> str:
    return text + " " * (columns - width(text))


def cut(text: str, columns: int, shared: int = 0) -> str:
    """Cuts off the end, or the middle if the end is what tells it from others that have its first `shared` letters."""
    if width(text) <= columns:
        return text
    if width(text[:shared]) + _KEPT_START // 2 > columns > _KEPT_START:
        start = f"{_first(text, _KEPT_START).rsplit(' ', 1)[0]}…"
        fits = next(at for at in range(len(text) + 1) if width(text[at:]) <= columns - width(start))
        earliest = min(fits, max(shared - (columns - _KEPT_START) // 4, 1))
        words = (at for at in range(earliest, shared + 1) if text[at - 1] in " /")
        text = start + text[next(words, earliest) :]
        if width(text) <= columns:
            return text
    return f"{_first(text, columns - 1)}…"


def wrap(text: str, first: str, rest: str) -> list[str]:
    """One line of xmsg's own words, broken at spaces. `first` and `rest` begin the lines."""
    lines, columns = [first], room()
    for at, word in enumerate(text.split()):
        if at and width(f"{lines[-1]} {word}") > columns:
            lines.append(rest + word)
        else:
            lines[-1] += f" {word}" if at else word
    return lines


def styled(text: str, style: str) -> str:
    is_wanted = text and sys.stdout.isatty() and not os.environ.get("NO_COLOR")
    return f"\x1b[{_STYLES[style]}m{text}\x1b[0m" if is_wanted else text


def state(text: str, columns: int = 0) -> str:
    """A session's status or a message's state, in its colour."""
    return styled(pad(text, columns), _STATES.get(text, "yellow"))


def _first(text: str, columns: int) -> str:
    text = text[: max(0, columns)]
    while text and width(text) > columns:
        text = text[:-1]
    return text
