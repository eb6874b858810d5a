"""A rollout, Codex's record of a thread: its rows, and what they say of the thread."""

import math
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from enum import Enum, auto
from http import HTTPStatus
from pathlib import Path
from typing import Any, NamedTuple

from xmsg.core.access import Access
from xmsg.core.errors import Json
from xmsg.core.outcomes import Failure, Outcome
from xmsg.harnesses.codex.settings import access_in_row
from xmsg.harnesses.codex.windows import TERMINALS_TOOLS
from xmsg.harnesses.records import Tail, dig, rows_from, string, text_of, time_of

CLIENT_PREFIX = "xmsg:"  # of the client id that xmsg gives its prompts; a typed prompt gets a random one
UNKNOWN_FORMAT = "its record is in a format that this version of xmsg does not know"
_LIMIT_CODES = ("usage_limit_exceeded", "rate_limit_exceeded")
_OUTPUT_LIMIT = "max_output_tokens"


class Event(Enum):
    TURN_STARTED = auto()
    TURN_COMPLETED = auto()  # also a failed one
    TURN_INTERRUPTED = auto()
    TURN_ABORTED = auto()  # for any other reason
    PROMPT = auto()
    TOOL_RESULT = auto()
    SETTINGS = auto()  # for its next turns
    CONTEXT = auto()  # the settings of the turn that runs
    LIMITS = auto()


TURN_EVENTS = (Event.TURN_STARTED, Event.TURN_COMPLETED, Event.TURN_INTERRUPTED, Event.TURN_ABORTED)


class Row(NamedTuple):
    event: Event
    text: str = ""  # a prompt, a result or an answer; the trigger of a turn; the folder in settings
    client: str = ""  # a prompt's client id
    turn: str = ""  # the id of a turn that starts
    failure: Failure | None = None  # what cut a turn short
    resets_at: float | None = None  # when the limits that are used up end
    is_cut: bool = False  # the turn failed because its answer met the output limit
    access: Access | None = None

    @property
    def is_typed(self) -> bool:
        return self.event is Event.PROMPT and not self.client.startswith(CLIENT_PREFIX)


def interpret(row: Json) -> Row | None:
    """None for a row that is of no interest, or of no known shape."""
    match row.get("type"), row.get("payload"):
        case "event_msg", {"type": "task_started"} as turn:
            return Row(
                Event.TURN_STARTED, string(turn, "turn_attribution", "turn_trigger"), turn=string(turn, "turn_id")
            )
        case "event_msg", {"type": "task_complete"} as turn:
            failure, is_cut = _failure(dig(turn, "error")), _OUTPUT_LIMIT in string(turn, "error", "message")
            return Row(Event.TURN_COMPLETED, string(turn, "last_agent_message"), failure=failure, is_cut=is_cut)
        case "event_msg", {"type": "turn_aborted"} as turn:
            event = Event.TURN_INTERRUPTED if dig(turn, "reason") == "interrupted" else Event.TURN_ABORTED
            return Row(event, failure=Failure(Outcome.INTERRUPTED))
        case "event_msg", {"type": "token_count", "rate_limits": dict(limits)}:
            return Row(Event.LIMITS, resets_at=_reset_time(limits))
        case "event_msg", {"type": "item_completed", "item": {"type": "UserMessage"} as item}:
            return Row(Event.PROMPT, _joined(item.get("content")), string(item, "client_id"))
        case "event_msg", {"type": "user_message"} as item:  # a thread begun by an older Codex keeps the older rows
            return Row(Event.PROMPT, string(item, "message"), string(item, "client_id"))
        case "event_msg", {"type": "item_completed", "item": {"type": "McpToolCall"} as item}:
            return Row(Event.TOOL_RESULT, text_of(dig(item, "result", "content")))
        case "response_item", {"type": "function_call_output" | "custom_tool_call_output"} as item:
            return Row(Event.TOOL_RESULT, text_of(dig(item, "output")))
        case "event_msg", {"type": "thread_settings_applied", "thread_settings": {"cwd": str(cwd)} as settings}:
            return Row(Event.SETTINGS, cwd, access=access_in_row(settings))
        case "turn_context", dict(context):
            return Row(Event.CONTEXT, access=access_in_row(context))
    return None


def _joined(items: Any) -> str:
    """A prompt's text, which mentions.py may have cut into several items."""
    return "".join(string(item, "text") for item in items) if isinstance(items, list) else ""


def _opens_thread(row: Json) -> bool:
    """Whether the model has had the terminal open another thread, which it does not show."""
    item = dig(row, "payload", "item")
    return dig(item, "server") == TERMINALS_TOOLS and string(item, "tool").startswith(("create_", "fork_", "send_"))


def _failure(error: Any) -> Failure | None:
    """An error's code is a word, or `{word: {"http_status_code": …}}`. Its message may quote the conversation."""
    if not error:
        return None
    info = dig(error, "codex_error_info")
    code = next(iter(info), "") if isinstance(info, dict) else string(info)
    status = dig(info, code, "http_status_code")
    outcome = Outcome.LIMIT if code in _LIMIT_CODES or status == HTTPStatus.TOO_MANY_REQUESTS else Outcome.ERROR
    return Failure(outcome, f"{code}, HTTP {status}" if isinstance(status, int) else code)


def _reset_time(limits: Json) -> float | None:
    times = []
    for window in limits.values():
        match window:
            case {"used_percent": int(used) | float(used), "resets_at": int(resets_at)} if used >= 100:
                times.append(resets_at)
    return max(times, default=None)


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


def first_prompt(file: Path) -> str:
    with suppress(OSError):
        for row, _ in rows_from(file, 0):
            if row and (known := interpret(row)) and known.event is Event.PROMPT:
                return known.text
    return ""


@dataclass
class RolloutTail(Tail):
    reach = math.inf  # the last typed prompt may lie far back
    turn: Event | None = None  # the last of TURN_EVENTS
    turn_at: float = 0
    prompted: str = ""  # tells the last typed prompt from all others
    cwd: str = ""
    turn_id: str = ""  # while one is open
    shown_at: float = 0  # when it was last known to be on screen
    access: Access | None = None
    last_turns_access: Access | None = None  # all that an older Codex records
    subagents_version: str = ""  # of the tools with which its model runs subagents

    def fields_of(self, row: Json) -> Json:
        if _opens_thread(row):
            return {"shown_at": time_of(row)}
        if not (known := interpret(row)):
            return {}
        if known.event in TURN_EVENTS:
            return {"turn": known.event, "turn_at": time_of(row), "turn_id": known.turn}
        if known.event is Event.SETTINGS:
            return {"cwd": known.text, "access": known.access}
        if known.event is Event.CONTEXT:
            return {
                "last_turns_access": known.access,
                "subagents_version": string(row, "payload", "multi_agent_version"),
            }
        if known.is_typed:
            return {"prompted": known.client or string(row, "timestamp"), "shown_at": time_of(row)}
        return {}

    def catch_up_all(self, files: Sequence[Path]) -> None:
        if not self.continues(files[-1]):
            self.turn, self.turn_id = None, ""
        self.catch_up(files[-1])
        for older in reversed(files[:-1]):  # going back to an earlier prompt is not itself a prompt
            if not self.prompted:
                (past := RolloutTail()).catch_up(older)
                self.prompted, self.shown_at = past.prompted, past.shown_at
