"""A rollout, Codex's record of a thread: its rows, what they say of the thread, and of one message."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from datetime import date
from enum import Enum, auto
from pathlib import Path
from typing import NamedTuple

from pydantic import BaseModel

from xmsg.bus.ports import Trace, Unreachable
from xmsg.core.errors import Json
from xmsg.core.messages import Offer, Via
from xmsg.harnesses.codex.home import Home, revision
from xmsg.harnesses.records import RecordFollower, Tail, dig, rows_from, string, text_of, time_of

CLIENT_PREFIX = "xmsg:"  # of the client id that xmsg gives its prompts; a typed prompt gets a random one
UNKNOWN_FORMAT = "its record is in a format that this version of xmsg does not know"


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


class Header(NamedTuple):
    """A rollout's first row."""

    cwd: str = ""
    is_subagent: bool = False
    session: str = ""  # the thread at the top of a subagent's line
    name: str = ""  # what its parent calls a subagent
    role: str = ""
    fault: str = ""


def read_header(file: Path) -> Header | None:
    """None while the first row is not there."""
    try:
        row, _ = next(rows_from(file, 0))
    except (StopIteration, FileNotFoundError):
        return None
    except OSError as error:
        return Header(fault=f"its record cannot be read: {error.strerror}")
    meta = dig(row, "payload")
    if dig(row, "type") != "session_meta" or not string(meta, "id"):
        return Header(fault=UNKNOWN_FORMAT)
    return Header(
        cwd=string(meta, "cwd"),
        is_subagent=isinstance(meta.get("source"), dict) and "custom" not in meta["source"],
        session=string(meta, "session_id"),
        name=string(meta, "agent_path").rpartition("/")[2] or string(meta, "agent_nickname"),
        role=string(meta, "agent_role"),
    )


@dataclass
class RolloutTail(Tail):
    reach = math.inf  # the last typed prompt may lie far back
    turn: Event | None = None  # the last of TURN_EVENTS
    turn_at: float = 0
    prompted: str = ""  # tells the last typed prompt from all others
    cwd: str = ""

    def fields_of(self, row: Json) -> Json:
        if not (known := interpret(row)):
            return {}
        if known.event in TURN_EVENTS:
            return {"turn": known.event, "turn_at": time_of(row)}
        if known.event is Event.SETTINGS:
            return {"cwd": known.text}
        return {"prompted": known.client or string(row, "timestamp")} if known.is_typed else {}

    def catch_up_all(self, files: Sequence[Path]) -> None:
        if not self.continues(files[-1]):
            self.turn = None
        self.catch_up(files[-1])
        for older in reversed(files[:-1]):  # going back to an earlier prompt is not itself a prompt
            if not self.prompted:
                (past := RolloutTail()).catch_up(older)
                self.prompted = past.prompted


class Mark(BaseModel, frozen=True):
    """All that is needed to follow or withdraw an offer after both Codex and the daemon have been restarted."""

    thread: str
    file: Path | None = None  # None if there was no rollout yet
    offset: int = 0
    day: date | None = None
    program: str = ""  # the Codex that held the thread, which may not be on the daemon's PATH


class RolloutFollower(RecordFollower):
    def __init__(self, home: Home, message_id: str, offer: Offer, on_fault: Callable[[str, str], None]) -> None:
        """`on_fault` is given the thread and the reason whenever its record makes no sense."""
        self.mark = Mark.model_validate(offer.mark)
        super().__init__(message_id, offer, self.mark.offset)
        self.opening = False  # a turn from the queue has begun, and its prompt is not recorded yet
        self.swallowed = False  # such a turn ended with no prompt, as when a hook blocks it
        self._in_unknown_row = False
        self._home, self._on_fault, self._file = home, on_fault, self.mark.file
        self._client = CLIENT_PREFIX + message_id

    async def read(self) -> Trace:
        while not (await super().read()).ended and (later := self._next_file()):
            await super().read()  # the old file may have grown just before the new one began
            self.turn_ended()
            self._file, self._offset = later, 0
        if self._in_unknown_row and not self.trace.seen:
            self._on_fault(self.mark.thread, UNKNOWN_FORMAT)
            raise Unreachable(UNKNOWN_FORMAT)
        return self.trace

    def locate(self) -> Path | None:
        if self._file and not self._file.exists():
            archived = self._home.archived_rollouts(self.mark.thread)
            return next((file for file in archived if file.name == self._file.name), None)
        return self._file

    def _next_file(self) -> Path | None:
        files = self._home.rollouts(self.mark.thread, self.mark.day)
        return next((file for file in files if not self._file or revision(file) > revision(self._file)), None)

    def see(self, row: Json) -> None:
        known = interpret(row)
        if known and known.event is Event.PROMPT and known.client == self._client:
            self.arrived(known.text)
        elif self.offer.via is Via.TURN and not self.trace.seen and repr(self._client) in repr(row):
            self._in_unknown_row = True
        if not known:
            return
        if known.event is Event.TOOL_RESULT:
            self.tool_returned(known.text)
        elif known.event is Event.PROMPT:
            self.opening = False
            if known.is_typed:
                self.typed()
        elif known.event in TURN_EVENTS:
            completed = known.event is Event.TURN_COMPLETED
            self.swallowed |= self.opening and completed
            self.opening = known.event is Event.TURN_STARTED and known.text == "queue"
            self.said(known.text if completed else None)
            self.turn_ended()
