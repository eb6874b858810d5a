"""One task for each peer, which tells it all that is due, a frame at a time. So no peer can delay another."""

import asyncio
import logging
from contextlib import suppress
from dataclasses import dataclass, field

from xmsg.bus.bus import Bus
from xmsg.core.errors import Code, Refusal
from xmsg.core.messages import State
from xmsg.federation.frames import MOST_ITEMS, Frame, Hello, Letter, Messages, Route
from xmsg.federation.handoff import Handoff
from xmsg.federation.intake import Intake
from xmsg.federation.links import Away, NotSent
from xmsg.federation.network import Network
from xmsg.federation.outbox import MOST_LETTERS, Outbox
from xmsg.federation.reports import Reports
from xmsg.federation.roster import Peer
from xmsg.store.crossings import Stage

log = logging.getLogger(__name__)

_FIRST_PAUSE, _LAST_PAUSE = 0.25, 15.0  # seconds between attempts to reach a peer that is away


@dataclass(slots=True)
class Carrier:
    peer: Peer
    bus: Bus
    network: Network
    outbox: Outbox
    intake: Intake
    reports: Reports
    handoff: Handoff
    _woken: asyncio.Event = field(default_factory=asyncio.Event)
    _heard: asyncio.Event = field(default_factory=asyncio.Event)
    _must_greet: bool = True
    _must_repeat: bool = True
    _last_posted: str = ""
    _at_once: int = MOST_LETTERS

    def wake(self) -> None:
        self._woken.set()

    def heard(self) -> None:
        """The peer is there, so a pause can end early."""
        self._heard.set()

    def greet(self) -> None:
        """Have the peer repeat itself, and do the same."""
        self._must_greet = True
        self.repeat()

    def repeat(self) -> None:
        """Say again all that the peer has not confirmed."""
        self._must_repeat = True
        self.heard()
        self.wake()

    async def run(self) -> None:
        name, pause, fault = self.peer.name, _FIRST_PAUSE, ""
        while True:
            self._woken.clear()
            self._heard.clear()
            try:
                is_busy = await self._round()
            except Exception as error:
                is_foreseen = isinstance(error, Away | Refusal)
                if fault != (fault := f"{name} is away: {error if is_foreseen else type(error).__name__}"):
                    log.info("%s", fault, exc_info=not is_foreseen)
                self._must_greet = self._must_repeat = True
                with suppress(Refusal):
                    self.outbox.explain(name, fault)
                await self._rest(pause)
                pause = min(2 * pause, _LAST_PAUSE)
            else:
                if fault:
                    log.info("%s is back", name)
                pause, fault = _FIRST_PAUSE, ""
                if not is_busy:
                    await self._woken.wait()

    async def _rest(self, seconds: float) -> None:
        await asyncio.sleep(_FIRST_PAUSE)
        with suppress(TimeoutError):
            async with asyncio.timeout(seconds - _FIRST_PAUSE):
                await self._heard.wait()

    async def _round(self) -> bool:
        """True if there may be more to do."""
        name, departures = self.peer.name, self.outbox.departures
        # First, also so that no letter counts as having left for a peer that is known to be away.
        if self._must_greet:
            self._must_greet = False
            awaited = departures.at(name, Stage.POSTED, Stage.STORED, limit=MOST_ITEMS)
            await self._post(Route.HELLO, Hello(awaited=[one.id for one in awaited]))
            self.outbox.explain(name, "")
        if self._must_repeat:
            self._must_repeat, self._last_posted = False, ""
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
                    await self.intake.take(self.peer, batch)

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
                self.bus.ledger.move(letters[0].id, State.FAILED, f"{refusal.code}: {refusal.detail.removesuffix('.')}")
            self._at_once = 1  # to find the one that is to blame
            return False
        self.outbox.posted(self.peer.name, letters)
        self._last_posted = letters[-1].id
        return True

    async def _post(self, route: Route, frame: Frame, unless: Code | None = None) -> None:
        """Says nothing that is not yet on disk here. A refusal with the code `unless` is as good as an answer."""
        await self.bus.context.store.batch.stored()
        try:
            await self.network.post(self.peer, route, frame, Frame)
        except Refusal as refusal:
            if refusal.code is not unless:
                raise
