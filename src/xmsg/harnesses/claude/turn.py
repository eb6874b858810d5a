"""One turn of Claude Code: how it ends, and its whole answer."""

from dataclasses import dataclass, field

from xmsg.core.errors import Json
from xmsg.core.outcomes import Failure, Outcome
from xmsg.harnesses.claude import rows
from xmsg.harnesses.records import dig, string, text_of

_LIMITS = ("rate_limit", "billing_error")
_CUT = ("max_tokens", "model_context_window_exceeded")


@dataclass(slots=True)
class _Response:
    """One response of the model."""

    id: str
    continues: bool  # it picks up where the one before was cut off
    blocks: list[str] = field(default_factory=list)
    stop_reason: str = ""  # empty if its stream broke


class Turn:
    """The answer is all that the model said when it meant to stop, however often it was made to go on.

    A Stop hook makes it go on, and so does the output limit. What it says on the way to a tool call is no answer.
    """

    def __init__(self, *, has_responded: bool = False) -> None:
        self.failure: Failure | None = None  # what cuts it short, if it ends here
        self.is_over = False
        self.has_stopped = False  # it ends here, unless a hook objects. A setting can turn off the row that says so
        self.has_responded = has_responded
        self._responses: list[_Response] = []
        self._is_told_to_resume = False

    @property
    def answer(self) -> str | None:
        if self.failure or not self.has_stopped:
            return None
        answer = ""
        for response, following in zip(self._responses, [*self._responses[1:], None], strict=True):
            is_part = response.continues or (following and following.continues)
            was_retried = following and not response.stop_reason
            words = "\n\n".join(filter(None, response.blocks))
            if words and (is_part or not (was_retried or response.stop_reason == "tool_use")):
                answer += words if response.continues or not answer else f"\n\n{words}"
        return answer or None

    @property
    def is_unfinished(self) -> bool:
        return bool(self.answer) and self._responses[-1].stop_reason in _CUT

    def see(self, row: Json) -> None:
        if row.get("type") == "assistant":
            self._see_response(row)
        elif row.get("subtype") == "turn_duration":
            self.is_over = True
            self.has_stopped = True
        elif rows.is_interruption(row):
            self.failure = Failure(Outcome.INTERRUPTED)
            self.is_over = True
        elif row.get("hookFeedback"):
            self.has_stopped = False
        elif row.get("ownNote"):
            self._is_told_to_resume = "Resume directly" in rows.prompt(row)

    def end(self, cause: Outcome) -> None:
        """It is over, with no row to say so. If the model had not finished, `cause` cut it short."""
        if not self.has_stopped:
            self.failure = self.failure or Failure(cause)
        self.is_over = True

    def _see_response(self, row: Json) -> None:
        message = row.get("message")
        self.has_responded = True
        if row.get("isApiErrorMessage"):
            # Claude Code gives up after a few responses that reach the output limit. They are still what was said.
            has_words = any(any(response.blocks) for response in self._responses if response.stop_reason in _CUT)
            self.failure = None if has_words and row.get("error") == "max_output_tokens" else _failure(row)
            self.has_stopped = rows.is_fatal_error(row)
            return
        if dig(message, "model") == "<synthetic>":
            self.end(Outcome.EXITED)  # Claude Code's stock answer, on resuming a turn that was killed
            return
        if not self._responses or self._responses[-1].id != string(message, "id"):
            self._responses.append(_Response(string(message, "id"), continues=self._is_told_to_resume))
            self._is_told_to_resume = False
        response = self._responses[-1]
        response.blocks.append(text_of(dig(message, "content")))
        response.stop_reason = string(message, "stop_reason")
        self.has_stopped = response.stop_reason == "end_turn"
        self.failure = None


def _failure(row: Json) -> Failure:
    code, status, reset = string(row, "error"), row.get("apiErrorStatus"), dig(row, "quotaLimits", "resetsAt")
    names = (string(row, "apiError"), code, string(row, "apiErrorType"))
    name = next((one for one in names if one not in ("", "unknown")), "")
    detail = ", ".join(filter(None, (name, f"HTTP {status}" if isinstance(status, int) else "")))
    if code in _LIMITS:
        return Failure(Outcome.LIMIT, detail, reset if isinstance(reset, int | float) and 0 < reset < 2**33 else None)
    return Failure(Outcome.ERROR, detail)
