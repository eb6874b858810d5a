"""JSON, edited in place. Dumping it afresh would reflow the user's file and respell its numbers and escapes."""

import json
import re
from collections.abc import Iterator
from typing import NamedTuple, cast

from pydantic import JsonValue

_SPACE = re.compile(r"\s*")
_scan = json.JSONDecoder().raw_decode


class _Member(NamedTuple):
    """A list item or a table's pair. The text is lead + head + body + trail, up to the next comma or bracket."""

    lead: str
    key: str | None
    head: str
    value: JsonValue
    body: str
    trail: str


def parse(text: str) -> JsonValue:
    return cast(JsonValue, json.loads(text))


def dump(data: JsonValue) -> str:
    return json.dumps(data, indent=2, ensure_ascii=False) + "\n"


def rewrite(text: str, data: JsonValue) -> str:
    body = text.strip()
    indented = re.search(r"\n([ \t]+)\S", body)
    step = indented[1] if indented else "  "
    return text.replace(body, _patch(body, parse(body), data, "\n", step), 1)


def _patch(text: str, old: JsonValue, new: JsonValue, margin: str, step: str) -> str:
    """`margin` is the line break and indent of the line that the value starts on; "" keeps it all on one line."""
    if old == new:
        return text
    if not (old and new and type(old) is type(new) and isinstance(new, dict | list)):
        return _fresh(new, margin, step)

    members = list(_members(text))
    lead = members[-1].lead
    inner = lead[lead.rindex("\n") :] if "\n" in lead else ""
    lead = inner or (lead if len(members) > 1 else " ")
    parts: list[tuple[str, str]] = []
    if isinstance(new, dict):
        assert isinstance(old, dict)
        for member in members:
            if member.key in new:
                shadowed = member.value != old[member.key]  # by a later pair with the same key
                body = member.body if shadowed else _patch(member.body, member.value, new[member.key], inner, step)
                parts.append((member.lead, member.head + body))
        parts += [(lead, f"{json.dumps(key)}: {_fresh(new[key], inner, step)}") for key in new if key not in old]
    else:
        for item in new:
            same = next((member for member in members if member.value == item), None)
            parts.append((same.lead, same.body) if same else (lead, _fresh(item, inner, step)))
    parts[0] = (members[0].lead, parts[0][1])
    return text[0] + ",".join(map("".join, parts)) + members[-1].trail + text[-1]


def _fresh(value: JsonValue, margin: str, step: str) -> str:
    return json.dumps(value, indent=step if margin else None, ensure_ascii=False).replace("\n", margin)


def _members(text: str) -> Iterator[_Member]:
    """Of a valid table or list that is not empty."""

    def skip(position: int) -> int:
        return cast(re.Match[str], _SPACE.match(text, position)).end()

    mark = 0  # the bracket or comma before the member
    while mark < len(text) - 1:
        key = None
        start = body = skip(mark + 1)
        if text[0] == "{":
            key, end = _scan(text, start)
            body = skip(skip(end) + 1)
        value, end = _scan(text, body)
        yield _Member(text[mark + 1 : start], key, text[start:body], value, text[body:end], text[end : skip(end)])
        mark = skip(end)
