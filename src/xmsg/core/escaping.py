"""Keeps text from passing for anything but text.

Matching is done on a *skeleton* of the text, in which case, accents, width and look-alike letters are folded away and
invisible characters are skipped. The skeleton has one character for each of the text's, so positions carry over.
Only the first character of a match is escaped, which leaves it readable: `[xmsg` becomes `\\x5bxmsg`. What a
programmer would read as code, and not as a tag, is left alone.
"""

import re
import unicodedata
from collections.abc import Iterable
from functools import lru_cache

_INVISIBLE = "\0"
_BLANK_LETTERS = "\u115f\u1160\u2800\u3164\uffa0"  # letters and symbols by category, yet drawn as nothing
_LOOK_ALIKES = {
    "[": "⟦⁅【〔〖〘〚❲⦋⦍⦏⎡⎣",
    "<": "‹〈⟨❮˂ᐸ",
    "/": "⁄∕⧸",
    "-": "‐‒–—−",
    "·": "•∙⋅・‧",
    "a": "аα", "c": "сϲ", "e": "еε", "g": "ɡցɢԍ", "i": "іι", "m": "мμᴍ", "n": "ո", "o": "оο",
    "p": "рρ", "r": "г", "s": "ѕꜱ", "t": "тτ", "x": "хχ×⨯", "y": "уγ",
}  # fmt: skip
_PLAIN = {odd: plain for plain, odds in _LOOK_ALIKES.items() for odd in odds}

# All but tab and line ends. Beyond C0 and C1: Unicode's own line breaks, and what reorders a line.
_CONTROL = re.compile(r"[\0-\x08\x0b\x0c\x0e-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069]|\r(?!\n)")
_CONTROL_PICTURES = 0x2400
_CODE = re.compile(
    r"""
    </? (?:[A-Z][a-z]+)+ [\s/>]                              # a component or a type: <Skill>, List<Reminder>
    | <[ ] [A-Za-z_]+ (?: [.;,)\[(] | [ ][-+*/%&|?{] | :$ )  # a comparison: (n < skill_count)
    """,
    re.MULTILINE | re.VERBOSE,
)
_ESCAPED = re.compile(r"\\x([0-9a-f]{2})|\\u([0-9a-f]{4})|([\u2400-\u241f])")


@lru_cache(maxsize=8192)
def _fold(char: str) -> str:
    if char.isspace():
        return " "
    if char in _BLANK_LETTERS or unicodedata.category(char) in ("Cc", "Cf", "Cn", "Me", "Mn"):
        return _INVISIBLE
    base = unicodedata.normalize("NFKD", char).casefold()[0]
    return _PLAIN.get(base, base)


def _skeleton(text: str) -> str:
    return text.translate({ord(char): _fold(char) for char in set(text)})


@lru_cache(maxsize=64)
def _pattern(openers: tuple[str, ...]) -> re.Pattern[str]:
    gap = f"[ {_INVISIBLE}]*+"

    def loosely(opener: str) -> str:
        letters = [re.escape(char) for char in _skeleton(opener) if char not in (" ", _INVISIBLE)]
        if opener.startswith("<"):
            letters[0] = f"<(?:{gap}/)?"  # a closing tag is as dangerous as an opening one
        return gap.join(letters)

    return re.compile("|".join(filter(None, map(loosely, openers))) or "(?!)")


def starts_with(text: str, openers: tuple[str, ...]) -> bool:
    """Whether a reader could take `text` to start with one of `openers`."""
    return bool(_pattern(openers).match(_skeleton(text).lstrip(f" {_INVISIBLE}")))


def escape_at(text: str, positions: Iterable[int]) -> str:
    """Escape the characters at these rising positions."""
    pieces, done = [], 0
    for position in positions:
        pieces += [text[done:position], _spell(text[position])]
        done = position + 1
    return "".join([*pieces, text[done:]])


def escape(text: str, openers: tuple[str, ...] = ()) -> str:
    """Make control characters visible, and disarm whatever could read as one of `openers`."""
    if openers:
        matches = _pattern(openers).finditer(_skeleton(text))
        text = escape_at(text, (match.start() for match in matches if not _is_code(text, *match.span(), openers)))
    return _CONTROL.sub(lambda match: _spell(match[0]), text)


def _is_code(text: str, start: int, end: int, openers: tuple[str, ...]) -> bool:
    code = _CODE.match(text, start)
    return bool(code and code.end() >= end) and not text.startswith(openers, start)


def unescape(text: str) -> str:
    """Undo `escape`. Wrong for a text that held such escapes of its own, so check the result."""
    return _ESCAPED.sub(lambda m: chr(ord(m[3]) - _CONTROL_PICTURES if m[3] else int(m[1] or m[2], 16)), text)


def well_formed(text: str) -> str:
    """JSON can carry half a surrogate pair, which can be neither stored nor printed. Each becomes `?`."""
    return text.encode(errors="replace").decode()


def plain_title(title: str, limit: int = 80) -> str:
    """One short line with nothing in it that a frame uses."""
    kept = (
        char
        for char in title[: limit * 4]
        if _fold(char) not in "[]<>·"
        and unicodedata.category(char) not in ("Cs", "Cf", "Co")
        and (char.isspace() or not _CONTROL.match(char))
        and (char in "(){}" or unicodedata.category(char) not in ("Ps", "Pe"))
    )
    return " ".join("".join(kept).split())[:limit]


def _spell(char: str) -> str:
    code = ord(char)
    if code < 0x20:
        return chr(_CONTROL_PICTURES + code)  # one character for one, so that no text outgrows a harness's limit
    return f"\\x{code:02x}" if code < 0x100 else f"\\u{code:04x}"
