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


def parse(text: str) -> JsonValue:
    return cast(JsonValue, tomllib.loads(text))


def dump(data: JsonValue) -> str:
    return tomlkit.dumps(cast(Table, data))


def rewrite(text: str, data: JsonValue) -> str:
    new, ending = cast(Table, data), text[len(text.rstrip("\n")) :]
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
