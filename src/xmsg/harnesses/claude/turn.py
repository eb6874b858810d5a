"""Reading one message and its turn from a transcript, which has one row for each block of content."""

from pathlib import Path

from xmsg.bus.ports import Trace
from xmsg.core.errors import Json
from xmsg.core.messages import Offer, Via
from xmsg.core.outcomes import Failure, Outcome
from xmsg.harnesses.claude import inbox
from xmsg.harnesses.records import RecordFollower, dig, string, text_of, time_of

_LIMITS = ("rate_limit", "billing_error")


class TurnReader(RecordFollower):
    def __init__(self, message_id: str, offer: Offer, file: Path, offset: int) -> None:
        super().__init__(message_id, offer, offset)
        self.last_message_at: float = 0  # of any turn, in Unix seconds
        self._file = file
        self._own_rows: set[object] = set()
        self._reply_id: object = None
        self._blocks: list[str] = []
        self._is_final = False

    def locate(self) -> Path:
        return self._file

    async def read(self) -> Trace:
        trace = await super().read()
        # A setting can turn off the row that ends a turn.
        return trace if trace.ended else trace._replace(answer=self.answer_so_far if self._is_final else None)

    def see(self, row: Json) -> None:
        if is_message(row):
            self.last_message_at = time_of(row)
        if self.offer.via is not Via.TURN:
            self._see_tool_results(row)
        elif not self.trace.seen:
            self._look_for_arrival(row)
        elif self._is_in_own_turn(row):
            self._see_turn(row)

    def _see_tool_results(self, row: Json) -> None:
        content = dig(row, "message", "content")
        for block in content if row.get("type") == "user" and isinstance(content, list) else ():
            if dig(block, "type") == "tool_result":
                self.tool_returned(text_of(block.get("content")))

    def _look_for_arrival(self, row: Json) -> None:
        # By id, never by its words: `queue-operation` rows repeat those before anything is delivered.
        ours = inbox.from_uuid(dig(_origin(row), "msg_id"))
        if ours and ours[0] == self.message_id:
            text = text_of(dig(row, "message", "content") or dig(row, "attachment", "prompt"))
            self.arrived(text, joined=row.get("type") == "attachment")
            self._own_rows.add(str(row.get("uuid")))

    def _is_in_own_turn(self, row: Json) -> bool:
        """Two windows on one conversation write to one file. Each row names the one before it in its own window."""
        parent = row.get("parentUuid") or row.get("logicalParentUuid")
        if row.get("isSidechain") or (parent and str(parent) not in self._own_rows):
            return False
        self._own_rows.add(str(row.get("uuid")))
        return True

    def _see_turn(self, row: Json) -> None:
        origin = dig(_origin(row), "kind")
        if row.get("type") == "assistant":
            self._see_reply(row)
        elif row.get("subtype") == "turn_duration":
            self.turn_ended()
        elif _is_interruption(row):
            self.failed(Failure(Outcome.INTERRUPTED))
            self.turn_ended()
        elif origin and row.get("type") == "user" and (self._reply_id or self.trace.joined):
            self._end_unless_final(Outcome.INTERRUPTED)  # the next turn; before a reply, prompts merge into one
        elif origin == "human":
            self.typed()

    def _see_reply(self, row: Json) -> None:
        message = row.get("message")
        if dig(message, "model") == "<synthetic>" and not row.get("isApiErrorMessage"):
            self._end_unless_final(Outcome.EXITED)  # Claude Code's stock answer, on resuming a turn that was killed
            return
        if (reply_id := dig(message, "id") or True) != self._reply_id:
            self._reply_id, self._blocks = reply_id, []
        self._blocks.append(text_of(dig(message, "content")))
        self._is_final = dig(message, "stop_reason") == "end_turn"
        self.failed(_failure(row))  # which ends nothing yet: after a full context it compacts, and goes on
        self.said(None if dig(message, "stop_reason") == "tool_use" else "\n\n".join(filter(None, self._blocks)))

    def _end_unless_final(self, cause: Outcome) -> None:
        """The turn is over, with no row to say so. If the model had not finished, `cause` cut it short."""
        if not self._is_final:
            self.failed(self.trace.failure or Failure(cause))
        self.turn_ended()


def is_message(row: Json) -> bool:
    return row.get("type") in ("user", "assistant")


def ends_turn(row: Json) -> bool:
    """No `turn_duration` follows an API error or Esc."""
    is_fatal = bool(row.get("isApiErrorMessage")) and not dig(row, "apiErrorParams", "context_full")
    return is_fatal or row.get("subtype") == "turn_duration" or _is_interruption(row)


def _is_interruption(row: Json) -> bool:
    is_own_note = row.get("type") == "user" and not row.get("origin")
    return is_own_note and text_of(dig(row, "message", "content")).startswith("[Request interrupted by user")


def _failure(row: Json) -> Failure | None:
    if not row.get("isApiErrorMessage"):
        return None
    code, status, reset = string(row, "error"), row.get("apiErrorStatus"), dig(row, "quotaLimits", "resetsAt")
    names = (string(row, "apiError"), code, string(row, "apiErrorType"))
    name = next((one for one in names if one not in ("", "unknown")), "")
    detail = ", ".join(filter(None, (name, f"HTTP {status}" if isinstance(status, int) else "")))
    if code in _LIMITS:
        return Failure(Outcome.LIMIT, detail, reset if isinstance(reset, int | float) and 0 < reset < 2**33 else None)
    return Failure(Outcome.ERROR, detail)


def _origin(row: Json) -> object:
    """A message that joins a running turn is an attachment, not a `user` row."""
    return row.get("origin") if row.get("type") == "user" else dig(row, "attachment", "origin")
