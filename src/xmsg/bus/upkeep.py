"""The slow sweep: it expires mail, drops old records, and catches what no event told of."""

import asyncio
import logging
from contextlib import suppress

from xmsg.bus.adapters import Adapters
from xmsg.bus.context import Context
from xmsg.bus.directory import Directory
from xmsg.bus.dispatch import Dispatcher
from xmsg.bus.endings import Endings
from xmsg.bus.guards import Guards
from xmsg.bus.ledger import Ledger
from xmsg.bus.limits import Limits
from xmsg.bus.sessions import Sessions
from xmsg.bus.stalls import Stalls
from xmsg.core.errors import StorageError
from xmsg.core.messages import Message

log = logging.getLogger(__name__)

_SHORTEST, _LONGEST = 0.25, 30.0  # seconds between sweeps; a quarter of reply_ttl within these
_AT_ONCE = 500  # old messages dropped in one batch, so that calls are served in between
_JUMP = 60.0  # seconds of disagreement between the two clocks


class Upkeep:
    def __init__(
        self,
        context: Context,
        adapters: Adapters,
        sessions: Sessions,
        directory: Directory,
        ledger: Ledger,
        guards: Guards,
        dispatcher: Dispatcher,
        limits: Limits,
        stalls: Stalls,
        endings: Endings,
    ) -> None:
        self._context = context
        self._messages = context.store.messages
        self._adapters = adapters
        self._sessions = sessions
        self._directory = directory
        self._ledger = ledger
        self._guards = guards
        self._dispatcher = dispatcher
        self._limits = limits
        self._stalls = stalls
        self._endings = endings
        self._due = asyncio.Event()
        self._rollbacks_repaired = 0

    def sweep_soon(self) -> None:
        self._due.set()

    async def run(self) -> None:
        while True:
            pause = min(max(self._context.settings.reply_ttl / 4, _SHORTEST), _LONGEST)
            with suppress(TimeoutError):
                async with asyncio.timeout(pause):
                    await self._due.wait()
            self._due.clear()
            try:
                await self._sweep()
            except Exception as error:  # whatever it is, mail that is not affected must go on
                log.warning("the sweep is put off: %r", error, exc_info=not isinstance(error, StorageError))

    def catch_up(self) -> None:
        """What cannot wait for the first sweep after a start."""
        self._age_waiting()
        self._stalls.watch_all()

    async def _sweep(self) -> None:
        await self._adapters.refresh()
        self._context.store.database.check_files()
        await self._follow_the_clock()
        await self._repair()
        self._sessions.drop_the_dead()
        self._guards.forget_idle_senders()
        await asyncio.gather(*map(self._endings.age_offered, self._age_waiting()))
        await self._drop_old()
        self._dispatcher.wake_all()
        self._limits.review()
        self._stalls.watch_all()

    def _age_waiting(self) -> list[Message]:
        """Returns the overdue mail that has been handed over, and so must be taken back first."""
        offered = []
        for overdue in self._messages.overdue(self._context.calendar()):
            message = self._messages.get(overdue.id)  # afresh, since a wait may have taken it meanwhile
            if message and message.is_waiting:
                self._endings.age(message)
            elif message and message.is_open:
                offered.append(message)
        return offered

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
            await self._context.store.batch.stored()
            self._rollbacks_repaired = rollbacks

    async def _drop_old(self) -> None:
        horizon = self._context.calendar() - self._context.settings.reply_ttl
        self._directory.keep_mailboxes_in_use()
        self._context.store.names.forget_before(horizon)
        self._context.store.chains.forget_before(horizon)
        while old := self._messages.outdated(self._context.calendar(), _AT_ONCE):
            for message in old:
                if not self._endings.age(message):
                    self._messages.drop(message)
            await self._context.store.batch.stored()
