"""TOML, through tomlkit, which keeps comments and layout.

Whole tables are appended and cut as text, though. tomlkit counts a comment as part of the table above it, so it would
put a new table between a comment and its subject, and delete the comment along with the table.
"""

import re
import tomllib
from collections.abc import MutableMapping
from contextlib import suppress
from typing import Any, cast

import tomlkit
from pydantic import JsonValue
from tomlkit.exceptions import TOMLKitError
from tomlkit.items import InlineTable

Table = dict[str, Any]

# The blank line above a header, the header, and the lines up to the last one before the next header that is no comment.
_SECTION = re.compile(r"(?m)(?:^\n)?^([ \t]*\[.*)(?:(?:\n[ \t]*(?:#.*)?$)*\n[ \t]*[^\s#\[].*)*\n?")


# A string of each of the four kinds, a comment, or any one character.
_TOKEN = re.compile(r"""(?s)"{3}(?:\\.|[^\\])*?"{3,5}|'{3}.*?'{3,5}|"(?:\\.|[^"\\])*"|'[^']*'|#[^\n]*|.""")


def parse(text: str) -> JsonValue:
    flat, originals = _flattened(text)
    try:
        return cast(JsonValue, tomllib.loads(flat))
    except ValueError as error:
        raise ValueError(f"{error}, counting each inline table as one line" if originals else error) from None


def dump(data: JsonValue) -> str:
    return tomlkit.dumps(cast(Table, data))


def rewrite(text: str, data: JsonValue) -> str:
    text, originals = _flattened(text)
    text = _rewrite(text, cast(Table, data))
    for flat, original in originals.items():
        if flat not in text and any(token.startswith("#") for token in _TOKEN.findall(original)):
            raise ValueError("a comment would be lost")
        text = text.replace(flat, original)
    return text


def _flattened(text: str) -> tuple[str, dict[str, str]]:
    """The text as TOML 1.0, and for each inline table in that, its original.

    Codex reads TOML 1.1, where such a table may have line breaks, comments and a last comma. tomllib does not.
    """
    with suppress(ValueError):
        tomllib.loads(text)
        return text, {}
    parts: list[str] = []
    originals: dict[str, str] = {}
    depth = start = first = 0
    for token in _TOKEN.finditer(text):
        word = token[0]
        if word == "{" and not depth:
            start, first = token.start(), len(parts)
        depth += (word == "{") - (word == "}")
        if word == "}" and parts[-1:] == [","]:
            parts.pop()
        if not (depth and (word.isspace() or word[0] == "#")):
            parts.append(word)
        elif parts[-1] not in (",", " "):
            parts.append(" ")
        if word == "}" and not depth:
            flat = "{" + "\t" * (len(originals) + 1) + "".join(parts[first + 1 :])  # the tabs tell equal tables apart
            parts[first:], originals[flat] = [flat], text[start : token.end()]
    return (text, {}) if depth else ("".join(parts), originals)


def _rewrite(text: str, new: Table) -> str:
    ending = text[len(text.rstrip("\n")) :]
    text = _SECTION.sub(lambda section: "" if _is_gone(section, new) else section[0], text)
    if added := _new_tables(tomllib.loads(text), new):
        with suppress(ValueError):  # an inline table cannot be extended by a header
            tomllib.loads(longer := text.removesuffix("\n") + "\n\n" + dump(added))
            text = longer
    try:
        document = tomlkit.parse(text)
        _update(document, tomllib.loads(text), new)
    except TOMLKitError as error:
        raise ValueError(error) from error
    return tomlkit.dumps(document).rstrip("\n") + ending


def _is_gone(section: re.Match[str], data: Table) -> bool:
    with suppress(ValueError):
        if _new_tables(data, tomllib.loads(section[1])):
            tomllib.loads(section.string[: section.start()])  # fails if the "header" is a line of a list or a string
            return True
    return False


def _new_tables(old: Table, new: Table) -> Table:
    tables = {key: value for key, value in new.items() if isinstance(value, dict)}
    inner = {key: _new_tables(old[key], table) for key, table in tables.items() if isinstance(old.get(key), dict)}
    return {key: inner.get(key, table) for key, table in tables.items() if key not in old or inner.get(key)}


def _update(table: MutableMapping[str, Any], old: Table, new: Table) -> None:
    for key in old.keys() - new.keys():
        del table[key]
    for key, value in new.items():
        if isinstance(value, dict) and isinstance(old.get(key), dict):
            if value != old[key]:
                _update(table[key], old[key], value)
        elif key not in old or old[key] != value:
            table[key] = _inline(value) if isinstance(table, InlineTable) else value


def _inline(value: Any) -> Any:
    if not isinstance(value, dict):
        return value
    table = tomlkit.inline_table()
    table.update({key: _inline(part) for key, part in value.items()})
    return table
