"""File locks: taking our own, and finding who holds a harness's without ever taking it."""

import fcntl
import os
import struct
import sys
import time
from collections.abc import Iterable, Iterator
from contextlib import suppress
from functools import partial
from pathlib import Path

_TAKEN_WITHIN = 5.0  # seconds from making a lock file to locking it, on a machine that is very busy
_READ = 3072  # bytes; less than a page, so that it is we who decide where the kernel breaks off
_FLOCK = struct.Struct("qqihh")  # macOS's struct flock: start, length, pid, type, whence

_last_holders: dict[str, int] = {}  # by real path, on macOS


def take(file: Path) -> int | None:
    """Lock `file` for as long as the returned descriptor is open; None if another process has it."""
    handle = os.open(file, os.O_RDWR | os.O_CREAT | os.O_CLOEXEC, 0o600)
    try:
        fcntl.flock(handle, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        os.close(handle)
        return None
    return handle


def holders(files: Iterable[Path]) -> dict[Path, int]:
    """The pid that holds an flock on each of `files` that has one."""
    files = list(files)
    if not files:
        return {}
    return _holders_linux(files) if sys.platform == "linux" else _holders_macos(files)


def may_be_taken_soon(file: Path) -> bool:
    """Whether a lock file that nobody holds is so new that its maker may be about to lock it.

    Locking changes nothing that a folder's watcher sees, so the caller has to look again by itself.
    """
    with suppress(OSError):
        return abs(time.time() - file.stat().st_mtime) < _TAKEN_WITHIN
    return False


def _holders_linux(files: list[Path]) -> dict[Path, int]:
    by_inode: dict[int, dict[str, int]] = {}
    for row in map(str.split, _kernel_list()):
        if row[1] == "FLOCK" and int(row[4]) > 0:
            device, _, inode = row[5].rpartition(":")
            by_inode.setdefault(int(inode), {})[device] = int(row[4])
    found = {}
    for file in files:
        with suppress(OSError):
            stat = file.stat()
            pids = by_inode.get(stat.st_ino, {})
            # On btrfs and overlayfs, stat and /proc/locks name different devices for one file.
            pid = pids.get(f"{os.major(stat.st_dev):02x}:{os.minor(stat.st_dev):02x}") or next(
                (pid for pid in pids.values() if _has_open(pid, file)), None
            )
            if pid:
                found[file] = pid
    return found


def _kernel_list() -> Iterator[str]:
    """Every lock, most of them twice.

    Each read goes on from a row's number, so it skips a row if an earlier lock has gone since the last. The second pass
    has its breaks halfway between those of the first.
    """
    for first_read in (_READ, _READ // 2):
        with open("/proc/locks", "rb", buffering=0) as listing:
            text = listing.read(first_read) + b"".join(iter(partial(listing.read, _READ), b""))
        yield from text.decode().splitlines()


def _has_open(pid: int, file: Path) -> bool:
    wanted = str(file.resolve())
    with suppress(OSError):
        for link in Path(f"/proc/{pid}/fd").iterdir():
            with suppress(OSError):
                if os.readlink(link) == wanted:
                    return True
    return False


def _holders_macos(files: list[Path]) -> dict[Path, int]:
    """macOS tells whether a file is locked, but not by whom. A harness has it open only while it holds the lock.

    Listing every process's open files is slow, so the last known holders come first, and are usually all it takes.
    """
    import psutil

    wanted = {os.path.realpath(file): file for file in files if _is_locked_macos(file)}
    found: dict[Path, int] = {}
    for pid in [*{_last_holders[path] for path in wanted if path in _last_holders}, *psutil.pids()]:
        if not wanted:
            break
        with suppress(psutil.Error):  # gone, or another user's
            for path in {one.path for one in psutil.Process(pid).open_files()} & wanted.keys():
                found[wanted.pop(path)] = _last_holders[path] = pid
    return found


def _is_locked_macos(file: Path) -> bool:
    with suppress(OSError), open(file, "rb") as opened:
        obstacle = fcntl.fcntl(opened, fcntl.F_GETLK, _FLOCK.pack(0, 0, 0, fcntl.F_WRLCK, os.SEEK_SET))
        return bool(_FLOCK.unpack(obstacle)[3] != fcntl.F_UNLCK)
    return False
