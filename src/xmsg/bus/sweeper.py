"""The slow round: expires mail, drops old records, and catches whatever no event told of."""

import asyncio
import logging
from contextlib import suppress

from xmsg.bus.adapters import Adapters
from xmsg.bus.context import Context
from xmsg.bus.controls import Controls
from xmsg.bus.courier import Courier
from xmsg.bus.guards import Guards
from xmsg.bus.ledger import Ledger
from xmsg.bus.sessions import Sessions
from xmsg.core.errors import Refusal
from xmsg.core.messages import Message, State

log = logging.getLogger(__name__)

_SHORTEST, _LONGEST = 0.25, 30.0  # seconds between sweeps; a quarter of reply_ttl within these
_AT_ONCE = 500  # records between breaths
_JUMP = 60.0  # seconds of disagreement between the two clocks


class Sweeper:
    def __init__(
        self,
        context: Context,
        adapters: Adapters,
        sessions: Sessions,
        ledger: Ledger,
        guards: Guards,
        courier: Courier,
        controls: Controls,
    ) -> None:
        self._context, self._store, self._adapters, self._sessions = context, context.store, adapters, sessions
        self._ledger, self._guards, self._courier, self._controls = ledger, guards, courier, controls
        self._mended = 0
        self._reconfigured = asyncio.Event()
        context.reconfigured.connect(self._reconfigured.set)

    async def run(self) -> None:
        while True:
            with suppress(TimeoutError):
                async with asyncio.timeout(min(max(self._context.settings.reply_ttl / 4, _SHORTEST), _LONGEST)):
                    await self._reconfigured.wait()
            self._reconfigured.clear()
            await self._adapters.refresh()
            await self.sweep()

    async def sweep(self) -> None:
        try:
            await self._follow_the_clock()
            await self._mend()
            self._sessions.drop_the_dead()
            self._guards.forget_idle_senders()
            for message in self.expire_waiting():
                await self._controls.end(message, State.EXPIRED, "it was not shown within `reply_ttl`")
            await self._drop_old()
            self._courier.wake_all()
        except Refusal as refusal:
            log.warning("the sweep is put off: %s", refusal.detail)

    def expire_waiting(self) -> list[Message]:
        """Returns the overdue mail that has been handed over, and so must be taken back first."""
        overdue = self._store.messages.overdue(self._context.calendar())
        for message in overdue:
            if (fresh := self._store.messages.get(message.id)) and fresh.is_waiting:  # a wait may have taken it
                self._ledger.move(message.id, State.EXPIRED, "it was not taken within `reply_ttl`")
        return [message for message in overdue if message.offer]

    async def _follow_the_clock(self) -> None:
        """Setting the clock must not expire mail, nor keep it for ever: move every deadline along with it."""
        jump = self._context.clock.now() - self._context.calendar()
        if abs(jump) < _JUMP:
            return
        log.warning("the clock jumped by %d s", jump)
        self._store.messages.shift_expiry(jump)
        self._store.names.shift_times(jump)
        self._store.chains.shift_times(jump)
        self._context.boot += jump
        try:
            await self._store.batch.stored()
        except Refusal:
            self._context.boot -= jump
            raise

    async def _mend(self) -> None:
        """Write again what memory knows and a failed commit lost."""
        if (rollbacks := self._store.database.rollbacks) != self._mended:
            self._sessions.store_again()
            self._ledger.review_all()
            await self._store.batch.stored()
            self._mended = rollbacks

    async def _drop_old(self) -> None:
        horizon = self._context.calendar() - self._context.settings.reply_ttl
        self._store.names.forget_before(horizon)
        self._store.chains.forget_before(horizon)
        while old := self._store.messages.outdated(self._context.calendar(), _AT_ONCE):
            for message in old:
                self._store.messages.drop(message)
            await self._store.batch.stored()
