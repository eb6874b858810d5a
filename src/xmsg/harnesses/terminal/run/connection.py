"""The connection of `xmsg run` to the daemon. It has its own threads, so that the agent never waits for the daemon.

It opens with an `attach` frame and sends `{"state": …}` at each change. The daemon sends `{"type": …}`, one at a time,
and gets `{"done": MESSAGE_ID}`; what came of it is on the ticket.
"""

import threading
import time
from contextlib import suppress
from pathlib import Path

from xmsg.client.connection import Connection
from xmsg.client.errors import NoDaemon, Refused
from xmsg.core.errors import Json
from xmsg.harnesses.terminal.keyboard import QUIET, READY
from xmsg.harnesses.terminal.run.pty import PtyKeyboard
from xmsg.harnesses.terminal.typist import Order, Ticket

_LONGEST_PAUSE = 3.0  # between tries to connect, and between looks at an agent that is quiet but not ready


class DaemonConnection:
    def __init__(self, keyboard: PtyKeyboard, pid: int, program: str, name: str) -> None:
        self._keyboard = keyboard
        self._hello = {"action": "attach", "adapter": "terminal", "pid": pid, "program": program, "name": name}
        self._connection: Connection | None = None
        self._sending = threading.RLock()
        self._sent: Json = {}
        self._wake = threading.Event()
        self._quiet_since: float | None = None
        self._prompts = 0

    def start(self) -> None:
        for work in (self._serve, self._report):
            threading.Thread(target=work, daemon=True).start()

    def notice(self) -> None:
        """Call after any traffic. A stream of output wakes the reporter only once."""
        keyboard = self._keyboard
        if self._quiet_since not in (None, keyboard.active_at) or self._prompts != keyboard.draft.prompts:
            self._quiet_since, self._prompts = None, keyboard.draft.prompts
            self._wake.set()

    def _serve(self) -> None:
        autostart, pause = True, 0.05
        while True:
            began = time.monotonic()
            with suppress(NoDaemon, Refused, OSError, ValueError, KeyError):
                self._converse(Connection.open(autostart=autostart))
            autostart = False  # a daemon that has gone since may have been stopped on purpose
            pause = 0.05 if time.monotonic() - began > _LONGEST_PAUSE else min(pause * 1.5, _LONGEST_PAUSE)
            time.sleep(pause)

    def _converse(self, connection: Connection) -> None:
        try:
            with self._sending:
                self._connection, self._sent = connection, self._state()
                connection.send({**self._hello, "state": self._sent})
            while frame := connection.receive():
                order = frame["type"]
                with suppress(OSError):
                    self._keyboard.deliver(Ticket(Path(order["ticket"]), order["message_id"]), Order.of(order))
                with self._sending:
                    self._sent = self._state()
                    connection.send({"state": self._sent, "done": order["message_id"]})
                self._wake.set()
        finally:
            with self._sending:
                self._connection = None
                connection.close()
            self._wake.set()

    def _report(self) -> None:
        while True:
            self._wake.clear()
            active_at = self._keyboard.active_at
            quiet = time.monotonic() - active_at
            with self._sending, suppress(NoDaemon, OSError):
                if (state := self._state()) != self._sent and self._connection:
                    self._sent = state
                    self._connection.send({"state": state})
            if quiet < QUIET:
                self._wake.wait(QUIET - quiet)
            else:
                self._quiet_since = active_at
                self.notice()
                self._wake.wait(None if state["status"] == READY.status else min(quiet / 4, _LONGEST_PAUSE))

    def _state(self) -> Json:
        keyboard = self._keyboard
        return {
            **keyboard.readiness()._asdict(),
            "shown_at": keyboard.shown_at,
            "sight": keyboard.last_sight(),
            "own_prompt": keyboard.own_prompt,
            "prompted": str(keyboard.draft.prompts or ""),
        }
