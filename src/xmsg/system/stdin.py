"""Whether standard input was given to this very command, as by `|` or `<`, or only inherited, as in a loop or a hook.

Nothing in a descriptor says so. But a shell sets up a command's own input after it has forked, so the input is
inherited if the parent has the same.
"""

import os
import stat
import sys
from contextlib import suppress
from enum import Enum, auto

# These redirect in their own process before they fork, and keep the descriptor that they replaced at 10 or above.
_REDIRECTING_SHELLS, _FIRST_SAVED = ("dash", "busybox"), 10


class Input(Enum):
    NONE = auto()  # a terminal, /dev/null, or an empty socket, which an agent's shell may hold open for ever
    OWN = auto()
    INHERITED = auto()
    UNCLEAR = auto()  # the shell is another user's, as beyond sudo


def whose() -> Input:
    try:
        mode = os.fstat(0).st_mode
    except OSError:
        return Input.NONE
    if not (stat.S_ISFIFO(mode) or stat.S_ISREG(mode) or (stat.S_ISSOCK(mode) and has_unread())):
        return Input.NONE
    parent = shell = os.getppid()
    while beyond := _beyond_wrapper(shell):
        shell = beyond
    if (theirs := _input_of(shell)) is None:  # sshd, cron or a container's runtime, which made it for this command
        return Input.OWN if shell == parent else Input.UNCLEAR
    if theirs != _input_of(os.getpid()):
        return Input.OWN
    return Input.OWN if stat.S_ISREG(mode) and _has_just_redirected(shell) else Input.INHERITED


def has_unread() -> bool:
    import fcntl
    import termios

    with suppress(OSError):
        return any(fcntl.ioctl(0, termios.FIONREAD, bytes(4)))
    return False


def _beyond_wrapper(pid: int) -> int:
    """Its parent, if it is a program such as `timeout` or `uv run`, which was given this command to run. Else 0."""
    words, parent = _command_and_parent(pid)
    arguments = sys.argv[1:]
    return parent if words[-len(arguments) :] == arguments else 0


def _command_and_parent(pid: int) -> tuple[list[str], int]:
    if sys.platform == "linux":  # importing psutil would double the time of a send
        with suppress(OSError), open(f"/proc/{pid}/cmdline", "rb") as words, open(f"/proc/{pid}/stat", "rb") as facts:
            return os.fsdecode(words.read()).split("\0")[:-1], int(facts.read().rpartition(b")")[2].split()[1])
    else:
        import psutil

        with suppress(psutil.Error):
            return psutil.Process(pid).cmdline(), psutil.Process(pid).ppid()
    return [], 0


def _input_of(pid: int) -> object:
    """Equal for two processes with the same standard input. None if that may not be seen."""
    if sys.platform == "linux":
        with suppress(OSError):
            found = os.stat(f"/proc/{pid}/fd/0")
            return found.st_dev, found.st_ino
    else:
        import subprocess

        with suppress(OSError):  # after the pid: the type, the device or the pipe's address, and the inode
            shown = subprocess.run(["lsof", "-a", "-d0", f"-p{pid}", "-FtdDi"], capture_output=True, check=False)
            return shown.stdout.split()[1:] or None
    return None


def _has_just_redirected(shell: int) -> bool:
    """For `command < file`. A loop over a file would have read its first line by now."""
    with suppress(OSError):
        program = os.path.basename(os.readlink(f"/proc/{shell}/exe"))
        if program not in _REDIRECTING_SHELLS or os.lseek(0, 0, os.SEEK_CUR):
            return False
        script = {os.path.basename(word) for word in _command_and_parent(shell)[0]}
        for link in (f"/proc/{shell}/fd/{fd}" for fd in os.listdir(f"/proc/{shell}/fd") if int(fd) >= _FIRST_SAVED):
            if os.lstat(link).st_mode & stat.S_IRUSR and os.path.basename(os.readlink(link)) not in script:
                return True
    return False
