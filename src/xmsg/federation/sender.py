"""The task that speaks to one peer: greetings, letters, reports and handoffs, again and again until it is heard."""

import asyncio
import logging
from contextlib import suppress
from dataclasses import dataclass

from xmsg.bus.border import Border
from xmsg.core.errors import Code, Refusal, StorageError
from xmsg.core.lifecycle import Refused
from xmsg.core.pacing import Backoff
from xmsg.federation.frames import MOST_ITEMS, Frame, Hello, Letter, Messages, Route
from xmsg.federation.handoff import Handoff
from xmsg.federation.inbound import Inbound
from xmsg.federation.links import Away, NotSent
from xmsg.federation.network import Network
from xmsg.federation.outbound import MOST_LETTERS, Outbox
from xmsg.federation.peers import Contact, Peer
from xmsg.federation.reports import Reports
from xmsg.store.crossings import Stage

log = logging.getLogger(__name__)

_RETRIES = Backoff(0.25, 15)  # between attempts to reach a peer that is away
_PING_TIMEOUT = 5.0
_SOONEST_PING = 1.0  # seconds after the last


@dataclass(slots=True)
class PeerSender:
    """Tells one peer all that is due, a frame at a time. Each has a task of its own, so no peer delays another."""

    peer: Peer
    contact: Contact
    border: Border
    network: Network
    outbox: Outbox
    inbound: Inbound
    reports: Reports
    handoff: Handoff
    _last_posted: str = ""
    _at_once: int = MOST_LETTERS
    _checked_at: float = 0  # when the peer was last pinged, or nothing was awaited of it

    async def run(self) -> None:
        failures = 0
        self.contact.greet()
        while True:
            self.contact.has_work.clear()
            self.contact.was_heard.clear()
            try:
                is_busy = await self._round()
                failures = 0
                if not is_busy:
                    await self._rest()
            except Exception as error:
                failures += 1
                self.contact.must_greet = True
                self.contact.must_repeat = True
                self._note_away(error)
                await self._pause(_RETRIES.after(failures))

    async def _pause(self, seconds: float) -> None:
        await asyncio.sleep(_RETRIES.first)
        with suppress(TimeoutError):
            async with asyncio.timeout(seconds - _RETRIES.first):
                await self.contact.was_heard.wait()

    async def _rest(self) -> None:
        """Until there is work. A machine that is switched off says nothing, so one that owes news is pinged."""
        clock = self.border.clock
        if not self.outbox.departures.at(self.peer.name, Stage.POSTED, Stage.STORED, limit=1):
            await self.contact.has_work.wait()
            self._checked_at = clock.steady()
            return
        due = self._checked_at + max(self.border.settings.blocked_after, _SOONEST_PING)
        try:
            async with asyncio.timeout(due - clock.steady()):
                await self.contact.has_work.wait()
        except TimeoutError:
            await self._ping()
            self._checked_at = clock.steady()

    async def _ping(self) -> None:
        try:
            await self.network.ask(self.peer, Route.PING, Frame(), Frame, _PING_TIMEOUT)
        except (Away, Refusal) as error:
            self.contact.is_silent = True
            self._note_away(error)

    def _note_away(self, error: Exception) -> None:
        is_foreseen = isinstance(error, Away | Refusal | StorageError)
        why = f"{self.peer.name} is away: {error if is_foreseen else type(error).__name__}"
        if why != self.contact.why_away:
            log.info("%s", why, exc_info=not is_foreseen)
            self.contact.why_away = why
            with suppress(StorageError):  # the sweep makes up for it
                self.border.nodes_changed()

    async def _round(self) -> bool:
        """True if there may be more to do."""
        name, departures = self.peer.name, self.outbox.departures
        # First, also so that no letter counts as having left for a peer that is known to be away.
        if self.contact.must_greet:
            self.contact.must_greet = False
            awaited = departures.at(name, Stage.POSTED, Stage.STORED, limit=MOST_ITEMS)
            await self._post(Route.HELLO, Hello(awaited=[one.id for one in awaited]))
            if not self.contact.is_silent:  # a broker takes the hello, whether or not the peer is there
                self.contact.why_away = ""
            self.border.nodes_changed()
        if self.contact.must_repeat:
            self.contact.must_repeat, self._last_posted = False, ""
            departures.send_again(name)
            self.handoff.ask_again(name)
        await self._ask_for_handoff()

        # A report that a turn has ended must not overtake the reply that was written in that turn.
        news, unsent = self.reports.due(name), departures.at(name, Stage.UNSENT, limit=self._at_once + 1)
        letters = self.outbox.letters(unsent[: self._at_once])
        if letters and not (await self._post_letters(letters) and len(letters) == len(unsent)):
            return True
        self._at_once = MOST_LETTERS
        if news:
            if news.ack.stored:
                await self._post(Route.HANDOFF_ACK, news.ack, unless=Code.DENIED)
            await self._post(Route.STATE, news.states)
            self.reports.told(name, news)
        return bool(news)

    async def _ask_for_handoff(self) -> None:
        if request := self.handoff.next_request(self.peer):
            try:
                batch = await self.network.post(self.peer, Route.HANDOFF, request, Messages)
            except Refusal as refusal:
                if refusal.code is not Code.DENIED:
                    raise
                log.info("%s refused a handoff: %s", self.peer.name, refusal.remedy)
            else:
                if batch:
                    await self.inbound.take(self.peer, batch)

    async def _post_letters(self, letters: list[Letter]) -> bool:
        """False if they are to be sent again at once."""
        last = self.outbox.departures.get(self._last_posted)
        after = last.id if last and last.stage is Stage.POSTED else None
        try:
            await self._post(Route.MESSAGES, Messages(letters=letters, after=after))
        except NotSent:
            self.outbox.not_sent(letters)
            raise
        except Refusal as refusal:
            if refusal.code not in (Code.TOO_LARGE, Code.BAD_REQUEST):
                raise
            if len(letters) == 1:
                self.border.report(letters[0].id, Refused(f"{refusal.code}: {refusal.detail.removesuffix('.')}"))
            self._at_once = 1  # to find the one that is to blame
            return False
        self.outbox.posted(self.peer.name, letters)
        self._last_posted = letters[-1].id
        return True

    async def _post(self, route: Route, frame: Frame, unless: Code | None = None) -> None:
        """Says nothing that is not yet on disk here. A refusal with the code `unless` is as good as an answer."""
        await self.border.stored()
        try:
            await self.network.post(self.peer, route, frame, Frame)
        except Refusal as refusal:
            if refusal.code is not unless:
                raise
