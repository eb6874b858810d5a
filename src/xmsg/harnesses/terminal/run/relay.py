"""Joins the person's terminal to the agent's pty: bytes, size, signals, job control and the exit status."""

import fcntl
import os
import select
import signal
import termios
import tty
from collections.abc import Sequence
from contextlib import suppress
from typing import NoReturn

from xmsg.harnesses.terminal.run import job
from xmsg.harnesses.terminal.run.connection import DaemonConnection
from xmsg.harnesses.terminal.run.pty import PtyKeyboard
from xmsg.harnesses.terminal.run.streams import Keys

_FORWARDED = (
    signal.SIGHUP, signal.SIGINT, signal.SIGQUIT, signal.SIGTERM, signal.SIGTSTP, signal.SIGUSR1, signal.SIGUSR2,
)  # fmt: skip
_CHUNK = 64 * 1024
_MOMENT = 0.02  # how long the rest of an escape sequence is waited for
_SPECIAL_KEYS = 6  # in the result of tcgetattr


class _HungUp(Exception):
    """The person's terminal has gone."""


def run(argv: Sequence[str], name: str) -> NoReturn:
    """Run an agent, and end as it ends. Raises OSError if there is no pty to be had."""
    job.end_like(_Relay(argv, name).run())


class _Relay:
    def __init__(self, argv: Sequence[str], name: str) -> None:
        self._master, self._slave = os.openpty()
        self._modes = termios.tcgetattr(0) if os.isatty(0) else None
        if self._modes:
            termios.tcsetattr(self._slave, termios.TCSANOW, self._modes)
        termios.tcsetwinsize(self._slave, (24, 80))
        self._resize()
        self._job = job.start(argv, self._slave)
        os.set_blocking(self._master, False)
        self._keyboard = PtyKeyboard(self._master, os.ttyname(self._slave), self._job.pid)
        program = os.fsencode(os.path.basename(argv[0])).decode(errors="replace")
        self._connection = DaemonConnection(self._keyboard, self._job.pid, program, name)
        self._keys = Keys()
        self._input_open = True

    def run(self) -> int:
        """Returns the agent's wait status."""
        signals, wakeup = os.pipe()
        os.set_blocking(wakeup, False)
        signal.set_wakeup_fd(wakeup)
        for number in (*_FORWARDED, signal.SIGCHLD, signal.SIGCONT, signal.SIGWINCH):
            signal.signal(number, lambda *_: None)
        os.write(wakeup, bytes([signal.SIGCHLD]))  # it may have ended already
        try:
            self._take_terminal()
            self._connection.start()
            while (status := self._step(signals)) is None:
                self._connection.notice()
            return status
        except _HungUp:
            return signal.SIGHUP  # exiting closes the pty, which hangs up on the agent in turn
        finally:
            self._leave_terminal()

    def _step(self, signals: int) -> int | None:
        keyboard = self._keyboard
        readers = [signals, self._master, *([0] if self._input_open and keyboard.backlog < _CHUNK else [])]
        timeout = _MOMENT if self._keys.rest or keyboard.holds_keys else None
        readable, writable, _ = select.select(readers, [self._master] if keyboard.backlog else [], [], timeout)
        if 0 in readable:
            self._read_keys()
        else:
            keyboard.from_person([] if readable or writable else self._keys.pause())
        if writable:
            with suppress(BlockingIOError):
                keyboard.pass_on()
        if self._master in readable:
            self._show()
        for number in os.read(signals, _CHUNK) if signals in readable else ():
            if (status := self._handle(number)) is not None:
                return status
        return None

    def _handle(self, number: int) -> int | None:
        if number == signal.SIGWINCH:
            self._resize()
        elif number == signal.SIGCONT:
            self._take_terminal()
        elif number in _FORWARDED:
            self._job.signal(number)
        elif (child := os.waitpid(self._job.monitor, os.WNOHANG | os.WUNTRACED))[0]:
            for _ in range(64):  # bounded, since what it left running may write on
                if not self._show():
                    break
            if not os.WIFSTOPPED(child[1]):
                return child[1]
            self._suspend()
        return None

    def _suspend(self) -> None:
        self._leave_terminal()
        handler = signal.signal(signal.SIGTSTP, signal.SIG_DFL)
        os.killpg(0, signal.SIGTSTP)  # the whole job, as Ctrl-Z would; returns after `fg`
        signal.signal(signal.SIGTSTP, handler)
        self._take_terminal()
        self._job.resume()

    def _read_keys(self) -> None:
        try:
            data = os.read(0, _CHUNK)
        except BlockingIOError:
            return
        except OSError:
            data = b""
        if not data:
            if self._modes:
                raise _HungUp
            self._input_open = False  # a pipe or a file; twice, since the first may only end a line
            data = termios.tcgetattr(self._slave)[_SPECIAL_KEYS][termios.VEOF] * 2
        self._keyboard.from_person(self._keys.feed(data))

    def _show(self) -> bool:
        """Pass on some of the agent's output; False if there is none."""
        try:
            data = rest = os.read(self._master, _CHUNK)
        except OSError:
            return False
        self._keyboard.from_agent(data)
        while rest:
            try:
                rest = rest[os.write(1, rest) :]
            except BlockingIOError:
                select.select([], [1], [])
            except OSError:
                raise _HungUp from None
        return bool(data)

    def _take_terminal(self) -> None:
        if self._modes:
            with suppress(termios.error):
                tty.setraw(0, termios.TCSADRAIN)
        self._resize()

    def _leave_terminal(self) -> None:
        if self._modes:
            with suppress(termios.error):
                termios.tcsetattr(0, termios.TCSADRAIN, self._modes)

    def _resize(self) -> None:
        for stream in (0, 1, 2):
            with suppress(OSError):  # by ioctl, which has the size in pixels too
                fcntl.ioctl(self._master, termios.TIOCSWINSZ, fcntl.ioctl(stream, termios.TIOCGWINSZ, bytes(8)))
                return
