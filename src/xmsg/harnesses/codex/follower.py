"""What a thread's rollouts say of one message."""

import asyncio
import time
from collections.abc import Collection, Mapping
from datetime import date
from pathlib import Path

from pydantic import BaseModel

from xmsg.bus.ports import Trace, Unreachable
from xmsg.core.errors import Json
from xmsg.core.messages import Offer, Via
from xmsg.core.outcomes import Failure, Outcome
from xmsg.harnesses.codex import notes, subagents
from xmsg.harnesses.codex.home import Home, revision
from xmsg.harnesses.codex.rollout import CLIENT_PREFIX, TURN_EVENTS, UNKNOWN_FORMAT, Event, Row, interpret
from xmsg.harnesses.codex.thread import Thread
from xmsg.harnesses.codex.work import Work
from xmsg.harnesses.records import RecordFollower, time_of
from xmsg.system import files

_GOAL, _SUBAGENT = "its goal", "a subagent"
_GOAL_GOES_ON_WITHIN = 5.0  # seconds after a turn, with a wide margin. No row says that the person has paused a goal


class Mark(BaseModel, frozen=True):
    """All that is needed to follow or withdraw an offer after both Codex and the daemon have been restarted."""

    thread: str
    home: Path | None = None
    file: Path | None = None  # None if there was no rollout yet
    inode: int | None = None  # of what Codex was writing under that name
    offset: int = 0
    day: date | None = None
    program: str = ""  # the Codex that held the thread, which may not be on the daemon's PATH
    is_in_turn: bool = False


class RolloutFollower(RecordFollower):
    def __init__(self, home: Home, message_id: str, offer: Offer, loaded: Mapping[str, Thread]) -> None:
        self.mark = Mark.model_validate(offer.mark)
        super().__init__(message_id, offer, self.mark.offset)
        self.opening = False  # a turn from the queue has begun, and its prompt is not recorded yet
        self.swallowed = False  # such a turn ended with no prompt, as when a hook blocks it
        self.is_silent = True  # no turn has begun or ended in it since the mark
        self._would_join = self.mark.is_in_turn
        self._resets_at: float | None = None
        self._in_unknown_row = False
        self._is_attributed = False  # its turns say what began them
        self._work = Work()
        self._results: dict[str, subagents.Result] = {}  # of those that its last turn left
        self._paused_at = 0.0  # when a turn towards its goal ended
        self._home, self._loaded, self._file = home, loaded, self.mark.file
        self._client = CLIENT_PREFIX + message_id

    async def read(self) -> Trace:
        while not (await super().read()).ended and (later := self._next_file()):
            await super().read()  # the old file may have grown just before the new one began
            self._end_turn(Failure(Outcome.INTERRUPTED))
            self._file, self._offset = later, 0
        if self._in_unknown_row and not self.trace.seen:
            if thread := self._loaded.get(self.mark.thread):
                thread.fail(UNKNOWN_FORMAT)
            raise Unreachable(UNKNOWN_FORMAT)
        if self.trace.awaited == _GOAL and time.time() > self._paused_at + _GOAL_GOES_ON_WITHIN:
            self._end_turn(None)
        if self.trace.awaited == _SUBAGENT:
            await self._add_results()
        return self.trace

    async def _add_results(self) -> None:
        for result in self._results.values():
            await asyncio.to_thread(result.catch_up)
        words = [result.words for result in self._results.values() if result.words]
        if len(words) == len(self._results):
            self.said("\n\n".join([self.answer_so_far or "", *words]).lstrip())
            self._end_turn(None, heard=self._results)

    def locate(self) -> Path | None:
        if not self._file:
            return None
        thread = self._loaded.get(self.mark.thread)
        if (written := thread.written(self._file) if thread else self._file).exists():
            return written
        archived = self._home.archived_rollouts(self.mark.thread)
        return next((file for file in archived if file.name == self._file.name), None)

    @property
    def is_replaced(self) -> bool:
        """Whether Codex may have gone on writing to a file that can no longer be read."""
        if self.mark.inode is None or self._file != self.mark.file:
            return False
        return not ((file := self.locate()) and (found := files.identity(file)) and found[1] == self.mark.inode)

    def _next_file(self) -> Path | None:
        found = self._home.rollouts(self.mark.thread, self.mark.day)
        return next((file for file in found if not self._file or revision(file) > revision(self._file)), None)

    def see(self, row: Json) -> None:
        known = interpret(row)
        if self.trace.awaited == _SUBAGENT:
            if known and known.is_typed:  # no words cross after the person's
                self._end_turn(None)
            return
        if self.offer.is_quiet:
            self.noted(notes.text_in(row))
        if known and known.event is Event.PROMPT and known.client == self._client:
            self.arrived(known.text, joined=self._would_join)
        elif self.offer.via is Via.TURN and not self.trace.seen and repr(self._client) in repr(row):
            self._in_unknown_row = True
        if self.trace.seen:
            self._work.see(row)
        if not known:
            return
        if known.event is Event.TOOL_RESULT:
            self.tool_returned(known.text)
        elif known.event is Event.LIMITS:
            self._resets_at = known.resets_at
        elif known.event is Event.PROMPT:
            self.opening, self._would_join = False, self.mark.is_in_turn
            if known.is_typed:
                self.typed()
        elif known.event in TURN_EVENTS:
            self._see_turn(known, time_of(row))

    def _see_turn(self, row: Row, at: float) -> None:
        has_started = row.event is Event.TURN_STARTED
        self.swallowed |= self.opening and row.event is Event.TURN_COMPLETED
        self.opening = has_started and row.text == "queue"
        self._is_attributed |= has_started and bool(row.text)
        self.is_silent = self._would_join = False
        if not self.trace.seen:
            return
        if self.trace.awaited:
            self._go_on(row)
        elif has_started:
            self._end_turn(Failure(Outcome.EXITED))  # a killed turn has no end row
        else:
            self._conclude(row, at)

    def _conclude(self, end: Row, at: float) -> None:
        answer = self._work.answer or end.text
        self.said(answer)
        if end.is_cut and answer:
            self.trace = self.trace._replace(is_unfinished=True)
            self._end_turn(None)
        elif end.failure or self.trace.typed:
            self._end_turn(end.failure)
        elif self._work.has_goal:
            self.trace, self._paused_at = self.trace._replace(awaited=_GOAL), at
        else:
            self._await_subagents()

    def _await_subagents(self) -> None:
        """An older Codex does not say which turn gave a subagent its task, and then none is waited for."""
        rollouts = {child: self._home.rollouts(child) for child in self._work.subagents if self._is_attributed}
        self._results = {
            child: subagents.Result(found[0], self._work.turns) for child, found in rollouts.items() if found
        }
        if self._results and not self.trace.joined:
            self.trace = self.trace._replace(awaited=_SUBAGENT)
        else:
            self._end_turn(None)

    def _go_on(self, start: Row) -> None:
        """The turn after one that worked towards a goal is part of the work only if the goal began it."""
        if start.text == "goal":
            self._work.next_turn()
            self.trace = self.trace._replace(awaited="")
        else:
            self._end_turn(None)

    def _end_turn(self, failure: Failure | None, heard: Collection[str] = ()) -> None:
        if self.trace.ended:
            return
        is_limit = failure and failure.outcome is Outcome.LIMIT
        self.failed(failure._replace(resets_at=self._resets_at) if failure and is_limit else failure)
        self.turn_ended()
        self.trace = self.trace._replace(
            awaited="", running=self._work.running(but_for=heard) if self.trace.answer else ""
        )
