"""The slow sweep: it expires mail, drops old records, and catches what no event told of."""

import asyncio
import logging
from contextlib import suppress
from dataclasses import dataclass, field

from xmsg.bus.accept import Guards
from xmsg.bus.blocks import Blocks
from xmsg.bus.context import Context
from xmsg.bus.directory import Directory
from xmsg.bus.dispatch import Dispatcher
from xmsg.bus.endings import Endings
from xmsg.bus.ledger import Ledger
from xmsg.bus.sessions import Adapters, Sessions
from xmsg.core.addresses import Address
from xmsg.core.errors import Refusal, StorageError
from xmsg.core.messages import Message, State
from xmsg.core.outcomes import Outcome

log = logging.getLogger(__name__)

_SHORTEST, _LONGEST = 0.25, 30.0  # seconds between sweeps; a quarter of reply_ttl within these
_AT_ONCE = 500  # old messages dropped in one batch, so that calls are served in between
_FOLDERS = 100  # those of parked conversations whose branch one sweep reads
_JUMP = 60.0  # seconds of disagreement between the two clocks


@dataclass(slots=True)
class Upkeep:
    _context: Context
    _adapters: Adapters
    _sessions: Sessions
    _ledger: Ledger
    _guards: Guards
    _dispatcher: Dispatcher
    _directory: Directory
    _blocks: Blocks
    _endings: Endings
    _due: asyncio.Event = field(default_factory=asyncio.Event)
    _rollbacks_repaired: int = 0

    def sweep_soon(self) -> None:
        self._due.set()

    async def run(self) -> None:
        while True:
            with suppress(TimeoutError):
                async with asyncio.timeout(min(max(self._context.settings.reply_ttl / 4, _SHORTEST), _LONGEST)):
                    await self._due.wait()
            self._due.clear()
            await self._adapters.refresh()
            await self._sweep()

    async def _sweep(self) -> None:
        try:
            self._context.store.database.check_files()
            await self._follow_the_clock()
            await self._repair()
            self._sessions.drop_the_dead()
            self._guards.forget_idle_senders()
            self._directory.parked.read_again(_FOLDERS)
            for message in self.expire_waiting():
                await self._endings.end(message, State.EXPIRED, "it was not shown within `reply_ttl`")
            await self._drop_old()
            self._dispatcher.wake_all()
            self.review_blocks()
        except (Refusal, StorageError) as error:
            log.warning("the sweep is put off: %s", error)

    def review_blocks(self) -> None:
        for address in self._receivers():
            self._blocks.review(address)

    def _receivers(self) -> list[Address]:
        """The conversations that have mail on its way."""
        known = map(self._context.store.names.get, self._context.store.messages.active_queues())
        return [one.party.address for one in known if one and one.party.in_session]

    def expire_waiting(self) -> list[Message]:
        """Returns the overdue mail that has been handed over, and so must be taken back first."""
        overdue = self._context.store.messages.overdue(self._context.calendar())
        for message in overdue:
            if (fresh := self._context.store.messages.get(message.id)) and fresh.is_waiting:  # a wait may have taken it
                self._ledger.move(message.id, State.EXPIRED, "it was not taken within `reply_ttl`")
        return [message for message in overdue if message.offer]

    async def _follow_the_clock(self) -> None:
        """Setting the clock must not expire mail, nor keep it for ever: move every deadline along with it."""
        jump = self._context.clock.now() - self._context.calendar()
        if abs(jump) < _JUMP:
            return
        log.warning("the clock jumped by %d s", jump)
        self._context.store.messages.shift_expiry(jump)
        self._context.store.names.shift_times(jump)
        self._context.store.chains.shift_times(jump)
        self._context.boot += jump
        try:
            await self._context.store.batch.stored()
        except StorageError:
            self._context.boot -= jump
            raise

    async def _repair(self) -> None:
        """Write again what memory knows and a failed commit lost."""
        if (rollbacks := self._context.store.database.rollbacks) != self._rollbacks_repaired:
            self._sessions.store_again()
            self._ledger.review_all()
            for address in self._receivers():  # what followed from a change of theirs may have been lost too
                self._blocks.look_again(address)
            await self._context.store.batch.stored()
            self._rollbacks_repaired = rollbacks

    async def _drop_old(self) -> None:
        horizon = self._context.calendar() - self._context.settings.reply_ttl
        self._directory.keep_mailboxes_in_use()
        self._context.store.names.forget_before(horizon)
        self._context.store.chains.forget_before(horizon)
        while old := self._context.store.messages.outdated(self._context.calendar(), _AT_ONCE):
            for message in old:
                if message.is_pending:  # kept for as long again, so that its asker can look
                    later = self._context.calendar() + self._context.settings.reply_ttl
                    reason = "no answer came within `reply_ttl`"
                    self._ledger.amend(message.id, outcome=Outcome.UNKNOWN, reason=reason, expires_at=later)
                else:
                    self._context.store.messages.drop(message)
            await self._context.store.batch.stored()
