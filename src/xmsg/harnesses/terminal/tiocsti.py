"""The TIOCSTI ioctl as a keyboard. It reaches any terminal, but needs privilege and cannot read the screen."""

import errno
import fcntl
import os
import termios
import time

import psutil

from xmsg.core.addresses import Status
from xmsg.harnesses.terminal.keyboard import Keyboard, Readiness
from xmsg.system import terminals

# Linux moves a terminal's modification time only once in 8 seconds. Set back by more, it shows the very next write.
_SET_BACK = 16


class TiocstiKeyboard(Keyboard):
    def __init__(self, tty: str, agent: psutil.Process) -> None:
        super().__init__(tty, agent)
        self._stamp: int | None = None
        self._changed_at = self._watched_at = 0.0

    def press(self, keys: bytes) -> None:
        with terminals.opened(self.tty) as tty:
            for byte in keys:
                fcntl.ioctl(tty, termios.TIOCSTI, bytes([byte]))

    def readiness(self) -> Readiness:
        try:
            with terminals.opened(self.tty) as tty:
                fcntl.ioctl(tty, termios.TIOCSTI, 0)  # a null pointer: permission is checked first, and nothing typed
        except OSError as error:
            if error.errno in (errno.EPERM, errno.EACCES, errno.EIO):
                reason = "the kernel does not let the daemon use TIOCSTI: start the agent with `xmsg run` or in tmux"
                return Readiness(Status.UNREACHABLE, reason)
        return super().readiness()

    def last_output(self) -> float:
        stat = os.stat(self.tty)
        if stat.st_mtime_ns != self._stamp:
            self._changed_at = time.monotonic() - max(0, time.time() - stat.st_mtime - 8)
            self._stamp = min(stat.st_mtime_ns, (int(time.time()) - _SET_BACK) * 10**9)
            os.utime(self.tty, ns=(stat.st_atime_ns, self._stamp))
        return self._changed_at

    def watch(self) -> None:
        self._watched_at = self.last_output()

    def shown(self) -> str | None:
        return "" if self.last_output() == self._watched_at else None
