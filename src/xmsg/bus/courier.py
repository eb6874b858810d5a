"""Carries mail into sessions: one message each time a session's turn has ended.

Each queue with work has a task of its own, so one stuck receiver delays no other. The task wakes on every change to its
queue or its sessions. In between it looks again at growing intervals, since not every harness tells of every change.
"""

import asyncio
import logging
from contextlib import suppress
from dataclasses import dataclass, field

from xmsg.bus.adapters import Adapters
from xmsg.bus.context import Context
from xmsg.bus.directory import Directory
from xmsg.bus.ledger import Ledger
from xmsg.bus.parcels import Packer
from xmsg.bus.ports import Unreachable
from xmsg.bus.relays import Relays
from xmsg.bus.sessions import Session, Sessions
from xmsg.bus.tracker import Tracker
from xmsg.core.addresses import Status
from xmsg.core.errors import Refusal
from xmsg.core.messages import Message, Offer, State, Turn, Via
from xmsg.core.pacing import Bucket

log = logging.getLogger(__name__)

_SOONEST, _LATEST, _LATEST_IF_PARKED = 0.02, 1.0, 30.0  # seconds between looks
_AFTER_OFFER = 0.05
_AFTER_FAILURE = 1.0


@dataclass(slots=True)
class _Round:
    wake: asyncio.Event = field(default_factory=asyncio.Event)
    hands: asyncio.Lock = field(default_factory=asyncio.Lock)  # an offer and its withdrawal must not overlap
    offers: int = 0


class Courier:
    def __init__(
        self,
        context: Context,
        adapters: Adapters,
        sessions: Sessions,
        directory: Directory,
        relays: Relays,
        ledger: Ledger,
        tracker: Tracker,
    ) -> None:
        self._context, self._messages, self._adapters = context, context.store.messages, adapters
        self._sessions, self._directory, self._relays = sessions, directory, relays
        self._ledger, self._tracker = ledger, tracker
        self._packer = Packer(context, adapters, relays)
        self._rounds: dict[str, _Round] = {}
        self._new: asyncio.Queue[str] = asyncio.Queue()
        ledger.changed.connect(self._message_changed)
        sessions.changed.connect(lambda address: self.wake(address.queue))
        relays.listed.connect(self.wake_all)
        context.reconfigured.connect(self.wake_all)

    async def run(self) -> None:
        async with asyncio.TaskGroup() as tasks:
            while True:
                tasks.create_task(self._tend(await self._new.get()))

    def wake(self, queue: str) -> None:
        if queue not in self._rounds:
            self._rounds[queue] = _Round()
            self._new.put_nowait(queue)
        self._rounds[queue].wake.set()

    def wake_all(self) -> None:
        for queue in self._messages.active_queues():
            if not queue.startswith("@"):
                self.wake(queue)

    async def recall(self, message: Message) -> bool:
        """Bring an open message back into xmsg's hands alone. False if it is too late for that."""
        queue = message.recipient.address.queue
        self.wake(queue)
        async with self._rounds[queue].hands:
            fresh = self._messages.get(message.id)
            if fresh and fresh.is_open and fresh.offer and await self._tracker.take_back(fresh):
                self._ledger.requeue(fresh)
            fresh = self._messages.get(message.id)  # a waiting call may have taken it at once
            return bool(fresh and fresh.is_waiting)

    async def catch_up(self, message: Message) -> None:
        """Read the receiver's record now rather than at the next look, unless a look is under way."""
        work = self._rounds.get(message.recipient.address.queue)
        if work and not work.hands.locked() and message.turn is Turn.RUNNING:
            async with work.hands:
                await self._tracker.check(message)

    def _message_changed(self, message: Message, _before: Message | None) -> None:
        if message.recipient.in_session and not message.recipient.address.node:
            self.wake(message.recipient.address.queue)

    async def _tend(self, queue: str) -> None:
        work, interval = self._rounds[queue], _SOONEST
        database = self._context.store.database
        rollbacks = database.rollbacks
        while True:
            if database.rollbacks != rollbacks:  # what the last look wrote woke this one, and may not have been stored
                await asyncio.sleep(_AFTER_FAILURE)
                rollbacks = database.rollbacks
            try:
                async with work.hands:
                    if work.wake.is_set():
                        interval = _SOONEST
                    work.wake.clear()
                    offers = work.offers
                    has_work = await self._look(queue)
            except Exception as error:
                is_foreseen = isinstance(error, Refusal | Unreachable | OSError)
                log.warning("delivery to %s is put off: %r", queue, error, exc_info=not is_foreseen)
                await asyncio.sleep(_AFTER_FAILURE)
                continue
            if not has_work and not work.wake.is_set():
                del self._rounds[queue]
                return
            if work.offers != offers:  # the harness is starting its turn, and a look now would only slow it down
                await asyncio.sleep(_AFTER_OFFER)
            with suppress(TimeoutError):
                async with asyncio.timeout(interval):
                    await work.wake.wait()
            interval = min(interval * 1.5, _LATEST if self._sessions.forks(queue) else _LATEST_IF_PARKED)

    async def _look(self, queue: str) -> bool:
        """Do what can be done for a queue now. True if there is something to come back for."""
        if not (self._messages.followed(queue) or any(map(self._next_for, self._sessions.forks(queue)))):
            return False
        fresh = [session for session in self._sessions.forks(queue) if await self._adapters.refresh(session)]
        for message in self._messages.followed(queue):
            await self._tracker.check(message)
        for session in fresh:
            await self._offer_next(session)
        return True

    def _next_for(self, session: Session) -> Message | None:
        for message in self._messages.open_in(session.address.queue):
            if message.state is State.QUEUED and self._directory.taker(message.recipient.address) == session.address:
                return message
        return None

    def _is_ready(self, session: Session) -> bool:
        info = session.info
        if info.status is not Status.IDLE or self._sessions.find(info.conversation, info.process) is None:
            return False
        if not self._context.settings.receives(info.harness.name) or self._relays.delay(session):
            return False
        if pace := info.harness.pace:
            now = self._context.clock.steady()
            session.bucket = session.bucket or Bucket(pace, now)
            if session.bucket.delay(now):
                return False
        # Also what went to a process that has ended: if that comes back, it must go first.
        followed = self._messages.followed(session.address.queue)
        return not any(one.offer and self._directory.taker(one.offer.holder) == session.address for one in followed)

    async def _offer_next(self, session: Session) -> None:
        if not (self._is_ready(session) and self._next_for(session)):
            return
        info = session.info
        mark = await session.adapter.mark(info)
        if not (message := self._next_for(session)) or self._tracker.pause(message):
            return
        offer = Offer(Via.TURN, session.address, session.adapter.name, info.process, mark)
        if not (message := self._ledger.offer(message, offer)):
            return
        rendered = self._packer.pack(message, session)
        await self._context.store.batch.stored()  # first, so that no crash can lose the knowledge that it went out
        if self._ledger.hold_on(message.recipient):
            self._ledger.requeue(message)
            return
        if session.bucket:
            session.bucket.spend()
        self._rounds[session.address.queue].offers += 1
        try:
            await session.adapter.offer(info, rendered)
        except Unreachable as error:
            self._ledger.requeue(message, str(error))
            raise
