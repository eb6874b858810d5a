"""The pty of `xmsg run` as a keyboard, which the person and the typist take turns at."""

import os
import threading
import time

from xmsg.core.addresses import Status
from xmsg.harnesses.terminal import prompts, typist
from xmsg.harnesses.terminal.keyboard import PASTE_END, PASTE_START, QUIET, READY, WORKING, Keyboard, Readiness
from xmsg.harnesses.terminal.programs import agent_under
from xmsg.harnesses.terminal.run.draft import Draft
from xmsg.harnesses.terminal.run.screen import Screen
from xmsg.harnesses.terminal.run.streams import Output, is_report
from xmsg.harnesses.terminal.sight import Sight
from xmsg.harnesses.terminal.typist import Order, Stage, Ticket


class PtyKeyboard(Keyboard):
    """The relay's thread calls `from_agent`, `from_person` and `pass_on`; the connection's thread calls the rest."""

    def __init__(self, master: int, tty: str, pid: int) -> None:
        super().__init__(tty, None)
        self.draft = Draft()
        self.active_at = time.monotonic()  # the last time that anything which bears on readiness happened
        self._master, self._pid = master, pid
        self.own_prompt = ""  # the one at which the person last began a turn
        self._output = Output()
        self._screen = Screen(master)
        self._sight: Sight | None = None
        self._sentences = 0  # how many the person had submitted at the last look
        self._turn = threading.Lock()
        self._typing = self._pasting = False
        self._held: list[bytes] = []  # the person's keys, while the typist has its turn
        self._pending = bytearray()

    def from_agent(self, data: bytes) -> None:
        output = self._output
        took_pastes = output.takes_pastes
        self._screen.feed(output.feed(data))
        if output.takes_pastes != took_pastes:
            self.active_at = time.monotonic()
        if b"?2004l" in data:
            self.draft.prompt_closed()
        self.active_at = max(self.active_at, output.changed_at)

    def from_person(self, keys: list[bytes]) -> None:
        with self._turn:
            waiting, self._held = [*self._held, *keys], []
            for key in waiting:
                # An agent may be waiting for a report before it reads on, so only an open paste holds one back.
                if self._pasting or (self._typing and not is_report(key)):
                    self._held.append(key)
                    continue
                self._pending += key
                if not is_report(key):
                    if not self.draft.exists:
                        self._screen.draft_begins()
                    self.draft.press(key)
                    self.active_at = time.monotonic()

    def pass_on(self) -> None:
        """Give the agent as much of the person's input as it has room for."""
        with self._turn:
            del self._pending[: os.write(self._master, self._pending)]

    @property
    def holds_keys(self) -> bool:
        return bool(self._held)

    @property
    def backlog(self) -> int:
        return len(self._pending)

    def readiness(self) -> Readiness:
        if not self._typing and time.monotonic() - self.active_at >= QUIET:
            self.agent = agent_under(self._pid)
            found = super().readiness()
        else:
            found = WORKING
        if found.status is not Status.UNREACHABLE and self.draft.exists:
            return Readiness(Status.WAITING, prompts.DRAFT)
        if found == READY and not self._output.takes_pastes:
            if self._output.takes_pastes is None:
                return Readiness(Status.UNREACHABLE, "it has not turned on bracketed paste, which typing needs")
            return WORKING
        return found

    def sight(self) -> Sight:
        sentences, self._sight = self.draft.sentences, self._screen.look()
        if sentences != self._sentences and (begun := self._screen.at_draft) and not prompts.is_question(begun.before):
            self.own_prompt = begun.before
        self._sentences = sentences
        return self._sight

    def last_sight(self) -> Sight | None:
        """While the agent writes, its screen is looked at only when the person has submitted something."""
        is_still = not self._typing and time.monotonic() - self.active_at >= QUIET
        return self.sight() if is_still or self.draft.sentences != self._sentences else self._sight

    def deliver(self, ticket: Ticket, order: Order) -> None:
        active_at = self.active_at
        ready = self.readiness() == READY
        with self._turn:
            if not ready or active_at != self.active_at or self._pending:
                return
            self._typing = True
        try:
            stage = typist.deliver(self, ticket, order)
            if reason := order.why_not(stage):
                self.ignored(reason)
            elif stage is Stage.TYPING:
                self.draft.lose_track()
        finally:
            self._typing = self._pasting = False
            self._output.watched = None
            self.active_at = time.monotonic()

    def press(self, keys: bytes) -> None:
        with self._turn:
            data = self._pending + keys  # behind any report that is on its way
            self._pending.clear()
            if os.write(self._master, data) < len(data):  # the typist sends no more than an empty queue holds
                raise BlockingIOError("the terminal's input is full")
            if keys in (PASTE_START, PASTE_END):
                self._pasting = keys == PASTE_START

    def is_wanted(self) -> bool:
        return not all(map(is_report, self._held))

    def last_output(self) -> float:
        return self._output.changed_at

    def watch(self) -> None:
        self._output.watched = bytearray()

    def shown(self) -> str:
        return bytes(self._output.watched or b"").decode(errors="replace")
