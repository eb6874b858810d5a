"""The result of a subagent that outlasts its parent's turn.

Its end does not wake the parent, which hears of it only in some later turn. So the asker gets the subagent's own words.
"""

from collections.abc import Collection
from contextlib import suppress
from pathlib import Path

from xmsg.core.errors import Json
from xmsg.harnesses.codex.rollout import TURN_EVENTS, Event, interpret
from xmsg.harnesses.codex.work import Work
from xmsg.harnesses.records import rows_from, string


class Result:
    """Reads a subagent's rollout for the last task that one of these turns of its parent gave it."""

    def __init__(self, rollout: Path, turns: Collection[str]) -> None:
        self.words: str | None = None  # for the asker, once the task has ended
        self._rollout, self._turns, self._offset = rollout, turns, 0
        self._work: Work | None = None  # while the task runs
        self._is_typed_in = False

    def catch_up(self) -> None:
        with suppress(OSError):
            for row, self._offset in rows_from(self._rollout, self._offset):  # noqa: B020
                self._see(row or {})

    def _see(self, row: Json) -> None:
        known = interpret(row)
        if self._work:
            self._work.see(row)
        if not known:
            return
        if (
            known.event is Event.TURN_STARTED
            and string(row, "payload", "turn_attribution", "parent_turn_id") in self._turns
        ):
            self._work, self.words = Work(), None
        elif self._work and known.is_typed and known.client:  # its parent's prompts have no client id
            self._is_typed_in = True
        elif self._work and known.event in TURN_EVENTS:
            has_result = known.event is Event.TURN_COMPLETED and not (known.failure or self._is_typed_in)
            result = (self._work.answer or known.text) if has_result else ""
            self.words = f"Its subagent then ended with:\n\n{result}" if result else "Its subagent then gave no result."
            self._work = None
