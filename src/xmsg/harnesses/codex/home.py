"""Codex's folder, with its locks, socket, rollouts and threads' names, and the processes that hold those locks."""

import asyncio
import os
import re
import time
from collections.abc import Sequence
from contextlib import suppress
from datetime import date, timedelta
from enum import Enum, auto
from functools import lru_cache
from pathlib import Path
from typing import NamedTuple

from xmsg import paths
from xmsg.core.messages import Process
from xmsg.harnesses.records import rows_from
from xmsg.system import locks, processes

THREAD_ID = re.compile(r"[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}")
_FIRST_RELEASE = date(2025, 4, 1)
_DAY = timedelta(days=1)
_CLOCK_TICK = 2.0  # seconds; two changes within one tick of a file system's clock leave a folder's time the same
_ONE_SHOT_COMMANDS = ("exec", "e", "review")
_OPTIONS_WITH_VALUES = (
    "-a", "--ask-for-approval", "-C", "--cd", "-c", "--config", "-i", "--image", "-m", "--model", "-p", "--profile",
    "-s", "--sandbox", "--add-dir", "--disable", "--enable", "--local-provider",
)  # fmt: skip


class Lock(NamedTuple):
    holder: Process
    taken_at: float  # Codex makes the file anew each time it loads the thread


class Home:
    def __init__(self, path: Path) -> None:
        self.path = path
        self.locks_folder = self.path / "thread-writer-locks"
        self.socket = self.path / "app-server-control/app-server-control.sock"
        self.own_servers: set[int] = set()  # the pids of the private servers that xmsg is running here
        self.expects_lock = False  # at the last look, Codex had made a lock file and not yet locked it
        self._names: dict[str, str] = {}
        self._names_version, self._names_offset = (0, 0, 0), 0
        self._locks: dict[str, Lock] = {}

    async def locks(self) -> dict[str, Lock]:
        """The loaded threads. A lock file proves nothing unless it is held: kill -9 leaves it behind."""
        taken_at = {}
        for file in self.locks_folder.glob("*.lock"):
            with suppress(OSError):
                if THREAD_ID.fullmatch(file.stem):
                    taken_at[file] = file.stat().st_mtime
        # Reading the kernel's locks takes 8 ms, and a holder lets go only by dying or deleting its file.
        known = {thread: lock.taken_at for thread, lock in self._locks.items()}
        are_same_files = known == {file.stem: at for file, at in taken_at.items()}
        if not (are_same_files and all(processes.is_alive(lock.holder) for lock in self._locks.values())):
            pids = await asyncio.to_thread(locks.holders, taken_at)
            held = ((file, processes.find(pid)) for file, pid in pids.items())
            self._locks = {file.stem: Lock(holder, taken_at[file]) for file, holder in held if holder}
        self.expects_lock = any(locks.may_be_taken_soon(file) for file in taken_at if file.stem not in self._locks)
        return self._locks

    def is_locked_since(self, thread: str, taken_at: float) -> bool:
        """False once the thread has been closed or loaded anew."""
        with suppress(OSError):
            return (self.locks_folder / f"{thread}.lock").stat().st_mtime == taken_at
        return False

    def name_of(self, thread: str) -> str:
        """Empty until Codex or the person has named it. The first prompt, which Codex shows instead, is private."""
        index = self.path / "session_index.jsonl"
        with suppress(OSError):
            stat = index.stat()
            if (version := (stat.st_ino, stat.st_mtime_ns, stat.st_size)) != self._names_version:
                inode, _, size = self._names_version
                if stat.st_ino != inode or stat.st_size <= size:  # it was not just appended to
                    self._names, self._names_offset = {}, 0
                for row, self._names_offset in rows_from(index, self._names_offset):  # noqa: B020
                    if row and isinstance(key := row.get("id"), str) and isinstance(row.get("thread_name"), str):
                        self._names[key] = row["thread_name"]
                self._names_version = version
        return self._names.get(thread, "")

    def day_folder(self, day: date) -> Path:
        return self.path / f"sessions/{day:%Y/%m/%d}"

    def rollouts(self, thread: str, since: date | None = None) -> list[Path]:
        """A thread's rollouts, oldest first: all, or at least those begun on or after `since`.

        It has none until its first turn. Each time the person goes back to an earlier prompt, it goes on in a new file,
        `rollout-<time>-<thread>_<a rising id>.jsonl`, in the folder of that day.
        """
        found: list[Path] = []
        day = (since or _created_on(thread)) - _DAY  # Codex's time zone may not be ours
        while day <= date.today() + _DAY:
            found += _matching(self.day_folder(day), thread)
            day += _DAY
        return sorted(found, key=revision)

    def archived_rollouts(self, thread: str) -> list[Path]:
        return sorted(_matching(self.path / "archived_sessions", thread), key=revision)


