"""Keeps a message from calling up a skill, an app or a plugin, and changes none of its characters.

Codex looks for `$name` and `[@name](plugin://…)` in each text item of a prompt by itself, and passes the items on as
the parts of one message. So a mention that is cut after its sign is only text.
"""

import re
from collections.abc import Collection
from itertools import pairwise

from xmsg.harnesses.codex import rpc
from xmsg.harnesses.records import dig

_MENTION = re.compile(
    r"""
    (?<=\[) [$@] (?=[\w:.@-]+ \] \s* \( \s* (?: (?:app|mcp|plugin|skill):// | [^)\n]{0,4096} (?i:skill\.md) ))
    | \$ (?=(?P<name>[\w:-]+))
    """,
    re.ASCII | re.VERBOSE,
)


def names_in(text: str) -> set[str]:
    """The names of the skills that this text would call up, if there are such."""
    names = {found["name"] for found in _MENTION.finditer(text) if found["name"]}
    return names | {name.partition(":")[0] for name in names} - {""}


def split(text: str, skills: Collection[str] | None) -> list[str]:
    """`skills` holds the skills' names in lower case. If they are not known, any `$name` may be one."""

    def calls_up(name: str | None) -> bool:
        # Versions of Codex differ on whether a colon ends the name.
        return name is None or skills is None or name.lower() in skills or name.lower().partition(":")[0] in skills

    cuts = [found.end() for found in _MENTION.finditer(text) if calls_up(found["name"])]
    return [text[start:end] for start, end in pairwise([0, *cuts, len(text)])]


async def split_for(server: rpc.Server, cwd: str, text: str) -> list[str]:
    """The items in which to send `text` to a thread in this folder."""
    if not _MENTION.search(text):
        return [text]
    try:
        listing = await server.call("skills/list", cwds=[cwd], forceReload=True)
    except rpc.Rejected:
        listing = None
    match dig(listing, "data"):
        case [{"skills": list(skills)}] if all(isinstance(dig(skill, "name"), str) for skill in skills):
            return split(text, {skill["name"].lower() for skill in skills})
    return split(text, None)
