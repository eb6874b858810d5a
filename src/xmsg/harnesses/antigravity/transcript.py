"""A conversation's transcript: one row for each step, `{step_index, source, type, content?, tool_calls?}`.

No row marks the end of a turn. One that runs its course ends with a response that calls no tool, though the output
limit or a hook may make it go on after that. Of one that is cut short, only the Stop hook tells.
"""

import re
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from xmsg.core.envelope import OPENER
from xmsg.core.errors import Json
from xmsg.harnesses.records import Tail, rows_backwards, rows_from, text_of

_SENDER = re.compile(r"\[Message\] timestamp=\S+ sender=(\S+)")


def transcript(folder: Path) -> Path:
    """Not `transcript.jsonl`, which shortens long text."""
    return folder / ".system_generated/logs/transcript_full.jsonl"


def first_row(folder: Path) -> Json:
    with suppress(OSError):
        row, _ = next(rows_from(transcript(folder), 0), (None, 0))
        return row or {}
    return {}


def first_sender(folder: Path) -> str:
    """Whose message began the conversation. For a subagent, that is its parent."""
    return sender(first_row(folder))


def first_prompt(folder: Path) -> str:
    return text_of(first_row(folder).get("content")).removeprefix("<USER_REQUEST>").partition("</USER_REQUEST>")[0]


def sender(row: Json) -> str:
    """Empty unless the row is a message."""
    found = _SENDER.search(text_of(row.get("content"))) if row.get("type") == "SYSTEM_MESSAGE" else None
    return found[1] if found else ""


def tool_calls(row: Json) -> list[Any]:
    return calls if isinstance(calls := row.get("tool_calls"), list) else []


def has_finished(folder: Path) -> bool:
    return is_answer(next(rows_backwards(transcript(folder)), {}))


def is_answer(row: Json) -> bool:
    return row.get("type") == "PLANNER_RESPONSE" and not row.get("tool_calls")


def is_typed(row: Json) -> bool:
    """The prompt with which xmsg starts a session is recorded as the person's, and told apart by its opening."""
    is_prompt = row.get("source") == "USER_EXPLICIT" and row.get("type") == "USER_INPUT"
    return is_prompt and not text_of(row.get("content")).startswith(f"<USER_REQUEST>\n{OPENER}")


@dataclass
class TranscriptTail(Tail):
    prompted: str = ""
    is_legible: bool = False

    def fields_of(self, row: Json) -> Json:
        typed = {"prompted": f"{row.get('step_index')} {row.get('created_at')}"} if is_typed(row) else {}
        return {"is_legible": isinstance(row.get("source"), str) and isinstance(row.get("type"), str), **typed}
