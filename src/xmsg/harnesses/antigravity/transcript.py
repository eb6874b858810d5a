"""A conversation's transcript: one row for each step, `{step_index, source, type, content?, tool_calls?}`.

No row marks the end of a turn. One that runs its course ends with a response that calls no tool; of one that is cut
short, only the Stop hook tells.
"""

import re
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from xmsg.core.envelope import OPENER
from xmsg.core.errors import Json
from xmsg.core.messages import Offer
from xmsg.harnesses.records import RecordFollower, Tail, rows_backwards, rows_from, text_of

_SENDER = re.compile(r"\[Message\] timestamp=\S+ sender=(\S+)")
_FRAME = re.compile(rf"{re.escape(OPENER)} · from [^\n]* · (m-[0-9a-f]{{12}})\b")
_SAVED = "The output was large and was saved to"


def transcript(folder: Path) -> Path:
    """Not `transcript.jsonl`, which shortens long text."""
    return folder / ".system_generated/logs/transcript_full.jsonl"


def first_sender(folder: Path) -> str:
    """Whose message began the conversation. For a subagent, that is its parent."""
    with suppress(OSError):
        row, _ = next(rows_from(transcript(folder), 0), (None, 0))
        if row and row.get("type") == "SYSTEM_MESSAGE" and (sender := _SENDER.search(text_of(row.get("content")))):
            return sender[1]
    return ""


def has_finished(folder: Path) -> bool:
    return _is_answer(next(rows_backwards(transcript(folder)), {}))


def _is_answer(row: Json) -> bool:
    return row.get("type") == "PLANNER_RESPONSE" and not row.get("tool_calls")


def _is_typed(row: Json) -> bool:
    """The prompt with which xmsg starts a session is recorded as the person's, and told apart by its opening."""
    is_prompt = row.get("source") == "USER_EXPLICIT" and row.get("type") == "USER_INPUT"
    return is_prompt and not text_of(row.get("content")).startswith(f"<USER_REQUEST>\n{OPENER}")


@dataclass
class TranscriptTail(Tail):
    prompted: str = ""
    is_legible: bool = False

    def fields_of(self, row: Json) -> Json:
        typed = {"prompted": f"{row.get('step_index')} {row.get('created_at')}"} if _is_typed(row) else {}
        return {"is_legible": isinstance(row.get("source"), str) and isinstance(row.get("type"), str), **typed}


class TranscriptFollower(RecordFollower):
    def __init__(self, message_id: str, offer: Offer, folder: Path, offset: int, *, is_in_turn: bool = False) -> None:
        super().__init__(message_id, offer, offset)
        self._folder, self._would_join = folder, is_in_turn
        self.seen_at = 0  # the offset after its row

    def locate(self) -> Path:
        return transcript(self._folder)

    def see(self, row: Json) -> None:
        content = text_of(row.get("content"))
        if _is_typed(row):
            self.typed()
        elif _is_answer(row):
            self._would_join = False
            self.said(content)
            self.turn_ended()
        elif row.get("type") == "MCP_TOOL":
            self.tool_returned(self._saved_output(row) if _SAVED in content[:200] else content)
        elif row.get("source") == "SYSTEM" and (frame := _FRAME.search(content)) and frame[1] == self.message_id:
            self.arrived(content, joined=self._would_join)
            self.seen_at = self.seen_at or self._offset

    def _saved_output(self, row: Json) -> str:
        """The model was told where this is, so mail in it must not come a second time."""
        step = row.get("step_index")
        with suppress(OSError):
            if isinstance(step, int):
                return (self._folder / f".system_generated/steps/{step}/output.txt").read_text(errors="replace")
        return ""
