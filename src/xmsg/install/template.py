"""Placeholders in a description: filling them in, and knowing a filled-in copy whichever xmsg it names.

@xmsg@, @xmsg-quoted@     the command's path, bare or quoted for a shell
@package@                 `xmsg` in the harness's folder, to which `source` pieces copy the files that are named;
                          in the Nix modules, the source in the store
@mcp-args@, @reply-only@  the server's arguments; true or false
"""

import re
import shlex
from collections.abc import Iterator
from pathlib import Path

from pydantic import JsonValue

# These stand for a path inside a string. Every such path ends in "xmsg".
_PATH = re.compile(r"@(xmsg|xmsg-quoted|package)@")
_QUOTED = r"""('(?:[^']|'"'"'|'\\'')*xmsg'|[^\s']*xmsg)"""
_BARE = r"(.*xmsg)"
# These stand for a whole value.
_VALUES = ("@mcp-args@", "@reply-only@")


def fill(template: JsonValue, command: Path, package: Path, reply_only: bool) -> JsonValue:
    paths = {"xmsg": str(command), "xmsg-quoted": shlex.quote(str(command)), "package": str(package)}
    match template:
        case "@mcp-args@":
            return ["mcp", "--reply-only"] if reply_only else ["mcp"]
        case "@reply-only@":
            return reply_only
        case str():
            return _PATH.sub(lambda found: paths[found[1]], template)
        case list():
            return [fill(item, command, package, reply_only) for item in template]
        case dict():
            return {key: fill(value, command, package, reply_only) for key, value in template.items()}
    return template


def fits(value: JsonValue, template: JsonValue) -> bool:
    """Whether value holds all of the template, filled in any way."""
    match template:
        case dict():
            return isinstance(value, dict) and all(key in value and fits(value[key], template[key]) for key in template)
        case list():
            return isinstance(value, list) and all(any(fits(item, wanted) for item in value) for wanted in template)
        case str():
            return template in _VALUES or _match(value, template) is not None
    return value == template


def is_copy(value: JsonValue, template: JsonValue) -> bool:
    """Whether value came from the template, although someone may since have tuned the parts that name no path."""
    if isinstance(template, dict) and (marks := {key: part for key, part in template.items() if _names_path(part)}):
        return fits(value, marks)
    return fits(value, template)


def named_paths(value: JsonValue, template: JsonValue) -> Iterator[Path]:
    """The paths that were filled in, with whatever follows them: each must exist for the piece to work."""
    match value, template:
        case dict(), dict():
            for key in template.keys() & value.keys():
                yield from named_paths(value[key], template[key])
        case list(), list():
            for item in value:
                for wanted in template:
                    if fits(item, wanted):
                        yield from named_paths(item, wanted)
        case str(), str() if _PATH.search(template) and (found := _match(value, template)):
            yield Path(shlex.split(found[1])[0] if "@xmsg-quoted@" in template else value)


def _names_path(template: JsonValue) -> bool:
    return isinstance(template, str) and bool(_PATH.search(template))


def _match(value: JsonValue, template: str) -> re.Match[str] | None:
    pattern = _PATH.sub(lambda found: _QUOTED if "quoted" in found[1] else _BARE, _escape(template))
    return re.fullmatch(pattern, value) if isinstance(value, str) else None


def _escape(template: str) -> str:
    return re.escape(template).replace(r"\-", "-")  # a bare hyphen is literal, and placeholders have one
