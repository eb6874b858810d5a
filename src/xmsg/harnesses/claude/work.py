"""Following one message through a transcript: its arrival, the turn that it begins, and the turns which that wakes."""

import html
from collections.abc import Callable
from enum import Enum, auto
from pathlib import Path

from xmsg.bus.ports import Trace
from xmsg.core.errors import Json
from xmsg.core.messages import Offer
from xmsg.core.outcomes import Outcome
from xmsg.harnesses.claude import inbox, rows, tasks
from xmsg.harnesses.claude.tasks import Task
from xmsg.harnesses.claude.turn import Turn
from xmsg.harnesses.records import RecordFollower, string, time_of


class Reader(RecordFollower):
    """Reads one transcript from a mark."""

    def __init__(self, message_id: str, offer: Offer, file: Path, offset: int) -> None:
        super().__init__(message_id, offer, offset)
        self.last_message_at: float = 0  # of any turn, in Unix seconds
        self.is_queued = False  # Claude Code has the message, and will show it to the model
        self._file = file

    def locate(self) -> Path:
        return self._file

    def see(self, row: Json) -> None:
        if rows.is_message(row):
            self.last_message_at = time_of(row)


class ResultReader(Reader):
    """For mail in a tool's result. A call that was moved to the background gives its result in a notification."""

    def see(self, row: Json) -> None:
        super().see(row)
        for result in rows.tool_results(row):
            self.tool_returned(result)
        if rows.origin(row) == "task-notification" and self.message_id in rows.prompt(row):
            self.is_queued = False
            self.tool_returned(html.unescape(rows.prompt(row)))
        elif row.get("type") == "queue-operation":
            content = string(row, "content")
            if content.startswith("<task-notification>") and self.message_id in content:
                self.is_queued = row.get("operation") == "enqueue"


class NoteReader(Reader):
    """For a note that a hook added to a prompt."""

    def see(self, row: Json) -> None:
        super().see(row)
        self.noted(rows.added_by_hook(row))


class _Owner(Enum):
    """Whose a turn is, and so whether its words may go to the message's sender."""

    MESSAGE = auto()  # the message began or joined it
    TASK = auto()  # a task of the message's work woke it
    OTHER = auto()  # other mail began it, alone or together with such a task
    NOBODY = auto()  # something else woke it

    @property
    def is_ours(self) -> bool:
        return self in (_Owner.MESSAGE, _Owner.TASK)


