"""Mail that must be checked once more as it becomes a prompt, because the session may no longer be what it was for.

Mail that Claude Code holds would run in whichever conversation is open when the person accepts it. And a session that
accepts every message would run it in bypass mode after a Shift-Tab that xmsg has not seen. The daemon lists such mail
in a file, so that the prompt's hook can keep it out, also while no daemon runs.
"""

import json
from collections.abc import Callable
from contextlib import suppress
from typing import NamedTuple

from xmsg.harnesses.claude import signs
from xmsg.harnesses.claude.signs import Sign


class Terms(NamedTuple):
    conversation: str
    allows_bypass: bool


def add(socket: str, message_id: str, terms: Terms) -> None:
    _write(socket, _read(socket) | {message_id: terms})


def keep(socket: str, is_wanted: Callable[[str], bool]) -> None:
    if listed := _read(socket):
        _write(socket, {message_id: terms for message_id, terms in listed.items() if is_wanted(message_id)})


def discard(socket: str, message_id: str) -> None:
    keep(socket, lambda other: other != message_id)


def in_prompt(socket: str, payload: dict[str, object]) -> str:
    """The id of the listed message that this hook's prompt is; empty if it is none."""
    prompt = str(payload.get("prompt"))
    if not prompt.startswith("<cross-session-message"):
        return ""
    return next((message_id for message_id in _read(socket) if f" · {message_id}" in prompt), "")


def objection(socket: str, payload: dict[str, object]) -> str:
    """Why this hook's prompt must not run; empty if it may."""
    terms = _read(socket).get(in_prompt(socket, payload))
    if terms and terms.conversation != payload.get("session_id"):
        return "it was meant for another conversation"
    if terms and not terms.allows_bypass and payload.get("permission_mode") == "bypassPermissions":
        return "the session has entered bypass mode"
    return ""


def blocking(reason: str) -> dict[str, object]:
    """The hook's output."""
    return {
        "decision": "block",
        "reason": f"xmsg has taken a message back, since {reason}.",
        "hookSpecificOutput": {"hookEventName": "UserPromptSubmit", "suppressOriginalPrompt": True},
    }


def _read(socket: str) -> dict[str, Terms]:
    with suppress(OSError, ValueError, TypeError):
        listed = dict(json.loads(Sign.TO_VET.beside(socket).read_bytes()))
        return {message_id: Terms(*terms) for message_id, terms in listed.items()}
    return {}


def _write(socket: str, listed: dict[str, Terms]) -> None:
    if not listed:
        signs.remove(Sign.TO_VET.beside(socket))
        return
    with suppress(OSError):
        Sign.TO_VET.beside(socket).write_text(json.dumps(listed))
