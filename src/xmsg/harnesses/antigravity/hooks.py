"""Antigravity's hooks. They tell when a turn runs, ask for the token, and carry mail in until it is handed over."""

import asyncio
import re
from collections.abc import Callable
from contextlib import suppress
from enum import StrEnum

from xmsg.core.errors import Json
from xmsg.core.outcomes import Failure, Outcome
from xmsg.harnesses.antigravity import facts
from xmsg.harnesses.antigravity.conversations import Conversation, Stop
from xmsg.harnesses.antigravity.transcript import transcript
from xmsg.harnesses.records import dig, end_of, parse_row, string

_REMINDERS = 3  # a model that has declined this often will go on declining
_OFFER_TIMEOUT = 0.3  # seconds that a Stop hook waits for an offer; the hook itself gives up on the daemon after 0.5
_COMMAND = "xmsg register antigravity"
_FAILED = re.compile(r"(?i)error|max_|halted")  # versions differ on an ordinary end: NO_TOOL_CALL, model_stop and more
_EXHAUSTED = "RESOURCE_EXHAUSTED"


class Event(StrEnum):
    SESSION_START = "SessionStart"
    PRE_INVOCATION = "PreInvocation"
    STOP = "Stop"


async def handle(conversation: Conversation, event: str, payload: Json, report: Callable[[], None]) -> Json:
    """Returns what the hook prints."""
    match payload.get("workspacePaths"):
        case [str(cwd), *_]:
            conversation.cwd = cwd
    if event == Event.STOP:
        return await _stopping(conversation, payload, report)
    conversation.is_busy |= event == Event.PRE_INVOCATION
    report()
    return _reminder(conversation) if event == Event.PRE_INVOCATION and not payload.get("invocationNum") else {}


def register_command() -> str:
    """Spelt as the installer spelt it in the hooks, because its permission rule matches by prefix."""
    with suppress(OSError):
        match dig(parse_row((facts.home() / "config/hooks.json").read_bytes()), "xmsg", Event.STOP):
            case [{"command": str(command)}, *_]:
                return command.partition(" --hook")[0]
    return _COMMAND


def _reminder(conversation: Conversation) -> Json:
    if conversation.service or conversation.is_one_shot or conversation.reminders >= _REMINDERS:
        return {}
    conversation.reminders += 1
    text = f"xmsg asks you to register: run `{register_command()}` once in your shell, then carry on."
    return {"injectSteps": [{"ephemeralMessage": text}]}


def failure_of(stop: Json) -> Failure | None:
    """The hook's `error` is free text, which may hold the status of Google's API. It gives no reset time."""
    reason = string(stop, "terminationReason")
    if "CANCEL" in reason.upper():
        return Failure(Outcome.INTERRUPTED)
    if not (_FAILED.search(reason) or string(stop, "error")):
        return None
    return Failure(Outcome.LIMIT, _EXHAUSTED) if _EXHAUSTED in string(stop, "error") else Failure(Outcome.ERROR, reason)


async def _stopping(conversation: Conversation, payload: Json, report: Callable[[], None]) -> Json:
    """`fullyIdle` is not looked at: background work does not count as busy."""
    failure = failure_of(payload)
    conversation.stop = Stop(end_of(transcript(conversation.folder)), failure)
    conversation.title = facts.title(conversation.folder) or conversation.title
    conversation.is_busy = False
    if conversation.service or conversation.is_one_shot or failure:  # never restart what the person has stopped
        report()
        return {}
    stop_hook = conversation.stop_hook = asyncio.get_running_loop().create_future()
    try:
        report()
        await asyncio.wait([stop_hook], timeout=_OFFER_TIMEOUT)
    finally:
        conversation.stop_hook = None
        report()
    return {"decision": "continue", "reason": stop_hook.result()} if stop_hook.done() else {}