def revision(rollout: Path) -> str:
    """What orders one thread's rollouts; empty for its first."""
    return rollout.stem.partition("_")[2]


def _matching(folder: Path, thread: str) -> Sequence[Path]:
    """A folder is listed again only when it has changed, or may have."""
    try:
        changed_at, now = folder.stat().st_ctime, time.time()
        return _listed(folder, thread, changed_at if now > changed_at + _CLOCK_TICK else now)
    except OSError:
        return ()


@lru_cache(maxsize=1024)
def _listed(folder: Path, thread: str, _version: float) -> Sequence[Path]:
    return [folder / name for name in os.listdir(folder) if f"-{thread}" in name and name.endswith(".jsonl")]


def _created_on(thread: str) -> date:
    """A version 7 UUID starts with the time, which spares a search through all of history."""
    if thread[14:15] != "7":
        return _FIRST_RELEASE
    seconds = int(thread[:13].replace("-", ""), 16) // 1000
    return max(_FIRST_RELEASE, min(date.today(), date.fromtimestamp(min(seconds, 2**33))))


class Mode(Enum):
    SHARED = auto()  # a server with a socket: the one that terminals share, or one that `start` gave a thread
    ALONE = auto()  # a terminal with --no-daemon or -c, or an editor's own server
    ONE_SHOT = auto()


class Holder(NamedTuple):
    process: Process
    mode: Mode
    program: str
    cwd: str
    listen: str = ""  # its socket, if that is not the usual one
    is_terminal: bool = False  # it shows one of its threads itself

    @property
    def serves_worker(self) -> bool:
        return Path(self.listen).parent == Path(paths.state_dir())

    def socket_in(self, home: Home) -> Path | None:
        if self.mode is not Mode.SHARED:
            return None
        return Path(self.cwd, self.listen) if self.listen else home.socket


def _socket_named(argv: Sequence[str]) -> str | None:
    """The PATH in `--listen unix://PATH`, which may be empty."""
    return next((found[1] for word in argv if (found := re.fullmatch(r"(?:--listen=)?unix://(.*)", word))), None)


def mode_of(argv: Sequence[str]) -> Mode:
    """The command line tells. The rollout only says what kind of process began the thread."""
    words = iter(argv[1:])
    for word in words:
        if word in _OPTIONS_WITH_VALUES:
            next(words, None)
        elif word in _ONE_SHOT_COMMANDS:
            return Mode.ONE_SHOT
        elif word == "app-server":
            return Mode.SHARED if "--managed-daemon" in argv or _socket_named(argv) is not None else Mode.ALONE
        elif word == "--" or not word.startswith("-"):
            break
    return Mode.ALONE


def holder_of(process: Process) -> Holder | None:
    """None if it has gone, or is another user's."""
    import psutil

    try:
        found = psutil.Process(process.pid)
        argv = found.cmdline()
        mode = mode_of(argv)
        is_terminal = mode is Mode.ALONE and "app-server" not in argv and "mcp-server" not in argv
        return Holder(process, mode, found.exe(), found.cwd(), _socket_named(argv) or "", is_terminal)
    except (psutil.Error, OSError):
        return None


def nearest_one_shot(ancestry: Sequence[Process]) -> Holder | None:
    for holder in filter(None, map(holder_of, ancestry)):
        if holder.mode is Mode.ONE_SHOT and "codex" in os.path.basename(holder.program):
            return holder
    return None
