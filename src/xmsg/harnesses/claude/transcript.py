"""What Claude Code's transcripts can prove."""

import math
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path
from typing import NamedTuple

from xmsg.bus.ports import Trace, Unreachable
from xmsg.core.errors import Json
from xmsg.core.messages import Offer, Process, Via
from xmsg.harnesses.claude import projects, rows, tasks, work
from xmsg.harnesses.records import UNCONFIRMED, Copies, Tail, end_of, parse_row, rows_backwards, string, time_of
from xmsg.system import files, processes

WRITTEN_WITHIN = 3.0  # seconds after a turn, by which its rows are on disk if they ever will be
OVERDUE_AFTER = 1.0  # seconds after which a row is looked for in other folders; less than the bus's `GRACE`
_LONGEST_BETWEEN_SEARCHES = 60.0
_MOVED_AFTER = 120.0  # seconds, unless this variable gives the milliseconds; 0 there means never
_MOVED_AFTER_VARIABLE = "CLAUDE_CODE_MCP_AUTO_BACKGROUND_MS"
_HEAD_START = 5.0  # seconds for which a call may have lasted before the daemon sees it


def _inode(file: Path) -> int:
    return found[1] if (found := files.identity(file)) else 0


def subagent_notes(transcript: Path | None, agent_id: str = "*") -> dict[str, tuple[Json, float]]:
    """Each subagent's `meta.json`, and when that was written."""
    notes = {}
    for file in transcript.with_suffix("").glob(f"subagents/agent-{agent_id}.meta.json") if transcript else ():
        with suppress(OSError):
            name = file.name.removeprefix("agent-").removesuffix(".meta.json")
            notes[name] = parse_row(file.read_bytes()) or {}, file.stat().st_mtime
    return notes


@dataclass
class _Latest(Tail):
    turn_ended_at: float = 0  # 0 while a turn runs
    continued_in: str = ""

    def fields_of(self, row: Json) -> Json:
        if row.get("type") == "continued-in":
            return {"continued_in": string(row, "continuedInSessionId")}
        if row.get("isSidechain") or not (rows.ends_turn(row) or rows.is_message(row)):
            return {}
        return {"turn_ended_at": time_of(row) if rows.ends_turn(row) else 0, "continued_in": ""}


@dataclass
class _HostPrompt(Tail):
    id: str = ""

    def fields_of(self, row: Json) -> Json:
        return {"id": string(row, "uuid")} if row.get("promptSource") == "sdk" else {}


@dataclass
class _Mode(Tail):
    at: float = 0
    mode: str = ""

    def fields_of(self, row: Json) -> Json:
        is_prompt = row.get("type") == "user" and not row.get("isSidechain")
        mode = string(row, "permissionMode")
        return {"at": time_of(row), "mode": mode} if is_prompt and mode else {}


class _Tails(NamedTuple):
    latest: _Latest
    host_prompt: _HostPrompt
    mode: _Mode


@lru_cache(maxsize=2048)
def _tails(_transcript: Path) -> _Tails:
    return _Tails(_Latest(), _HostPrompt(), _Mode())


def turn_ended_since(transcript: Path, moment_ms: float) -> bool:
    """Whether the main turn is over, which the registry does not tell while a background subagent runs."""
    (latest := _tails(transcript).latest).catch_up(transcript)
    return latest.turn_ended_at * 1000 >= moment_ms > 0


def continued_in(transcript: Path) -> str:
    """The id under which `/background` took the conversation on, unless it has had a turn here since."""
    (latest := _tails(transcript).latest).catch_up(transcript)
    return latest.continued_in


def host_prompt(transcript: Path) -> str:
    """The id of the last prompt from a program that hosts the session, such as an editor."""
    (prompt := _tails(transcript).host_prompt).catch_up(transcript)
    return prompt.id


def last_mode(transcript: Path) -> tuple[float, str]:
    """When the last turn began, in Unix seconds, and its permission mode."""
    (last := _tails(transcript).mode).catch_up(transcript)
    return last.at, last.mode


class Mark(NamedTuple):
    offset: int
    status_at: float  # the registry's `statusUpdatedAt` then
    home: str  # Claude Code's config folder
    file: str = ""  # where it is or will be. Earlier releases may leave it empty
    inode: int = 0  # 0 if there was no transcript yet
    at: float = 0  # in Unix seconds
    was_busy: bool = False  # so the registry said, whether or not the turn was over

    @classmethod
    def of(cls, file: Path, status_at: float, home: Path, *, was_busy: bool = False) -> "Mark":
        return cls(end_of(file), status_at, str(home), str(file), _inode(file), time.time(), was_busy)


def may_be_moved(mark: Mark, tool_use_id: str, seconds: float, env: Mapping[str, str]) -> bool:
    """Whether a call that began at this mark may be in the background. The row that says so is written late."""
    try:
        moved_after = float(env[_MOVED_AFTER_VARIABLE]) / 1000
    except (KeyError, ValueError):
        moved_after = _MOVED_AFTER
    if 0 < moved_after < seconds + _HEAD_START:
        return True
    return any(tasks.is_moved_call(row, tool_use_id) for row in rows_backwards(Path(mark.file), mark.offset))


