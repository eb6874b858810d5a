"""Which processes live, and whose children they are."""

import asyncio
import calendar
import errno
import os
import select
import sys
import time
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from pathlib import Path

from xmsg.core.messages import Process

SHORTAGES = (errno.EMFILE, errno.ENFILE, errno.ENOMEM)
_DEEPEST = 64  # ancestors; also ends a walk that pid reuse has bent into a ring
_MONTHS = ("Jan", "Feb", "Mar", "Apr", "May", "Jun", "Jul", "Aug", "Sep", "Oct", "Nov", "Dec")


def _inspect_linux(pid: int) -> tuple[str, int] | None:
    try:
        with open(f"/proc/{pid}/stat", "rb", buffering=0) as stat:
            fields = stat.read(4096).rpartition(b")")[2].split()  # the name before it may hold anything
        # A zombie with threads left still runs them.
        return None if fields[0] in b"ZX" and fields[17] in b"01" else (fields[19].decode(), int(fields[1]))
    except (FileNotFoundError, ProcessLookupError, PermissionError, IndexError):
        return None


def _inspect_portable(pid: int) -> tuple[str, int] | None:
    import psutil

    try:
        process = psutil.Process(pid)
        # The kernel's own figure, which `ps` shows too. The public create_time() shifts it when the clock has been set.
        start = process._proc.create_time(monotonic=True)  # type: ignore[attr-defined]
        return None if process.status() == psutil.STATUS_ZOMBIE else (str(int(start)), process.ppid())
    except (psutil.Error, ValueError, OverflowError):
        return None


def _inspect(pid: int) -> tuple[str, int] | None:
    """The start time and the parent's pid; None if no such process lives."""
    return _inspect_linux(pid) if sys.platform == "linux" else _inspect_portable(pid)


def find(pid: int) -> Process | None:
    """The live process with this pid. Its `start` is in clock ticks on Linux, and in Unix seconds on macOS."""
    with suppress(OSError):
        if found := _inspect(pid):
            return Process(pid, found[0])
    return None


def is_suspended(process: Process) -> bool:
    """Whether a signal has stopped it, as Ctrl-Z does."""
    import psutil

    try:
        return psutil.Process(process.pid).status() == psutil.STATUS_STOPPED
    except (psutil.Error, OSError):
        return False


def is_alive(process: Process) -> bool:
    try:
        found = _inspect(process.pid)
    except OSError as error:  # being out of descriptors or memory proves no death
        return error.errno in SHORTAGES
    return bool(found and found[0] == process.start)


def start_from_text(text: str) -> str:
    """A start time as other programs record it: ticks on Linux, and on macOS `ps -o lstart` text in UTC."""
    with suppress(ValueError):
        _, month, day, clock, year = text.split()
        hour, minute, second = map(int, clock.split(":"))
        return str(calendar.timegm((int(year), _MONTHS.index(month) + 1, int(day), hour, minute, second)))
    return text


def ancestry(pid: int) -> tuple[Process, ...]:
    """The process, its parent, and so on; empty if that cannot be known."""
    line: list[Process] = []
    try:
        while pid > 0 and len(line) < _DEEPEST and (found := _inspect(pid)):
            line.append(Process(pid, found[0]))
            pid = found[1]
    except OSError:  # half a line could leave out the agent
        return ()
    return tuple(line)


def environment(process: Process) -> dict[str, str]:
    """The variables that it was started with; empty if the system does not show them."""
    import psutil

    try:
        found = psutil.Process(process.pid).environ()
    except (psutil.Error, OSError):
        return {}
    return found if is_alive(process) else {}


@cache
def pid_domain() -> tuple[str, str]:
    """This machine's id and pid namespace, within which a pid means something; each empty if unknown."""
    machine = namespace = ""
    with suppress(OSError):
        machine = Path("/etc/machine-id").read_text().strip()
    with suppress(OSError):
        namespace = os.readlink("/proc/self/ns/pid")
    return machine, namespace


def on_exit(process: Process, callback: Callable[[], None]) -> Callable[[], None]:
    """Call back once when `process` exits, which after `kill -9` no file shows. Returns what ends the watch."""
    loop = asyncio.get_running_loop()
    try:
        handle = _exit_handle(process.pid)
    except OSError:  # gone already, or a system that cannot tell: the sweep finds out
        handle = None

    def forget() -> None:
        nonlocal handle
        if handle is not None:
            loop.remove_reader(handle)
            os.close(handle)
            handle = None

    def exited() -> None:
        forget()
        callback()

    if not is_alive(process):
        loop.call_soon(exited)
    elif handle is not None:
        loop.add_reader(handle, exited)
    return forget


def _exit_handle(pid: int) -> int:
    """A file descriptor that turns readable when the process exits."""
    if sys.platform == "linux":
        if hasattr(os, "pidfd_open"):
            return os.pidfd_open(pid)
        import ctypes  # a Python built for old kernels, as conda's is, lacks the function but can make the call

        if (handle := int(ctypes.CDLL(None).syscall(434, pid, 0))) < 0:  # pidfd_open's number on x86 and Arm
            raise OSError("no pidfd")
        return handle
    else:  # noqa: RET505 (mypy skips the other platform's branch only in this form)
        queue = select.kqueue()
        queue.control([select.kevent(pid, select.KQ_FILTER_PROC, select.KQ_EV_ADD, select.KQ_NOTE_EXIT)], 0)
        return os.dup(queue.fileno())


def uptime() -> float:
    """Seconds on a clock that nobody can set, and that runs on while the machine sleeps."""
    return time.clock_gettime(getattr(time, "CLOCK_BOOTTIME", time.CLOCK_MONOTONIC))
