"""A tmux pane as a keyboard."""

import os
import re
import subprocess
import time
from collections import Counter
from contextlib import suppress
from functools import cached_property
from typing import NamedTuple

import psutil

from xmsg.core.addresses import Status
from xmsg.harnesses.terminal.keyboard import READY, Keyboard, Readiness
from xmsg.harnesses.terminal.programs import GONE
from xmsg.harnesses.terminal.sight import Sight
from xmsg.system import terminals

_TIMEOUT = 20.0
_TTY = "#{?pane_dead,,#{pane_tty}}"  # a dead pane still names its terminal, which another may have by now


class Pane(NamedTuple):
    program: str  # the server's own executable: the daemon's PATH may have none, or another version
    socket: str
    id: str = ""

    def run(self, *args: str, stdin: bytes = b"") -> str:
        argv = [self.program, "-u", "-S", self.socket, *args]
        try:
            done = subprocess.run(argv, input=stdin, capture_output=True, timeout=_TIMEOUT, check=False)
        except subprocess.TimeoutExpired:
            raise OSError("tmux does not answer") from None
        if done.returncode:
            raise OSError(f"tmux: {done.stderr.decode(errors='replace').strip()}")
        return done.stdout.decode(errors="replace")


def find_pane(agent: psutil.Process) -> Pane | None:
    """The pane that is the agent's terminal. $TMUX_PANE will not do: an editor's terminal inherits it."""
    for server in agent.parents():
        with suppress(*GONE):
            if "tmux" not in server.name():
                continue
            for path in {str(one.laddr) for one in server.net_connections("unix") if one.laddr}:
                tmux = Pane(server.exe(), os.path.join(server.cwd(), path))
                for row in tmux.run("list-panes", "-a", "-F", "#{pane_id} " + _TTY).splitlines():
                    pane, _, tty = row.partition(" ")
                    if tty == terminals.of(agent.pid):
                        return tmux._replace(id=pane)
    return None


class TmuxKeyboard(Keyboard):
    def __init__(self, tty: str, agent: psutil.Process, pane: Pane) -> None:
        super().__init__(tty, agent)
        self._pane = pane
        self._screen: list[str] = []
        self._sight: Sight | None = None
        self._changed_at = 0.0
        self._watched: Counter[str] = Counter()
        self._flags = READY
        self._knows_paste_mode = False

    def press(self, keys: bytes) -> None:
        # Unlike send-keys, a buffer is not taken by copy mode, copied to synchronized panes, or listed by ps.
        buffer, pane = f"xmsg-{os.getpid()}", self._pane.id
        paste = f"paste-buffer -dr{self._verbatim} -b {buffer} -t '{pane}'"
        # Before 3.4, a paste into a dead pane crashes the server.
        guarded = ("if-shell", "-F", "-t", pane, "#{pane_dead}", f"delete-buffer -b {buffer}", paste)
        try:
            self._pane.run("load-buffer", "-b", buffer, "-", ";", *guarded, stdin=keys)
        except OSError:
            self._pane.run("delete-buffer", "-b", buffer)
            raise

    @cached_property
    def _verbatim(self) -> str:
        """From 3.7 on, tmux spells out a buffer's control characters unless it is given -S."""
        return "S" if re.search(r"\npaste-buffer .*\[-\w*S\w*\]", self._pane.run("list-commands")) else ""

    def readiness(self) -> Readiness:
        found = super().readiness()
        return self._flags if found == READY else found

    def last_output(self) -> float:
        self._look()
        return self._changed_at

    def watch(self) -> None:
        self._watched = Counter(self._look())

    def shown(self) -> str:
        return "\n".join(Counter(self._look()) - self._watched)

    def sight(self) -> Sight | None:
        self._look()
        return self._sight

    def needs_paste_probe(self) -> bool:
        return not self._knows_paste_mode

    def last_sight(self) -> Sight | None:
        return self._sight

    def _look(self) -> list[str]:
        target = ("-t", self._pane.id)
        facts = _TTY + ",#{cursor_x},#{cursor_y},#{window_activity},#{pane_input_off}"
        facts += ",#{bracket_paste_flag}"  # new in 3.7
        output = self._pane.run("display-message", "-p", *target, facts, ";", "capture-pane", "-p", *target)
        header, *screen = output.split("\n")
        tty, column, row, activity, input_off, takes_pastes = header.split(",")
        if tty != self.tty:
            raise OSError("its tmux pane has closed")
        self._sight = Sight.of(screen, int(column), int(row))
        if screen != self._screen:
            # tmux keeps the time of a window's last output, in whole seconds.
            self._screen, self._changed_at = screen, time.monotonic() - max(0, time.time() - int(activity) - 1)
        self._knows_paste_mode = bool(takes_pastes)
        if input_off == "1":
            self._flags = Readiness(Status.WAITING, "input to its tmux pane is disabled")
        elif takes_pastes == "0":
            self._flags = Readiness(Status.BUSY, "it is not at a prompt that takes pasted text")
        else:
            self._flags = READY
        return screen
