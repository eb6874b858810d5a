"""Claude Code's transcripts: `projects/<folder>/<session id>.jsonl`, with one row for each block of content."""

import re
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path
from typing import NamedTuple

from xmsg.bus.ports import Trace
from xmsg.core.errors import Json
from xmsg.core.messages import Offer, Via
from xmsg.harnesses.claude import inbox
from xmsg.harnesses.records import RecordFollower, Tail, dig, parse_row, text_of, time_of


class Mark(NamedTuple):
    offset: int
    status_at: float  # the registry's `statusUpdatedAt` then
    home: str  # Claude Code's config folder


def find(home: Path, conversation: str, child: str = "", cwd: str = "") -> Path | None:
    """A session's transcript or its subagent's. There is none before the first turn."""
    found = home / "projects" / re.sub(r"[^A-Za-z0-9]", "-", cwd[:200]) / f"{conversation}.jsonl"
    if not (cwd and found.exists()):  # it stays under the folder where the conversation began
        try:
            found = _search(home, conversation)
        except LookupError:
            return None
        if not found.exists():
            _search.cache_clear()
    return found.with_suffix("") / "subagents" / f"agent-{child}.jsonl" if child else found


@lru_cache(maxsize=1024)
def _search(home: Path, conversation: str) -> Path:
    """Raises for a miss, so that only hits are cached."""
    return [*home.glob(f"projects/*/{conversation}.jsonl")][0]  # noqa: RUF015


def subagent_notes(transcript: Path | None, agent_id: str = "*") -> dict[str, tuple[Json, float]]:
    """Each subagent's `meta.json`, and when that was written."""
    notes = {}
    for file in transcript.with_suffix("").glob(f"subagents/agent-{agent_id}.meta.json") if transcript else ():
        with suppress(OSError):
            name = file.name.removeprefix("agent-").removesuffix(".meta.json")
            notes[name] = parse_row(file.read_bytes()) or {}, file.stat().st_mtime
    return notes


@dataclass
class _TurnEnd(Tail):
    at: float = 0  # 0 while a turn runs

    def fields_of(self, row: Json) -> Json:
        if row.get("subtype") == "turn_duration":
            return {"at": time_of(row)}
        return {"at": 0} if row.get("type") in ("user", "assistant") and not row.get("isSidechain") else {}


@lru_cache(maxsize=256)
def _turn_end(_transcript: Path) -> _TurnEnd:
    return _TurnEnd()


def turn_ended_since(transcript: Path, moment_ms: float) -> bool:
    """Whether the main turn is over, which the registry does not tell while a background subagent runs."""
    (end := _turn_end(transcript)).catch_up(transcript)
    return end.at * 1000 >= moment_ms > 0


class TranscriptFollower(RecordFollower):
    def __init__(self, message_id: str, offer: Offer, has_run_a_turn: Callable[[Mark], bool]) -> None:
        self._mark = Mark(**offer.mark)
        super().__init__(message_id, offer, self._mark.offset)
        self._has_run_a_turn = has_run_a_turn
        self._own_rows: set[object] = set()
        self._reply_id: object = None
        self._blocks: list[str] = []
        self._is_final = False

    def locate(self) -> Path | None:
        return find(Path(self._mark.home), self.offer.holder.name, self.offer.holder.child)

    async def read(self) -> Trace:
        trace = await super().read()
        if not trace.seen and not self.locate() and self._has_run_a_turn(self._mark):
            return Trace(seen=True, confirmed=False)  # this session keeps no transcript
        # No row ends a turn that was cut short, and a setting can turn that row off for the others too.
        return trace if trace.ended else trace._replace(answer=self.answer_so_far if self._is_final else None)

    def see(self, row: Json) -> None:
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
            self.arrived(text_of(dig(row, "message", "content") or dig(row, "attachment", "prompt")))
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
        elif origin and row.get("type") == "user" and self._reply_id:  # the next turn; before a reply, they merge
            self.said(self.answer_so_far if self._is_final else None)
            self.turn_ended()
        elif origin == "human":
            self.typed()

    def _see_reply(self, row: Json) -> None:
        message = row.get("message")
        if (reply_id := dig(message, "id") or True) != self._reply_id:
            self._reply_id, self._blocks = reply_id, []
        self._blocks.append(text_of(dig(message, "content")))
        # Claude Code writes rows of its own for an API error, and on resuming a turn that was killed.
        is_models = not row.get("isApiErrorMessage") and dig(message, "model") != "<synthetic>"
        self._is_final = is_models and dig(message, "stop_reason") == "end_turn"
        is_answer = is_models and dig(message, "stop_reason") != "tool_use"
        self.said("\n\n".join(filter(None, self._blocks)) if is_answer else None)


def _origin(row: Json) -> object:
    """A message that joins a running turn is an attachment, not a `user` row."""
    return row.get("origin") if row.get("type") == "user" else dig(row, "attachment", "origin")
