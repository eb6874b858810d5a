"""What a terminal shows around its cursor."""

import unicodedata
from collections.abc import Sequence
from itertools import accumulate
from typing import NamedTuple

_ROWS_ABOVE = 2
_MARGINS = " \xa0│┃║▌▎"  # blanks, and the sides of a box
_GAP = " " * 16  # what stands beyond one is a side bar, or a status at the right edge


class Sight(NamedTuple):
    """No part has its margins."""

    before: str  # the cursor, on its row
    after: str
    above: tuple[str, ...] = ()  # the nearest row first
    below: str = ""

    @classmethod
    def of(cls, rows: Sequence[str], column: int, row: int) -> "Sight":
        line, below, *_ = (*rows[row : row + 2], "", "")
        index = sum(end <= column for end in accumulate(map(_width, line)))
        above = [text.strip(_MARGINS) for text in reversed(rows[max(0, row - _ROWS_ABOVE) : row])]
        after, _, _ = line[index:].partition(_GAP)
        return cls(line[:index].strip(_MARGINS), after.strip(_MARGINS), tuple(above), below.strip(_MARGINS))

    @property
    def line(self) -> str:
        return f"{self.before} {self.after}".strip()


def _width(char: str) -> int:
    if unicodedata.category(char) in ("Mn", "Me", "Cf"):
        return 0
    return 2 if unicodedata.east_asian_width(char) in ("W", "F") else 1
