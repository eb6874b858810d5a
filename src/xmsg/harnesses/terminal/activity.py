"""Signs that an agent is at work, although it shows an empty prompt and nothing new.

They are for an agent whose hooks do not report its status. Times are in Unix seconds.
"""

import time
from contextlib import suppress
from typing import NamedTuple

import psutil

from xmsg.harnesses.terminal.keyboard import QUIET
from xmsg.harnesses.terminal.programs import GONE
from xmsg.system import terminals

_START_UP = 30.0  # seconds in which an agent starts its servers
_AT_ONCE = 3.0  # seconds within which output only announces a command; a process's start is known to about one
_SAMPLES, _BETWEEN_SAMPLES = 5, 0.02
_REMEDY = "so it may be at work; status hooks would tell (see `xmsg register terminal --help`)"


class Holdings(NamedTuple):
    """What an agent and its descendants had at one look."""

    processes: frozenset[psutil.Process] = frozenset()
    connections: frozenset[object] = frozenset()  # open ones, by their two addresses

    @classmethod
    def of(cls, pid: int) -> "Holdings":
        processes: set[psutil.Process] = set()
        connections: set[object] = set()
        with suppress(*GONE):
            root = psutil.Process(pid)
            for process in (root, *root.children(recursive=True)):
                with suppress(*GONE):
                    if process.status() != psutil.STATUS_ZOMBIE:
                        processes.add(process)
                        opened = (one for one in process.net_connections("tcp") if one.status == "ESTABLISHED")
                        connections.update((one.laddr, one.raddr) for one in opened)
        return cls(frozenset(processes), frozenset(connections))


class Activity:
    def __init__(self, pid: int, *, sees_keys: bool) -> None:
        self._pid = pid
        self._sees_keys = sees_keys  # and so knows of the turns that the person begins
        self._now = Holdings()
        self._before_turn: Holdings | None = None  # None until xmsg knows of a turn
        self._turn_began_at = 0.0

    def turn_began(self, *, is_mail: bool) -> None:
        """Mail is sure to go to the model, over any connection. What the person enters may need no model."""
        self._before_turn = self._now._replace(connections=frozenset()) if is_mail else self._now
        self._turn_began_at = time.time()

    def doubt(self, shown_at: float) -> str:
        """Why it may be at work, if its screen last changed then. Empty if nothing says so."""
        self._now = Holdings.of(self._pid)
        with suppress(*GONE):
            agent = psutil.Process(self._pid)
            if job := self._unreported_job(agent, shown_at):
                return f"it has shown nothing since it started `{job.name()}`, {_REMEDY}"
            if self._awaits_model(shown_at):
                return f"it has shown nothing since its turn began, and has a connection open, {_REMEDY}"
            if self._now.connections and not self._sees_keys:
                return f"it has a connection open, and xmsg cannot see whether you have begun a turn, {_REMEDY}"
            if _keeps_computing(agent):
                return f"it keeps computing, {_REMEDY}"
        return ""

    def _unreported_job(self, agent: psutil.Process, shown_at: float) -> psutil.Process | None:
        """A server is no job, and nor is a process after whose start the agent has gone on to say more."""
        if self._before_turn and self._before_turn.processes:
            new = [*self._now.processes - self._before_turn.processes]
        else:
            new = [
                process for process in self._now.processes if process.create_time() > agent.create_time() + _START_UP
            ]
        return next((process for process in new if process.create_time() > shown_at - _AT_ONCE), None)

    def _awaits_model(self, shown_at: float) -> bool:
        """A connection stays open after the answer too, so it counts only until the agent has said something."""
        if not self._before_turn or shown_at > self._turn_began_at + QUIET:
            return False
        return bool(self._now.connections - self._before_turn.connections)


def _keeps_computing(agent: psutil.Process) -> bool:
    for _ in range(_SAMPLES):
        if not terminals.is_computing(agent.pid):
            return False
        time.sleep(_BETWEEN_SAMPLES)
    return True
