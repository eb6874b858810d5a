"""The agent, as a job on a pty of its own.

The kernel ignores Ctrl-Z for a job whose parent is in another session. So a monitor leads the pty's session and stands
in for the shell there. It stops when the agent stops, and ends as the agent ends.
"""

import fcntl
import os
import resource
import signal
import termios
from collections.abc import Sequence
from contextlib import suppress
from typing import NamedTuple, NoReturn


class Job(NamedTuple):
    pid: int  # of the agent, and of its process group
    monitor: int

    def signal(self, number: int) -> None:
        with suppress(OSError):
            (os.killpg if number == signal.SIGTSTP else os.kill)(self.pid, number)

    def resume(self) -> None:
        os.kill(self.monitor, signal.SIGCONT)


def start(argv: Sequence[str], tty: int) -> Job:
    """Call before any thread starts."""
    answer, tell = os.pipe()
    if not (monitor := os.fork()):
        try:
            _monitor(argv, tty, tell)
        finally:
            os._exit(126)
    os.close(tell)
    with open(answer, "rb") as pipe:  # it ends when the agent's program has replaced Python
        pid = pipe.read()
    if not pid:
        raise OSError("the pty could not be made a controlling terminal")
    return Job(int(pid), monitor)


def end_like(status: int) -> NoReturn:
    """Exit with the code in this wait status, or die of its signal."""
    if (code := os.waitstatus_to_exitcode(status)) < 0:
        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
        with suppress(OSError):  # SIGKILL has no handler to reset
            signal.signal(-code, signal.SIG_DFL)
        os.kill(os.getpid(), -code)
    os._exit(code if code >= 0 else 128 - code)


def _monitor(argv: Sequence[str], tty: int, tell: int) -> NoReturn:
    os.setsid()
    fcntl.ioctl(tty, termios.TIOCSCTTY, 0)
    for stream in (0, 1, 2) if os.isatty(2) else (0, 1):
        os.dup2(tty, stream)
    signal.signal(signal.SIGTTOU, signal.SIG_IGN)  # or tcsetpgrp would stop its caller
    if not (agent := os.fork()):
        _become(argv, tell)
    os.closerange(3, max(tty, tell) + 1)  # the pty's other end too, so that the agent is hung up on if `xmsg run` dies
    while os.WIFSTOPPED(status := os.waitpid(agent, os.WUNTRACED)[1]):
        os.kill(os.getpid(), signal.SIGSTOP)
        os.killpg(agent, signal.SIGCONT)
    with suppress(OSError):
        os.tcsetpgrp(0, os.getpid())  # or what the agent left running would be hung up on
    end_like(status)


def _become(argv: Sequence[str], tell: int) -> NoReturn:
    os.setpgid(0, 0)
    os.tcsetpgrp(0, os.getpid())
    os.write(tell, str(os.getpid()).encode())
    for number in (signal.SIGTTOU, signal.SIGPIPE, signal.SIGXFSZ):  # Python ignores the last two
        signal.signal(number, signal.SIG_DFL)
    try:
        os.execvp(argv[0], list(argv))
    except OSError as error:
        os.write(2, os.fsencode(f"xmsg run: cannot run {argv[0]}: {error.strerror}. Check its name and your PATH.\n"))
        os._exit(127 if isinstance(error, FileNotFoundError) else 126)
