"""What the three keyboards share: a terminal, the agent on it, and the rule for when it may be typed into."""

import fcntl
import select
import struct
import termios
import time
from abc import ABC, abstractmethod
from contextlib import suppress
from typing import NamedTuple

import psutil

from xmsg.core.addresses import Status
from xmsg.harnesses.terminal.programs import GONE, family, is_shell
from xmsg.harnesses.terminal.sight import Sight
from xmsg.system import terminals

PASTE_START, PASTE_END = b"\x1b[200~", b"\x1b[201~"

QUIET = 1.5  # seconds without output before an agent counts as idle; the slowest spinner is a clock with seconds
_RETRY = 30.0  # seconds after a paste that did not show before it is tried again on the same screen
_LOCAL_MODES = 3  # in the result of tcgetattr


class Readiness(NamedTuple):
    status: Status
    reason: str = ""


READY = Readiness(Status.IDLE)
WORKING = Readiness(Status.BUSY)


class Keyboard(ABC):
    """A way to press keys for one agent. Any method may raise OSError once the terminal has gone."""

    def __init__(self, tty: str, agent: psutil.Process | None) -> None:
        self.tty, self.agent = tty, agent
        self.shown_at = 0.0  # `last_output`, as of the last `readiness`
        self._ignored_at: float | None = None
        self._why_ignored = ""

    @abstractmethod
    def press(self, keys: bytes) -> None:
        """Put these bytes into the terminal's input."""

    @abstractmethod
    def last_output(self) -> float:
        """The latest time, by time.monotonic(), at which the agent may have shown something."""

    @abstractmethod
    def watch(self) -> None:
        """Start on what `shown` returns."""

    @abstractmethod
    def shown(self) -> str | None:
        """The text that has appeared since `watch`. None if some has, but this keyboard cannot read it."""

    def sight(self) -> Sight | None:
        """What it shows now. None if this keyboard cannot read that."""
        return None

    def last_sight(self) -> Sight | None:
        """The same, as of the last `readiness`."""
        return None

    def needs_paste_probe(self) -> bool:
        """Whether only a trial can tell if the agent takes bracketed paste."""
        return False

    def shells(self) -> list[psutil.Process]:
        """Those that would read the terminal if the agent ended."""
        with suppress(*GONE):
            parents = self.agent.parents() if self.agent else []
            return [parent for parent in parents if terminals.of(parent.pid) == self.tty and is_shell(parent)]
        return []

    def is_wanted(self) -> bool:
        """Whether the person has pressed a key that waits for the typing to end."""
        return False

    def readiness(self) -> Readiness:
        if (listening := self.listening()) != READY:
            return listening
        now = time.monotonic()
        output = self.shown_at = self.last_output()
        if now - output < QUIET:
            return WORKING
        if self._ignored_at is not None and output < self._ignored_at and now - self._ignored_at < _RETRY:
            return Readiness(Status.WAITING, self._why_ignored)
        return READY

    def ignored(self, reason: str) -> None:
        """Note that an attempt to type was given up, so that the next waits for the screen to change."""
        self._why_ignored = reason
        self._ignored_at = time.monotonic()

    def listening(self) -> Readiness:
        """READY if a key pressed now would be read by the agent's own line editor, and by nothing else."""
        try:
            if not self.agent or not self.agent.is_running() or is_shell(self.agent):
                return Readiness(Status.UNREACHABLE, "no agent runs in its terminal, and a shell is never typed into")
            stopped = self.agent.status() in (psutil.STATUS_STOPPED, psutil.STATUS_ZOMBIE)
            if stopped or not terminals.is_foreground(self.agent.pid):
                return Readiness(Status.WAITING, "it is not in the foreground of its terminal")
            with terminals.opened(self.tty) as tty:
                # The kernel's own editor cuts lines short, and echoes what nobody has read.
                if termios.tcgetattr(tty)[_LOCAL_MODES] & (termios.ICANON | termios.ECHO):
                    return Readiness(Status.BUSY, "it is not at a prompt that takes pasted text")
        except (*GONE, termios.error):
            return Readiness(Status.UNREACHABLE, "its terminal has closed or cannot be opened")
        return READY

    def is_computing(self) -> bool:
        """Its children count, since the agent may be only a launcher."""
        with suppress(*GONE):
            return any(terminals.is_computing(one.pid) for one in (family(self.agent.pid) if self.agent else ()))
        return True  # one of them has just ended, so look again

    def has_unread(self) -> bool:
        with terminals.opened(self.tty) as tty:
            poll = select.poll()
            poll.register(tty, select.POLLIN)
            poll.poll(0)  # makes Linux move input that is still on its way into the queue
            return bool(struct.unpack("i", fcntl.ioctl(tty, termios.FIONREAD, bytes(4)))[0])

    def discard_unread(self) -> None:
        with suppress(OSError, termios.error), terminals.opened(self.tty) as tty:
            termios.tcflush(tty, termios.TCIFLUSH)
