"""A terminal session in the daemon: how to tell whether it is ready, and how to have a message typed into it."""

import asyncio
import os
import sys
import time
from abc import ABC, abstractmethod
from contextlib import suppress
from pathlib import Path

from xmsg.bus.ports import Channel
from xmsg.core.access import Access
from xmsg.core.addresses import NAME, Status
from xmsg.harnesses.records import end_of
from xmsg.harnesses.terminal import detached, programs, prompts
from xmsg.harnesses.terminal.activity import Activity
from xmsg.harnesses.terminal.hooks import Agent, News
from xmsg.harnesses.terminal.keyboard import READY, WORKING, Keyboard, Readiness
from xmsg.harnesses.terminal.registrations import Registration
from xmsg.harnesses.terminal.sight import Sight
from xmsg.harnesses.terminal.typist import Order, Ticket
from xmsg.settings import Settings

_SURVEY_LASTS = 1.0
_BUSY_LAPSES = 8.0  # seconds of a still screen after which a harness's turn was interrupted, of which no hook tells
_APPROVAL = Readiness(Status.WAITING, "an approval")
_AWAY = Readiness(Status.UNREACHABLE, "its `xmsg run` is not connected to the daemon")
_NO_KEYBOARD = Readiness(
    Status.UNREACHABLE, "it is not in a tmux pane and terminal.tiocsti is off: start it with `xmsg run` or in tmux"
)


class Session(ABC):
    def __init__(self, registration: Registration, *, sees_keys: bool) -> None:
        self.registration = registration
        self.readiness = WORKING
        self.sight: Sight | None = None  # None if its screen cannot be read
        self.shown_at = 0.0  # when its screen last changed, by time.monotonic()
        self.activity = Activity(registration.process.pid, sees_keys=sees_keys)
        self.own_prompt = ""  # the one at which the person last began a turn
        self.cwd = ""
        self.pids: set[int] = set()  # of the agent and of what it runs in its terminal
        self.programs: set[str] = set()  # what those go by
        self.has_notes = False  # which wait for its next prompt
        self._surveyed_at = -_SURVEY_LASTS
        self._still_since: float | None = None
        self._access = Access.GUARDED
        self._doubt: str | None = None  # why it may be at work although it looks idle; None until that is looked into

    def told(self, registration: Registration) -> None:
        self.registration, self._still_since = registration, None

    def heard(self, news: News) -> None:
        known = self.registration
        self.told(
            known._replace(
                own_id=news.conversation,
                busy=news.busy,
                prompted=news.prompted or known.prompted,
                approval=(news.record, end_of(Path(news.record))) if news.asks_approval else None,
                record=news.record,
            )
        )

    def read_journal(self, agent: Agent | None) -> bool:
        """Whether it had anything new."""
        if not (agent and self.registration.journal):
            return False
        events, journal = self.registration.journal.read()
        self.registration = self.registration._replace(journal=journal)
        for news in map(agent.read_hook, events):
            if NAME.fullmatch(news.conversation):
                self.heard(news)
        return bool(events)

    def access(self, agent: Agent | None) -> Access:
        """As its screen last showed it."""
        if agent and self.sight:
            self._access = agent.access(self.sight) or self._access
        return self._access

    def standing(self, agent: Agent | None) -> Readiness:
        """What its terminal shows, together with what its hooks have said."""
        known, now = self.registration, time.monotonic()
        if self.readiness != READY:
            self._still_since = None
            return self.readiness
        if known.approval and end_of(Path(known.approval[0])) == known.approval[1]:
            return _APPROVAL
        self._still_since = self._still_since or now
        if known.harness and now - self._still_since >= _BUSY_LAPSES:
            self.registration = known._replace(busy=False)
        if self.registration.busy or self._doubt is None:
            return WORKING
        reason = self._on_screen(agent) or self._doubt
        return Readiness(Status.WAITING, reason) if reason else READY

    def _on_screen(self, agent: Agent | None) -> str:
        if not self.sight:
            return ""
        if agent:
            return agent.obstacle(self.sight)
        return prompts.obstacle(self.sight, self.own_prompt, is_turn_over=self.registration.reports_status)

    async def look(self, settings: Settings) -> None:
        if time.monotonic() - self._surveyed_at >= _SURVEY_LASTS:
            await self.survey()
        await self._look_at_terminal(settings)
        known = self.registration
        if known.harness or known.reports_status:
            self._doubt = ""
        elif self.readiness == READY:
            self._doubt = await asyncio.to_thread(self.activity.doubt, time.time() - time.monotonic() + self.shown_at)
        else:
            self._doubt = None

    @abstractmethod
    async def _look_at_terminal(self, settings: Settings) -> None: ...

    async def survey(self) -> None:
        """Find out what runs in its terminal. This reads the whole process table."""
        self.pids, self.programs, self.cwd = await asyncio.to_thread(_survey, self.registration.process.pid)
        self._surveyed_at = time.monotonic()

    @abstractmethod
    async def type(self, ticket: Ticket, order: Order) -> None:
        """Returns when the typist has finished, or is out of reach."""


