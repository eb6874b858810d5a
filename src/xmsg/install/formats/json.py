"""JSON, with comments and trailing commas, edited in place.

Dumping it afresh would drop the comments, reflow the user's file and respell its numbers and escapes.
"""

import json
import re
from typing import NamedTuple, cast

from pydantic import JsonValue

_STRING = r'"(?:[^"\\]|\\.)*"'
_COMMENT = re.compile(rf"{_STRING}|(//[^\r\n]*|/\*[\s\S]*?\*/)")
_TRAILING_COMMA = re.compile(rf"{_STRING}|[\[{{,]\s*,|(,)(?=\s*[\]}}])")
_SPACE = re.compile(r"\s*")
_NOTE = re.compile(r"(?:[ \t]*/\*(?:(?!\*/).)*\*/)*(?:[ \t]*//.*)?(?=\n)")
_scan = json.JSONDecoder().raw_decode


class _Member(NamedTuple):
    """A list item or a table's pair. Its text is lead + head + body + gap, then a comma, then the note."""

    lead: str
    key: str | None
    head: str
    value: JsonValue
    body: str
    gap: str = ""
    note: str = ""  # the comments on the rest of its line


def parse(text: str) -> JsonValue:
    plain = _blank(_TRAILING_COMMA, _blank(_COMMENT, text))
    return cast(JsonValue, json.loads(plain)) if plain.strip() else None


def dump(data: JsonValue) -> str:
    return json.dumps(data, indent=2, ensure_ascii=False) + "\n"


def rewrite(text: str, data: JsonValue) -> str:
    plain = _blank(_COMMENT, text)
    if not plain.strip():
        return f"{text.rstrip()}\n{dump(data)}"
    start, end = _skip(plain, 0), len(plain.rstrip())
    indented = re.search(r"\n([ \t]+)(?![ \t]|/?\*)\S", text[start:end])
    step = indented[1] if indented else "  "
    return text[:start] + _patch(text[start:end], parse(text), data, "\n", step) + text[end:]


def _patch(text: str, old: JsonValue, new: JsonValue, margin: str, step: str) -> str:
    """`margin` is the line break and indent of the line that the value starts on; "" keeps it all on one line."""
    if old == new:
        return text
    if not (type(old) is type(new) and isinstance(new, dict | list) and ((old and new) or _comments(text))):
        return _fresh(new, margin, step)

    opening = text[0] + _note(text, 1)
    members, comma, closing = _split(text, len(opening))
    lead = members[-1].lead if members else ""
    inner = lead[lead.rindex("\n") :].split("/")[0] if "\n" in lead else ""
    if not inner and _comments(text):
        inner = (margin or "\n") + step
    lead = inner or (lead if len(members) > 1 else " ")
    result: list[_Member] = []
    if isinstance(new, dict):
        assert isinstance(old, dict)
        dropped = [member for member in members if member.key not in new]
        for member in members:
            if member.key in new:
                shadowed = member.value != old[member.key]  # by a later pair with the same key
                body = member.body if shadowed else _patch(member.body, member.value, new[member.key], inner, step)
                result.append(member._replace(body=body))
        added = [key for key in new if key not in old]
        result += [_Member(lead, key, f"{json.dumps(key)}: ", new[key], _fresh(new[key], inner, step)) for key in added]
    else:
        dropped = list(members)
        for item in new:
            if same := next((member for member in dropped if member.value == item), None):
                dropped.remove(same)
            result.append(same or _Member(lead, None, "", item, _fresh(item, inner, step)))
    if not members:  # its comments come first, and the bracket gets a line of its own
        return f"{opening}{closing.rstrip()}{_join(result, '')}{margin or inner}{text[-1]}"
    if result and not _comments(members[0].lead + result[0].lead):
        result[0] = result[0]._replace(lead=members[0].lead)
    orphans = [found for one in dropped for found in _comments(one.lead + one.head + one.body + one.gap + one.note)]
    if orphans and "\n" not in closing:
        closing += margin or "\n"
    return opening + _join(result, comma) + "".join(inner + comment for comment in orphans) + closing + text[-1]


def _join(members: list[_Member], last_comma: str) -> str:
    commas = [*[","] * (len(members) - 1), last_comma]
    pairs = zip(members, commas, strict=False)
    return "".join(one.lead + one.head + one.body + one.gap + comma + one.note for one, comma in pairs)


def _fresh(value: JsonValue, margin: str, step: str) -> str:
    return json.dumps(value, indent=step if margin else None, ensure_ascii=False).replace("\n", margin)


def _split(text: str, mark: int) -> tuple[list[_Member], str, str]:
    """A valid table's or list's members, its trailing comma if it has one, and the rest before its last bracket."""
    with_commas = _blank(_COMMENT, text)
    plain = _blank(_TRAILING_COMMA, with_commas)
    members, comma = [], ""
    while (start := _skip(plain, mark)) < len(text) - 1:
        key, body = None, start
        if text[0] == "{":
            key, end = _scan(plain, start)
            body = _skip(plain, _skip(plain, end) + 1)
        value, end = _scan(plain, body)
        comma = "," if with_commas[_skip(with_commas, end)] == "," else ""
        gap = text[end : _skip(with_commas, end)] if comma else ""
        after = end + len(gap + comma)
        note = _note(text, after)
        members.append(_Member(text[mark:start], key, text[start:body], value, text[body:end], gap, note))
        mark = after + len(note)
    return members, comma, text[mark:-1]


def _note(text: str, position: int) -> str:
    return found[0] if (found := _NOTE.match(text, position)) else ""


def _skip(plain: str, position: int) -> int:
    return cast(re.Match[str], _SPACE.match(plain, position)).end()


def _comments(text: str) -> list[str]:
    return [comment for comment in _COMMENT.findall(text) if comment]


def _blank(pattern: re.Pattern[str], text: str) -> str:
    """With spaces for what the pattern's group matches, so that every position stays the same."""
    return pattern.sub(lambda found: re.sub(r"[^\n]", " ", found[1]) if found[1] else found[0], text)
