"""Keeps a message from calling up a skill, an app or a plugin, and changes none of its characters.

Codex looks for `$name` and `[@name](plugin://…)` in each text item of a prompt by itself, and passes the items on as
the parts of one message. So a mention that is cut after its sign is only text. A plain `$name` calls up only a
skill: an app or a plugin needs the link.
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
_LINKED_SKILL = re.compile(r"\[\$[\w:-]+\]\s*\(\s*(?:skill://)?(/[^)\n]{0,4096}(?i:skill\.md))", re.ASCII)


def paths_in(text: str) -> set[str]:
    """The files of the skills that this text would call up by a link."""
    return set(_LINKED_SKILL.findall(text))


def names_in(text: str) -> set[str]:
    """The names of the skills that this text would call up, if there are such."""
    return {found["name"] for found in _MENTION.finditer(text) if found["name"]}


def split(text: str, skills: Collection[str] | None) -> list[str]:
    """`skills` holds the skills' names. If they are not known, any `$name` may be one."""

    def calls_up(name: str | None) -> bool:
        return name is None or skills is None or name in skills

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
            return split(text, {skill["name"] for skill in skills if skill.get("enabled", True)})
    return split(text, None)
