"""Mail that Claude Code holds for its person, which would run in whichever conversation is open when they accept it.

The daemon lists that mail in a file, each id with the conversation that it is for. So the prompt's hook can keep it out
of any other, also while no daemon runs.
"""

import json
from contextlib import suppress

from xmsg.harnesses.claude import signs
from xmsg.harnesses.claude.signs import Sign

BLOCK: dict[str, object] = {
    "decision": "block",
    "reason": "That message was for the conversation which you have left, so xmsg has kept it out of this one.",
    "hookSpecificOutput": {"hookEventName": "UserPromptSubmit", "suppressOriginalPrompt": True},
}


def add(socket: str, message_id: str, conversation: str) -> None:
    _write(socket, _read(socket) | {message_id: conversation})


def discard(socket: str, message_id: str) -> None:
    if (held := _read(socket)).pop(message_id, None):
        _write(socket, held)


def in_prompt(socket: str, payload: dict[str, object]) -> str:
    """The id of the held message that this hook's prompt is; empty if it is none."""
    prompt = str(payload.get("prompt"))
    if not prompt.startswith("<cross-session-message"):
        return ""
    return next((message_id for message_id in _read(socket) if f" · {message_id}" in prompt), "")


def astray(socket: str, payload: dict[str, object]) -> bool:
    """Whether this hook's prompt is a held message for another conversation."""
    meant_for = _read(socket).get(in_prompt(socket, payload))
    return meant_for not in (None, payload.get("session_id"))


def _read(socket: str) -> dict[str, str]:
    with suppress(OSError, ValueError, TypeError):
        return dict(json.loads(Sign.HELD.beside(socket).read_bytes()))
    return {}


def _write(socket: str, held: dict[str, str]) -> None:
    if not held:
        signs.remove(Sign.HELD.beside(socket))
        return
    with suppress(OSError):
        Sign.HELD.beside(socket).write_text(json.dumps(held))
