"""What Gemini CLI's hooks say, and what it would act on in a prompt."""

import re
from pathlib import Path

from xmsg.core.envelope import OPENER
from xmsg.core.errors import Json
from xmsg.core.escaping import escape_at
from xmsg.core.harness import LONG_WAIT, Harness
from xmsg.harnesses.records import string
from xmsg.harnesses.terminal.hooks import Agent, News

GEMINI = Harness(
    name="gemini",
    label="Gemini CLI",
    keeps_record=False,
    frames=("<hook_context", "<session_context", "<system_note", "<untrusted_context", "--- Content from referenced"),
    longest_wait=LONG_WAIT,
    result_chars=30_000,  # it cuts a tool's result at 40,000
)

_SENDERS_SIGN = re.compile(rf"^{re.escape(OPENER)} · from [^\n]*(@)[\w.-]+ · m-[0-9a-f]{{12}}\b", re.MULTILINE)


def read_hook(payload: Json) -> News:
    news = News(string(payload, "session_id"))
    match payload.get("hook_event_name"):
        case "SessionStart":  # after a resume its prompt shows early, and one typed then is sent without the history
            return news._replace(busy=payload.get("source") == "resume")
        case "BeforeAgent":
            return news._replace(busy=True, is_typed=not string(payload, "prompt").startswith(OPENER))
        case "Notification" if payload.get("notification_type") == "ToolPermission":
            return news._replace(busy=True, approval_record=Path(string(payload, "transcript_path")))
    return news._replace(busy=payload.get("hook_event_name") != "AfterAgent")


def disarm(text: str) -> str:
    """Anywhere in a prompt, `@name` reads a file or calls up an agent. Only a sender's address keeps its sign."""
    kept = {found.start(1) for found in _SENDERS_SIGN.finditer(text)}
    return escape_at(text, (found.start() for found in re.finditer(r"@(?=\S)", text) if found.start() not in kept))


AGENT = Agent(GEMINI, read_hook, disarm)
