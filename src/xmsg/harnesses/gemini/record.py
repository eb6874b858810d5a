"""Gemini CLI's record of a conversation: a row for each message, written again under the same `id` as it grows.

No row marks the end of a turn, so that is told by the session's status or by the next prompt. Not every `user` row is
a prompt: tools' results are such rows too, as is what a hook says, and the history that a compression writes anew.
"""

import re
from pathlib import Path
from typing import Any

from xmsg.bus.ports import Trace
from xmsg.core.envelope import OPENER
from xmsg.core.errors import Json
from xmsg.core.messages import Offer
from xmsg.core.outcomes import Failure, Outcome
from xmsg.harnesses.records import Copies, RecordFollower, dig, end_of, rows_backwards, string, text_of, time_of

_HOOK_BLOCKED = "Agent execution blocked"
_CONTINUE = "Please continue."
_GEMINIS_OWN = ("System: ", "Here is the user's editor context", "Here is a summary of changes in the user's editor")
_CUT_SHORT = re.compile(r"\W*Response (truncated|stopped) ")
_LIMIT = re.compile(r"\b429\b|RESOURCE_EXHAUSTED|(?i:\bquota\b)")
_IN_BACKGROUND = re.compile(r"Command (moved to|is running in) background")


def mark(record: Path) -> Json:
    """After a resume, the hooks at first name a new file, though the conversation goes on in the old one."""
    pattern = f"session-*-{record.stem[-8:]}.jsonl"
    sizes = {file.name: end_of(file) for file in record.parent.glob(pattern)}
    return {"folder": str(record.parent), "pattern": pattern, "sizes": sizes}


def is_sent_on_by_hook(record: Path, moment: float) -> bool:
    """Whether the prompt that was submitted at that moment is a hook's."""
    rows = (row for row in rows_backwards(record) if row.get("type") in ("user", "gemini", "warning"))
    return _is_hook_block(next((row for row in rows if time_of(row) <= moment), {}))


def last_response(record: Path) -> str:
    responses = (row for row in rows_backwards(record) if row.get("type") == "gemini" and "model" in row)
    return text_of(next(responses, {}).get("content"))


def _is_hook_block(row: Json) -> bool:
    return row.get("type") == "warning" and string(row, "content").startswith(_HOOK_BLOCKED)


def _results(content: Any) -> list[str]:
    responses = (dig(part, "functionResponse") for part in content) if isinstance(content, list) else ()
    return [string(response, "response", "output") for response in responses if response]


class Reader:
    def __init__(self, message_id: str, offer: Offer) -> None:
        self._message_id, self._offer = message_id, offer
        self._files: list[_FileFollower] = []
        self._copies = Copies(self._follow)

    async def read(self, *, is_done: bool) -> Trace:
        folder, pattern = Path(self._offer.mark["folder"]), self._offer.mark["pattern"]
        trace = await self._copies.read(sorted(folder.glob(pattern)))
        return next((file.conclude() for file in self._files if is_done and file.trace is trace), trace)

    def _follow(self, file: Path) -> "_FileFollower":
        self._files.append(_FileFollower(self._message_id, self._offer, file))
        return self._files[-1]


class _FileFollower(RecordFollower):
    def __init__(self, message_id: str, offer: Offer, file: Path) -> None:
        super().__init__(message_id, offer, offer.mark["sizes"].get(file.name, 0))
        self._file = file
        self._header = re.compile(rf"{re.escape(OPENER)} · from [^\n]* · {message_id}\b")
        self._parts: dict[str, str] = {}  # the responses that called no tool, by their rows' ids
        self._has_stopped = False  # the model has had its say, or has failed
        self._goes_on = False  # and has been made to go on
        self._has_new_prompt = False  # in mid-turn, unless it proves to be part of a compression
        self._is_cut = self._has_shell = False

    def locate(self) -> Path:
        return self._file

    def conclude(self) -> Trace:
        """The session's turn is over."""
        if self._has_stopped and not self.trace.ended:
            self._end()
        return self.trace

    def see(self, row: Json) -> None:
        kind, text = row.get("type"), text_of(row.get("content"))
        if not self.trace.seen:
            if kind == "user" and self._header.search(text):
                self.arrived(text)
        elif kind == "gemini" and "model" in row:  # without one, it is Gemini's own filler or a copy
            self._see_response(row, text)
        elif kind == "user":
            self._see_input(row, text)
        elif _is_hook_block(row):
            self._has_stopped, self._goes_on = False, True
        elif kind in ("info", "error"):
            self._see_remark(text, is_error=kind == "error")
        elif dig(row, "$patch", "removeIds"):
            self._has_new_prompt = False
        elif dig(row, "$set", "sessionId") and self._has_stopped:  # it was resumed
            self._end()

    def _see_response(self, row: Json, text: str) -> None:
        if self._has_new_prompt:  # this answers another turn
            self.failed(None if self._goes_on else Failure(Outcome.INTERRUPTED))
            self._end()
            return
        self.failed(None)
        self._has_stopped, self._goes_on = not row.get("toolCalls"), False
        self._parts[string(row, "id")] = text if self._has_stopped else ""

    def _see_input(self, row: Json, text: str) -> None:
        shown = row.get("displayContent")  # for what a hook says, the input that the model had answered
        if results := _results(row.get("content")):
            self._has_shell |= any(_IN_BACKGROUND.search(result[:200]) for result in results)
            self._has_stopped = self._is_cut = False
        elif text == _CONTINUE or (self._goes_on and (self._header.search(text_of(shown)) or _results(shown))):
            self._has_stopped = self._is_cut = False
        elif self._has_stopped:
            self._end()
        elif not text.startswith(_GEMINIS_OWN):
            self._has_new_prompt = True

    def _see_remark(self, text: str, *, is_error: bool) -> None:
        if text == "Request cancelled.":
            self.failed(Failure(Outcome.INTERRUPTED))
            self._end()
        elif _CUT_SHORT.match(text):
            self._is_cut = True
        elif is_error and not self._has_stopped:
            self.failed(Failure(Outcome.LIMIT if _LIMIT.search(text) else Outcome.ERROR))
            self._has_stopped, self._goes_on = True, False

    def _end(self) -> None:
        self.said("\n\n".join(filter(str.strip, self._parts.values())))
        self.turn_ended()
        if self.trace.answer:  # a shell's end wakes nobody
            running = "a background shell" if self._has_shell else ""
            self.trace = self.trace._replace(is_unfinished=self._is_cut, running=running)
