"""Following one message through a thread's rollouts."""

from collections.abc import Callable
from datetime import date
from pathlib import Path

from pydantic import BaseModel

from xmsg.bus.ports import Trace, Unreachable
from xmsg.core.errors import Json
from xmsg.core.messages import Offer, Via
from xmsg.harnesses.codex.home import Home, revision
from xmsg.harnesses.codex.rollout import CLIENT_PREFIX, TURN_EVENTS, UNKNOWN_FORMAT, Event, interpret
from xmsg.harnesses.records import RecordFollower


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
        self.mark = Mark.model_validate_json(offer.mark)
        super().__init__(message_id, offer, self.mark.offset)
        self.opening = False  # a turn from the queue has begun, and its prompt is not recorded yet
        self.swallowed = False  # such a turn ended with no prompt, as when a hook blocks it
        self._puzzled = False  # the message is in a row of no known shape
        self._home, self._on_fault, self._file = home, on_fault, self.mark.file
        self._client = CLIENT_PREFIX + message_id

    async def read(self) -> Trace:
        while not (await super().read()).ended and (later := self._next_file()):
            await super().read()  # the old file may have grown just before the new one began
            self.turn_ended()
            self._file, self._offset = later, 0
        if self._puzzled and not self.trace.seen:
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
            self._puzzled = True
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