class WorkReader(Reader):
    """For mail that comes as a prompt.

    Its work is its own turn, and each turn woken by a task that this work began. The work is *settled* when one of
    those turns is over and no task is left that is sure to end. That turn gives the answer. Tasks that may never end
    can wake more turns after that, whose answers are `later`. Once the person types, no more words cross.
    """

    def __init__(
        self, message_id: str, offer: Offer, file: Path, offset: int, is_done_since: Callable[[float], bool]
    ) -> None:
        """`is_done_since` tells whether the session has long been at rest since a row of that time."""
        super().__init__(message_id, offer, file, offset)
        self._is_done_since = is_done_since
        self._own_rows: set[str] = set()
        self._tasks: dict[str, Task] = {}
        self._turn: Turn | None = None  # the one that is running, whoever began it
        self._owner = _Owner.MESSAGE
        self._woken_by = ""  # the task whose result that turn is working on
        self._has_person_typed = False
        self._settled: Trace | None = None

    async def read(self) -> Trace:
        await super().read()
        if self._turn and self._turn.has_stopped and not self.trace.ended and self._is_done_since(self.last_message_at):
            self._close_turn()  # an API error or a setting has left out the row that ends it
        if self._settled:
            return self._settled._replace(expects_more=not self.trace.ended)
        if not self.trace.seen:
            return self.trace
        if self._turn and self._owner.is_ours and self._turn.has_stopped and self._settles(self._turn):
            return self._ending(self._turn)
        awaited = "" if self._has_person_typed else self._names(sure_to_end=True) or self._woken_by
        failure = self._turn.failure if self._turn and self._owner.is_ours else None
        return self.trace._replace(awaited=awaited, typed=self._has_person_typed, failure=failure)

    def see(self, row: Json) -> None:
        super().see(row)
        if not self.trace.seen:
            self._look_for_arrival(row)
        elif self._is_in_own_window(row):
            self._see_work(row)
        elif any(news.task_id in self._tasks for news in tasks.news(row)) and not row.get("isSidechain"):
            self._turn = None  # the person has rewound the conversation to before the message
            self._person_typed()

    def _look_for_arrival(self, row: Json) -> None:
        # By id, never by its words: `queue-operation` rows repeat those before anything is delivered.
        ours = inbox.from_uuid(rows.frame_id(row))
        if ours and ours[0] == self.message_id:
            self.arrived(rows.prompt(row), joined=row.get("type") == "attachment")
            self._own_rows.add(str(row.get("uuid")))
            self._turn = Turn(has_responded=self.trace.joined)

    def _is_in_own_window(self, row: Json) -> bool:
        """Two windows on one conversation write to one file. Each row names the one before it in its own window."""
        parent = row.get("parentUuid") or row.get("logicalParentUuid")
        if row.get("isSidechain") or (parent and str(parent) not in self._own_rows):
            return False
        self._own_rows.add(str(row.get("uuid")))
        return True

    def _see_work(self, row: Json) -> None:
        # Prompts that come before the model's first response merge into one turn.
        if self._turn and self._turn.has_responded and rows.begins_turn(row):
            self._turn.end(Outcome.INTERRUPTED)
            self._close_turn()
        if self.trace.ended:
            return
        if not self._turn and (rows.begins_turn(row) or row.get("type") == "assistant"):
            is_mail = rows.origin(row) in ("peer", "")
            self._turn, self._owner = Turn(), _Owner.OTHER if is_mail else _Owner.NOBODY
        if not (turn := self._turn):
            return
        self._see_prompt(row, turn)
        self._tasks.pop(tasks.stopped(row), None)
        if self._owner.is_ours and (begun := tasks.begun(row)):
            self._tasks[begun[0]] = begun[1]
        turn.see(row)
        if turn.is_over:
            self._close_turn()

    def _see_prompt(self, row: Json, turn: Turn) -> None:
        is_opening = not turn.has_responded
        if rows.origin(row) == "human":
            self._person_typed()
        elif rows.origin(row) == "peer" and is_opening and self._owner is not _Owner.MESSAGE:
            self._owner = _Owner.OTHER
        for news in tasks.news(row):
            if not (task := self._tasks.pop(news.task_id, None)):
                continue
            if not news.is_over:
                self._tasks[news.task_id] = news.goes_on_as or task
            if is_opening and self._owner is _Owner.NOBODY:
                self._owner = _Owner.TASK
            if self._owner is not _Owner.MESSAGE:
                self._woken_by = task.value

    def _person_typed(self) -> None:
        self._has_person_typed = True
        if self._turn and self._owner.is_ours and not self._settled:
            return  # the request ends with that turn
        self._settled = self._settled or self.trace._replace(ended=True, typed=True)
        self._stop_reading()

    def _close_turn(self) -> None:
        turn, self._turn, self._woken_by = self._turn, None, ""
        assert turn
        if self._settled:
            if self._owner.is_ours and turn.answer and not self._has_person_typed:
                self._settled = self._settled._replace(later=(*self._settled.later, turn.answer))
        elif self._owner.is_ours and self._settles(turn):
            self._settled = self._ending(turn)._replace(ended=True)
        elif not self._names(sure_to_end=True):
            # The last result went into a turn that other mail began, and the words of that turn are its sender's.
            self._settled = self.trace._replace(ended=True, is_displaced=not self.trace.joined)
        if self._settled and not (self._tasks and self._settled.expects_more):
            self._stop_reading()

    def _settles(self, turn: Turn) -> bool:
        return bool(turn.failure or self._has_person_typed or not self._names(sure_to_end=True))

    def _ending(self, turn: Turn) -> Trace:
        """The trace if the work is settled by this turn."""
        answer = None if self._has_person_typed else turn.answer
        running = "" if turn.failure or self._has_person_typed else self._names(sure_to_end=False)
        return self.trace._replace(
            answer=answer,
            failure=turn.failure,
            typed=self._has_person_typed,
            is_unfinished=bool(answer) and turn.is_unfinished,
            running=running,
            expects_more=bool(running) and not self.trace.joined,
        )

    def _names(self, *, sure_to_end: bool) -> str:
        names = (task.value for task in self._tasks.values() if task.is_sure_to_end is sure_to_end)
        return " and ".join(dict.fromkeys(names))

    def _stop_reading(self) -> None:
        self.trace = self.trace._replace(ended=True)