class Holder(NamedTuple):
    """The process that was offered a message, as it is now."""

    idle_since: float  # in milliseconds; 0 if it is not idle, or holds the message for its person
    moved_to: Path | None  # the transcript of the other conversation that it has open
    was_held: bool = False  # it has held the message for its person, which changes its status with no turn


class TranscriptFollower:
    """Finds the transcript that shows a message, and tells when the lack of one proves nothing."""

    def __init__(self, message_id: str, offer: Offer, holder: Callable[[Process], Holder | None]) -> None:
        self._message_id, self._offer, self._holder = message_id, offer, holder
        self._mark = Mark(**offer.mark)
        self._copies = Copies(self._begin_reading)
        self._readers: list[work.Reader] = []
        self._visited: set[Path] = set()
        self._searched_at: float = 0
        self._is_unconfirmed = False
        self._rests_since: float = 0  # in Unix seconds, once all its rows must be on disk; infinite if it has exited

    async def read(self) -> Trace:
        process = self._offer.process
        holder = self._holder(process) if process else None  # before the read, so that the record is the later word
        has_exited = bool(process and not processes.is_alive(process))
        idle_since = holder.idle_since / 1000 if holder else 0
        self._rests_since = math.inf if has_exited else idle_since if time.time() > idle_since + WRITTEN_WITHIN else 0
        if holder and holder.moved_to:  # with no hook to vet it, held mail runs in whichever conversation is open
            self._visited.add(holder.moved_to)
        trace = await self._copies.read(self._candidates())
        if not self._copies.is_found and (has_exited or self._is_search_due(holder)):
            await projects.search(Path(self._mark.home), self._offer.holder.name)
            self._searched_at = time.time()
            trace = await self._copies.read(self._candidates())
        if trace.seen:  # its tasks end with its process
            return trace._replace(awaited="", expects_more=False) if has_exited else trace
        if not has_exited and any(reader.is_queued for reader in self._readers):
            raise Unreachable("the result of its call waits in its queue")
        if has_exited:  # what never reached its transcript is no part of the conversation when that is resumed
            self._is_unconfirmed |= not self._is_intact()
        elif holder and self._has_had_an_unrecorded_turn(holder):
            if time.time() < holder.idle_since / 1000 + WRITTEN_WITHIN and not self._is_unconfirmed:
                raise Unreachable("its last turn is not in its transcript yet")
            self._is_unconfirmed = True
        return UNCONFIRMED if self._is_unconfirmed else trace

    def _has_had_an_unrecorded_turn(self, holder: Holder) -> bool:
        if holder.idle_since <= self._mark.status_at:
            return False
        return not ((holder.was_held or self._shows_a_turn()) and self._is_intact())

    def _is_search_due(self, holder: Holder | None) -> bool:
        """Once a row is overdue since the offer or the last turn, and again each time that this delay has doubled."""
        now = time.time()
        delay = abs(now - max(self._mark.at, holder.idle_since / 1000 if holder else 0))  # the clock may be set back
        return delay >= OVERDUE_AFTER and abs(now - self._searched_at) > min(delay / 2, _LONGEST_BETWEEN_SEARCHES)

    def _candidates(self) -> Iterator[Path]:
        if self._mark.file:
            yield Path(self._mark.file)
        for copy in projects.copies(Path(self._mark.home), self._offer.holder.name):
            file = projects.of_child(copy, self._offer.holder.child)
            is_newer = projects.written_at(file) + 1 >= self._mark.status_at / 1000  # its clock is coarser
            if is_newer or self._is_marked(file):
                yield file
        yield from self._visited

    def _begin_reading(self, file: Path) -> work.Reader:
        place = self._message_id, self._offer, file, self._mark.offset if self._is_marked(file) else 0
        if self._offer.is_quiet:
            self._readers.append(work.NoteReader(*place))
        elif self._offer.via is Via.TURN:
            self._readers.append(work.WorkReader(*place, is_done_since=lambda moment: self._rests_since > moment))
        else:
            self._readers.append(work.ResultReader(*place))
        return self._readers[-1]

    def _is_marked(self, file: Path) -> bool:
        """Whether this is the file that was marked, under whatever name, and has not been cut short."""
        return 0 < _inode(file) == self._mark.inode and end_of(file) >= self._mark.offset

    def _is_intact(self) -> bool:
        return not self._mark.inode or any(map(self._is_marked, self._candidates()))

    def _shows_a_turn(self) -> bool:
        # The turn may have been its parent's alone. And another hook may have blocked the prompt that a note was for.
        if self._offer.holder.child or self._offer.is_quiet:
            return bool(self._readers)
        if self._mark.was_busy and turn_ended_since(Path(self._mark.file), self._mark.status_at):
            return True  # the one that made it busy, all of whose rows may lie before the mark
        return any(reader.last_message_at * 1000 > self._mark.status_at for reader in self._readers)