class RunSession(Session):
    """Under `xmsg run`, which watches the agent and types."""

    def __init__(self, registration: Registration) -> None:
        super().__init__(registration, sees_keys=True)
        self.readiness = _AWAY
        self.channel: Channel | None = None
        self.done = asyncio.Event()

    def disconnected(self) -> None:
        self.channel, self.readiness = None, _AWAY
        self.done.set()

    async def _look_at_terminal(self, settings: Settings) -> None:
        """`xmsg run` tells of each change."""

    async def type(self, ticket: Ticket, order: Order) -> None:
        if self.channel:
            self.done.clear()
            with suppress(ConnectionError):
                fields = {"ticket": str(ticket.file), "message_id": ticket.message_id, **order._asdict()}
                await self.channel.send({"type": fields})
                await self.done.wait()


class RegisteredSession(Session):
    """In a terminal that xmsg does not own. Nothing tells of its output, so it is looked at when that matters."""

    def __init__(self, registration: Registration) -> None:
        super().__init__(registration, sees_keys=False)
        self._keyboard: Keyboard | None = None
        self._looking = asyncio.Lock()
        self._typing = False

    def heard(self, news: News) -> None:
        super().heard(news)
        if self.readiness == READY:  # the last look was before this
            self.readiness = WORKING

    async def _look_at_terminal(self, settings: Settings) -> None:
        async with self._looking:
            if not (self.registration.pane or settings.terminal.tiocsti):
                self.readiness = _NO_KEYBOARD
            elif not self._typing:
                self.readiness = await asyncio.to_thread(self._readiness)
                self.sight = self._keyboard.last_sight() if self._keyboard else None
                self.shown_at = self._keyboard.shown_at if self._keyboard else 0

    async def type(self, ticket: Ticket, order: Order) -> None:
        async with self._looking:
            self.readiness, self._typing = WORKING, True
        try:
            typist = await asyncio.create_subprocess_exec(
                *(sys.executable, "-P", "-m", detached.__name__),
                stdin=asyncio.subprocess.PIPE,
                env={**os.environ, "PYTHONPATH": os.pathsep.join(sys.path)},  # Nix sets the path within the program
                start_new_session=True,
            )
            await typist.communicate(detached.request(self.registration, ticket, order))
            if (reason := order.why_not(ticket.read())) and self._keyboard:
                await asyncio.to_thread(self._readiness)  # what the attempt itself put on the screen is no news
                self._keyboard.ignored(reason)
        finally:
            self._typing = False

    def _readiness(self) -> Readiness:
        try:
            self._keyboard = self._keyboard or self.registration.keyboard()
            return self._keyboard.readiness()
        except (*programs.GONE, ValueError) as error:
            return Readiness(Status.UNREACHABLE, f"its terminal cannot be read: {error}")


def _survey(pid: int) -> tuple[set[int], set[str], str]:
    family, names, cwd = programs.family(pid), set(), ""
    for process in family:
        with suppress(*programs.GONE):
            names.update(programs.names(process))
            cwd = cwd or process.cwd()
    return {process.pid for process in family}, names, cwd
