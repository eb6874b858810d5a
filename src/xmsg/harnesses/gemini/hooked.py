"""What Gemini CLI's hooks and screen say, and how to type into it."""

import re
from pathlib import Path

from xmsg.core.access import Access
from xmsg.core.envelope import OPENER
from xmsg.core.errors import Json
from xmsg.core.harness import LONG_WAIT, Harness
from xmsg.core.messages import Offer
from xmsg.harnesses.gemini import record
from xmsg.harnesses.records import string, time_of
from xmsg.harnesses.terminal import prompts
from xmsg.harnesses.terminal.hooks import Agent, News
from xmsg.harnesses.terminal.sight import Sight
from xmsg.harnesses.terminal.typist import Order

GEMINI = Harness(
    name="gemini",
    label="Gemini CLI",
    frames=("<hook_context", "<session_context", "<system_note", "<untrusted_context", "--- Content from referenced"),
    longest_wait=LONG_WAIT,
    result_chars=30_000,  # it cuts a tool's result at 40,000
    altered_by_hook="<>",  # into entities
)

_MAIL_COMMAND = "xmsg-mail"  # install.toml adds it
_WITHOUT_COMMAND = (
    f"it does not offer /{_MAIL_COMMAND}, and would read a file for each `@`: run `xmsg install gemini`, remove any "
    "other command of that name, and enter `/commands reload`"
)
_HINTS = ("Type your m", "Press 'Esc' for NORMAL")  # how what an empty prompt shows begins, also with vim's keys
_PLAN_MODE = re.compile(r"plan \S+ to manual")


class Gemini(Agent):
    harness = GEMINI
    note_room = 100_000

    def read_hook(self, payload: Json) -> News:
        news = News(string(payload, "session_id"), string(payload, "transcript_path"))
        match payload.get("hook_event_name"):
            case "SessionStart":  # after a resume its prompt shows early, and one typed then goes without the history
                return news._replace(busy=payload.get("source") == "resume")
            case "BeforeAgent":
                is_mail = string(payload, "prompt").startswith(OPENER)
                is_typed = not (is_mail or record.is_sent_on_by_hook(Path(news.record), time_of(payload)))
                return news._replace(busy=True, prompted=string(payload, "timestamp") if is_typed else "")
            case "Notification" if payload.get("notification_type") == "ToolPermission":
                return news._replace(busy=True, asks_approval=True)
        return news._replace(busy=payload.get("hook_event_name") != "AfterAgent")

    def journal(self, record: Path, pid: int) -> Path | None:
        """A record is in tmp/PROJECT/chats, and hook.sh looks in tmp."""
        return record.parent.parent.parent / f".xmsg-{pid}" if record.is_absolute() else None

    def with_notes(self, frames: str) -> Json:
        return {"hookSpecificOutput": {"hookEventName": "BeforeAgent", "additionalContext": frames}} if frames else {}

    def obstacle(self, sight: Sight) -> str:
        if sight.before in (">", "*") and sight.after.startswith(_HINTS):
            return ""
        if sight.before.startswith("!"):
            return "it is in shell mode"
        return prompts.DRAFT if sight.before.startswith(("> ", "* ")) else prompts.ELSEWHERE

    def access(self, sight: Sight) -> Access | None:
        """Its prompt is `*` in YOLO mode, and a row above names any other."""
        if sight.before.startswith("*"):
            return Access.FULL
        if not sight.before.startswith(">"):
            return None
        return Access.READ_ONLY if any(map(_PLAN_MODE.match, sight.above)) else Access.GUARDED

    def order(self, text: str, *, is_quiet: bool) -> Order:
        """Anywhere in a prompt, `@name` reads a file or calls up an agent, but not in what follows a custom command."""
        return Order(
            f" note\n{text}" if is_quiet else f"\n{text}",  # at that word, hook.sh keeps a turn from beginning
            command=f"/{_MAIL_COMMAND}",
            sign=f"{_MAIL_COMMAND} Used by xmsg",
            without_command=_WITHOUT_COMMAND,
        )

    def mark(self, file: Path) -> Json:
        return record.mark(file)

    def follow(self, message_id: str, offer: Offer) -> record.Reader:
        return record.Reader(message_id, offer)


AGENT = Gemini()
