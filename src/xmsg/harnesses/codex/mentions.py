"""Keeps a message from calling up a skill, an app or a plugin.

In any prompt, Codex loads the skill that `$name` names, and whatever `[$name](path)` or `[@name](plugin://…)` links to.
Only those signs are escaped, so that `$HOME` and `$count` in a shell script arrive as they were written.
"""

import re
from collections.abc import Collection

from xmsg.core.escaping import escape_at
from xmsg.harnesses.codex import rpc
from xmsg.harnesses.records import dig

_MENTION = re.compile(
    r"""
    (?<=\[) \$ (?=[\w:-]+ \] \s* \()
    | (?<=\[) @ (?=[\w:.@-]+ \] \s* \( \s* plugin://)
    | \$ (?=(?P<name>[\w:-]+))
    """,
    re.ASCII | re.VERBOSE,
)


def disarm(text: str, skills: Collection[str] | None) -> str:
    """`skills` holds their names in lower case. If they are not known, any `$name` may be one."""

    def calls_up(name: str | None) -> bool:
        # Versions of Codex differ on whether a colon ends the name.
        return name is None or skills is None or name.lower() in skills or name.lower().partition(":")[0] in skills

    return escape_at(text, (found.start() for found in _MENTION.finditer(text) if calls_up(found["name"])))


async def disarm_for(server: rpc.Server, cwd: str, text: str) -> str:
    """Disarm `text` for a thread in this folder."""
    if not _MENTION.search(text):
        return text
    try:
        listing = await server.call("skills/list", cwds=[cwd], forceReload=True)
    except rpc.Rejected:
        listing = None
    match dig(listing, "data"):
        case [{"skills": list(skills)}] if all(isinstance(dig(skill, "name"), str) for skill in skills):
            return disarm(text, {skill["name"].lower() for skill in skills})
    return disarm(text, None)
