"""Terminal devices, from a process that they do not control."""

import os
import subprocess
import sys
from collections.abc import Iterator
from contextlib import contextmanager


@contextmanager
def opened(tty: str) -> Iterator[int]:
    """Only ever for a moment: a terminal emulator keeps its window for as long as the device is open."""
    handle = os.open(tty, os.O_RDWR | os.O_NOCTTY | os.O_NONBLOCK)
    try:
        yield handle
    finally:
        os.close(handle)


def is_foreground(pid: int) -> bool:
    """Whether the process is in the foreground job of its terminal. tcgetpgrp answers only within that session."""
    if sys.platform == "linux":
        with open(f"/proc/{pid}/stat", "rb", buffering=0) as stat:
            fields = stat.read(4096).rpartition(b")")[2].split()
        groups = fields[2:3] + fields[5:6]
    else:
        argv = ["/bin/ps", "-o", "pgid=", "-o", "tpgid=", "-p", str(pid)]
        groups = subprocess.run(argv, capture_output=True, check=False).stdout.split()
    return len(groups) == 2 and groups[0] == groups[1]
