"""YAML whose top level is a list. Whole items are cut out or appended, and the others keep their text."""

import json as stdlib_json
import re
import textwrap
from contextlib import suppress
from dataclasses import dataclass
from typing import cast

import yaml
from pydantic import JsonValue

from xmsg.install.formats import json


class _Loader(yaml.SafeLoader):
    """Reads the harness's own tags, such as `!!js`, as opaque values."""


@dataclass
class _Tagged:
    """Cannot be written back, so an item that holds one must keep its text."""

    tag: str


_Loader.add_constructor(None, lambda _, node: _Tagged(node.tag))


def parse(text: str) -> JsonValue:
    with suppress(ValueError):
        return json.parse(text)  # JSON may be indented with tabs, which YAML's grammar forbids
    try:
        return cast(JsonValue, yaml.load(text, _Loader))
    except yaml.YAMLError as error:
        raise ValueError(" ".join(str(error).replace('in "<unicode string>", ', "at ").split())) from None


def dump(data: JsonValue) -> str:
    return json.dump(data)  # JSON is YAML, and any tool can read it


def rewrite(text: str, data: JsonValue) -> str:
    with suppress(ValueError):
        return json.rewrite(text, data)
    old, new = cast(list[JsonValue], parse(text) or []), cast(list[JsonValue], data)
    for index in reversed(range(len(old))):
        if old[index] not in new:
            text = _cut(text, index)
    for item in new:
        if item not in old:
            text = _append(text, item)
    return text


def _cut(text: str, index: int) -> str:
    root = cast(yaml.SequenceNode, yaml.compose(text, _Loader))
    start, end = root.value[index].start_mark.index, _end(root.value[index])
    if not root.flow_style:
        dash = [found.start() for found in re.finditer(r"(?m)^ *-(?=\s)", text[: start + 1])][-1]
        return text[:dash] + text[end:].partition("\n")[2]
    if index:
        return text[: _end(root.value[index - 1])] + text[end:]
    return text[:start] + re.sub(r"\A\s*,\s*", "", text[end:])


def _append(text: str, item: JsonValue) -> str:
    root = yaml.compose(text, _Loader)
    flow = stdlib_json.dumps(item, ensure_ascii=False)
    block = yaml.safe_dump([item], sort_keys=False, allow_unicode=True, width=1000)
    if not isinstance(root, yaml.SequenceNode):
        return _whole_lines(text) + block
    if root.flow_style:
        at, comma = (_end(root.value[-1]), ", ") if root.value else (root.end_mark.index - 1, "")
        return text[:at] + comma + flow + text[at:]
    at = root.end_mark.index
    return _whole_lines(text[:at]) + textwrap.indent(block, " " * root.start_mark.column) + text[at:]


def _end(node: yaml.Node) -> int:
    """Where the node's own text ends. A block's end mark lies beyond the comments that follow it."""
    if isinstance(node, yaml.CollectionNode) and not node.flow_style:
        last = node.value[-1]
        return _end(last[1] if isinstance(node, yaml.MappingNode) else last)
    return int(node.end_mark.index)


def _whole_lines(text: str) -> str:
    return text if text.endswith("\n") else text + "\n"
