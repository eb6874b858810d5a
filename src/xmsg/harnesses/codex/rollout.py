"""The rows of a rollout, Codex's record of a thread, and what its last rows say of the thread now."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from datetime import datetime
from enum import Enum, auto
from pathlib import Path
from typing import Any, NamedTuple

from xmsg.core.errors import Json
from xmsg.harnesses.records import dig, end_of, rows_backwards, rows_from, text_of

CLIENT_PREFIX = "xmsg:"  # of the client id that xmsg gives its prompts; a typed prompt gets a random one
UNKNOWN_FORMAT = "its record is in a format that this version of xmsg does not know"
_OVERLAP = 64 * 1024  # bytes read again, for a row that was half written at the last look


class Event(Enum):
    TURN_STARTED = auto()
    TURN_COMPLETED = auto()  # also a failed one
    TURN_INTERRUPTED = auto()
    TURN_ABORTED = auto()  # for any other reason
    PROMPT = auto()
    TOOL_RESULT = auto()
    SETTINGS = auto()


TURN_EVENTS = (Event.TURN_STARTED, Event.TURN_COMPLETED, Event.TURN_INTERRUPTED, Event.TURN_ABORTED)


class Row(NamedTuple):
    event: Event
    text: str = ""  # a prompt, a result or an answer; the trigger of a turn; the folder in settings
    client: str = ""  # a prompt's client id

    @property
    def is_typed(self) -> bool:
        return self.event is Event.PROMPT and not self.client.startswith(CLIENT_PREFIX)


def interpret(row: Json) -> Row | None:
    """None for a row that is of no interest, or of no known shape."""
    match row.get("type"), row.get("payload"):
        case "event_msg", {"type": "task_started"} as turn:
            return Row(Event.TURN_STARTED, string(turn, "turn_attribution", "turn_trigger"))
        case "event_msg", {"type": "task_complete"} as turn:
            return Row(Event.TURN_COMPLETED, "" if dig(turn, "error") else string(turn, "last_agent_message"))
        case "event_msg", {"type": "turn_aborted"} as turn:
            return Row(Event.TURN_INTERRUPTED if dig(turn, "reason") == "interrupted" else Event.TURN_ABORTED)
        case "event_msg", {"type": "item_completed", "item": {"type": "UserMessage"} as item}:
            return Row(Event.PROMPT, text_of(item.get("content")), string(item, "client_id"))
        case "event_msg", {"type": "user_message"} as item:  # a thread begun by an older Codex keeps the older rows
            return Row(Event.PROMPT, string(item, "message"), string(item, "client_id"))
        case "event_msg", {"type": "item_completed", "item": {"type": "McpToolCall"} as item}:
            return Row(Event.TOOL_RESULT, text_of(dig(item, "result", "content")))
        case "response_item", {"type": "function_call_output" | "custom_tool_call_output"} as item:
            return Row(Event.TOOL_RESULT, text_of(dig(item, "output")))
        case "event_msg", {"type": "thread_settings_applied", "thread_settings": {"cwd": str(cwd)}}:
            return Row(Event.SETTINGS, cwd)
    return None


def string(value: Any, *keys: str) -> str:
    return found if isinstance(found := dig(value, *keys), str) else ""


class Origin(NamedTuple):
    """A rollout's first row."""

    cwd: str = ""
    is_subagent: bool = False
    session: str = ""  # the thread at the top of a subagent's line
    name: str = ""  # what its parent calls a subagent
    role: str = ""
    fault: str = ""


def read_origin(file: Path) -> Origin | None:
    """None while the first row is not there."""
    try:
        row, _ = next(rows_from(file, 0))
    except (StopIteration, FileNotFoundError):
        return None
    except OSError as error:
        return Origin(fault=f"its record cannot be read: {error.strerror}")
    meta = dig(row, "payload")
    if dig(row, "type") != "session_meta" or not string(meta, "id"):
        return Origin(fault=UNKNOWN_FORMAT)
    return Origin(
        cwd=string(meta, "cwd"),
        is_subagent=isinstance(meta.get("source"), dict) and "custom" not in meta["source"],
        session=string(meta, "session_id"),
        name=string(meta, "agent_path").rpartition("/")[2] or string(meta, "agent_nickname"),
        role=string(meta, "agent_role"),
    )


@dataclass(slots=True)
class Tail:
    """Reads backwards, and only what is new, so that a look costs the same however long the thread is."""

    turn: Event | None = None  # the last of TURN_EVENTS
    turn_at: float = 0
    prompted: str = ""  # tells the last typed prompt from all others
    cwd: str = ""
    _file: Path | None = None
    _size: int = 0

    def is_behind(self, files: Sequence[Path]) -> bool:
        return bool(files) and (files[-1], end_of(files[-1])) != (self._file, self._size)

    def catch_up(self, files: Sequence[Path]) -> None:
        *earlier, file = files
        size = end_of(file)
        if file != self._file or size < self._size:
            self._file, self._size, self.turn = file, 0, None
        self._read(file, size - self._size + _OVERLAP)
        self._size = size
        for older in reversed(earlier):  # going back to an earlier prompt is not itself a prompt
            if not self.prompted:
                past = Tail()
                past._read(older, end_of(older))
                self.prompted = past.prompted

    def _read(self, file: Path, most_bytes: int) -> None:
        turn, prompted, cwd = None, "", ""
        for raw in rows_backwards(file, most_bytes):
            if not (row := interpret(raw)):
                continue
            if row.event in TURN_EVENTS and not turn:
                turn = self.turn = row.event
                self.turn_at = _time_of(raw)
            elif row.event is Event.SETTINGS and not cwd:
                cwd = self.cwd = row.text
            elif row.is_typed and not prompted:
                prompted = self.prompted = row.client or string(raw, "timestamp")
            if turn and prompted and cwd:
                return


def _time_of(row: Json) -> float:
    with suppress(ValueError, OverflowError):
        return datetime.fromisoformat(string(row, "timestamp")).timestamp()
    return 0
