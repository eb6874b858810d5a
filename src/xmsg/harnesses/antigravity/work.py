"""Following one message through a transcript: its turn, and the turns that its subagents and tasks wake."""

import re
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

from xmsg.bus.ports import Trace
from xmsg.core.envelope import OPENER
from xmsg.core.errors import Json
from xmsg.core.messages import Offer
from xmsg.core.outcomes import Failure, Outcome
from xmsg.harnesses.antigravity.tasks import Tasks
from xmsg.harnesses.antigravity.transcript import is_answer, is_typed, sender, transcript
from xmsg.harnesses.records import RecordFollower, text_of

_FRAME = re.compile(rf"{re.escape(OPENER)} · from [^\n]* · (m-[0-9a-f]{{12}})\b")
_SAVED = "The output was large and was saved to"
_OUTPUT_LIMIT = "max tokens limit reached"


@dataclass
class _Turn:
    is_ours: bool  # the message began it, or something that its work set going
    parts: list[str] = field(default_factory=list)  # the responses that called no tool
    has_stopped: bool = False  # its last row is such a response
    is_cut: bool = False

    @property
    def answer(self) -> str:
        return "".join(self.parts).strip()


class TranscriptFollower(RecordFollower):
    def __init__(self, message_id: str, offer: Offer, folder: Path, offset: int, *, is_in_turn: bool = False) -> None:
        super().__init__(message_id, offer, offset)
        self._folder, self._would_join = folder, is_in_turn
        self.began_at = 0  # the offset after the first row of the work's latest turn
        self._tasks = Tasks(folder)
        self._turn: _Turn | None = None  # the one that is running, whoever began it
        self._last = _Turn(is_ours=True)  # the work's latest
        self._settled: Trace | None = None  # once the answer is known; only `later` grows after that

    async def read(self, *, is_done: bool = True) -> Trace:
        """`is_done` says that no turn was running before this call."""
        await super().read()
        if is_done and self._turn and self._turn.has_stopped:
            self._close_turn()
        elif self.trace.seen and not self._turn:
            self._settle_if_complete()
        return self._so_far()

    def cut_short(self, failure: Failure) -> Trace:
        """The Stop hook says that a turn which has no last response is over."""
        if (turn := self._turn) and turn.is_ours and not self._settled:
            self.said(turn.answer)
            if not (turn.is_cut and failure.outcome is Outcome.ERROR):
                self.failed(failure)
            self.turn_ended()
            self.trace = self.trace._replace(is_unfinished=bool(self.trace.answer))
        return self._so_far()

    def locate(self) -> Path:
        return transcript(self._folder)

    def see(self, row: Json) -> None:
        content = text_of(row.get("content"))
        frame = _FRAME.search(content) if row.get("source") == "SYSTEM" else None
        if self.trace.seen:
            self._see_work(row, content, is_message=bool(frame or sender(row)))
        elif is_typed(row) or row.get("type") == "PLANNER_RESPONSE":
            # The service delivers at the next step of any turn, so also of one that the person began after the mark.
            self._would_join = not is_answer(row)
        elif row.get("type") == "MCP_TOOL":
            self.tool_returned(self._saved_output(row) if _SAVED in content[:200] else content)
        elif frame and frame[1] == self.message_id:
            self.arrived(content, joined=self._would_join)
            if self.trace.seen:
                self._begin_turn(is_ours=True)

    def _see_work(self, row: Json, content: str, *, is_message: bool) -> None:
        if self._turn and self._turn.has_stopped and (is_message or is_typed(row)):
            self._close_turn()
        if self.trace.ended:
            return
        is_news = self._tasks.take_news(row)
        self._tasks.see_kills(row)
        if is_typed(row):
            self._person_typed()
        elif self._turn:
            self._see_step(self._turn, row, content)
        elif is_message:
            self._begin_turn(is_ours=is_news)

    def _see_step(self, turn: _Turn, row: Json, content: str) -> None:
        if turn.is_ours:
            self._tasks.see_step(row)
        if is_answer(row):
            turn.parts.append(content if turn.is_cut else f"\n\n{content}")
            turn.has_stopped, turn.is_cut = True, False
        elif row.get("type") in ("PLANNER_RESPONSE", "ERROR_MESSAGE", "SYSTEM_MESSAGE"):
            turn.is_cut = turn.has_stopped and _OUTPUT_LIMIT in content
            turn.has_stopped = False

    def _begin_turn(self, *, is_ours: bool) -> None:
        self._turn = _Turn(is_ours)
        if is_ours:
            self.began_at = self._offset

    def _person_typed(self) -> None:
        """No more words cross. A turn of the work that is running ends it; otherwise it ends now."""
        if not self._settled:
            self._settle_if_complete()
        self.typed()
        if self._settled or not (self._turn and self._turn.is_ours):
            self.turn_ended()

    def _close_turn(self) -> None:
        turn, self._turn = self._turn, None
        assert turn
        if self._settled:
            if turn.is_ours and turn.answer:
                self._settled = self._settled._replace(later=(*self._settled.later, turn.answer))
            if not (self._tasks.running or self._tasks.has_subagent()):
                self.turn_ended()
        elif self.trace.typed:
            self.turn_ended()
        else:
            self._last = turn if turn.is_ours or not self._tasks.has_subagent() else self._last
            self._settle_if_complete()

    def _settle_if_complete(self) -> None:
        if self._settled or self._turn or self.trace.ended or self._tasks.has_subagent():
            return
        if self._last.is_ours:
            self._settled = self.trace._replace(
                ended=True, answer=self._last.answer or None, running=self._tasks.running
            )
        else:  # the last result went into a turn that other mail began, whose words are for that sender
            self._settled = self.trace._replace(ended=True, joined=True)
        if self._settled.joined or not self._settled.running:
            self.turn_ended()

    def _so_far(self) -> Trace:
        if self._settled:
            return self._settled._replace(expects_more=not self.trace.ended)
        is_paused = self.trace.seen and not (self.trace.ended or (self._turn and self._turn.is_ours))
        return self.trace._replace(awaited="a subagent") if is_paused else self.trace

    def _saved_output(self, row: Json) -> str:
        """The model was told where this is, so mail in it must not come a second time."""
        step = row.get("step_index")
        with suppress(OSError):
            if isinstance(step, int):
                return (self._folder / f".system_generated/steps/{step}/output.txt").read_text(errors="replace")
        return ""
