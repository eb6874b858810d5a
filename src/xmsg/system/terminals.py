"""Terminal devices, from a process that they do not control."""

import os
import subprocess
import sys
from collections.abc import Iterator
from contextlib import contextmanager

_PSEUDO_TERMINALS = 136  # their major number on Linux


@contextmanager
def opened(tty: str) -> Iterator[int]:
    """Only ever for a moment: a terminal emulator keeps its window for as long as the device is open."""
    handle = os.open(tty, os.O_RDWR | os.O_NOCTTY | os.O_NONBLOCK)
    try:
        yield handle
    finally:
        os.close(handle)


def of(pid: int) -> str:
    """The process's terminal; empty if it has none. psutil knows only the devices that existed when it first looked."""
    if sys.platform == "linux":
        device = int(_stat(pid)[4]) & 0xFFFFFFFF
        if os.major(device) == _PSEUDO_TERMINALS:
            return f"/dev/pts/{os.minor(device)}"
        name = device and os.path.basename(os.readlink(f"/sys/dev/char/{os.major(device)}:{os.minor(device)}"))
    else:
        name = "".join(_ps(pid, "tty")).strip("?")
    return f"/dev/{name}" if name else ""


def is_foreground(pid: int) -> bool:
    """Whether the process is in the foreground job of its terminal. tcgetpgrp answers only within that session."""
    groups = _stat(pid)[2:6:3] if sys.platform == "linux" else _ps(pid, "pgid", "tpgid")
    return len(groups) == 2 and groups[0] == groups[1]


def is_computing(pid: int) -> bool:
    """Whether any thread of the process runs, or waits for a CPU or the disk."""
    if sys.platform == "linux":
        return any(_stat(int(thread))[0] in "RD" for thread in os.listdir(f"/proc/{pid}/task"))
    return "".join(_ps(pid, "state")).startswith(("R", "U"))


def _stat(pid: int) -> list[str]:
    """The fields that follow the name: state, parent, group, session, terminal, its foreground group, …"""
    with open(f"/proc/{pid}/stat", "rb", buffering=0) as stat:
        return stat.read(4096).rpartition(b")")[2].decode().split()


def _ps(pid: int, *columns: str) -> list[str]:
    argv = ["/bin/ps", *(word for column in columns for word in ("-o", f"{column}=")), "-p", str(pid)]
    return subprocess.run(argv, capture_output=True, text=True, check=False).stdout.split()
