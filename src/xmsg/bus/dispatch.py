"""Offering mail to sessions: one turn's worth each time a session is idle, and urgent mail while it is busy.

Each queue with work has a task of its own, so one stuck receiver delays no other. The task wakes on every change to its
queue or its sessions. In between it polls at growing intervals, since not every harness tells of every change.
"""

import asyncio
import logging
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from itertools import chain, islice, takewhile

from xmsg.bus.confirm import Confirmer
from xmsg.bus.context import Context
from xmsg.bus.directory import Directory
from xmsg.bus.ledger import Ledger
from xmsg.bus.ports import Rendered, Unreachable
from xmsg.bus.sessions import Adapters, McpConnections, Session, Sessions
from xmsg.core import envelope, escaping
from xmsg.core.addresses import MCP_HARNESS, XMSG, Kind, Party, Status
from xmsg.core.errors import Refusal, StorageError
from xmsg.core.messages import Message, Offer, State, Turn, Via
from xmsg.core.pacing import Bucket

log = logging.getLogger(__name__)

_SOONEST, _LATEST, _LATEST_IF_PARKED = 0.1, 1.0, 30.0  # seconds between looks
_AFTER_FAILURE = 1.0
_MOST_IN_A_TURN, _TURN_CHARS = 50, 100_000  # a model must still be able to read them all
_SPARE = 1000  # characters for the harness's own wrapping
_LATE = 60  # seconds after which a message says when it was sent


@dataclass(slots=True)
class _Task:
    wake: asyncio.Event = field(default_factory=asyncio.Event)
    lock: asyncio.Lock = field(default_factory=asyncio.Lock)  # an offer and its withdrawal must not overlap
    refreshed_at: float = -_SOONEST


@dataclass(slots=True)
class Dispatcher:
    _context: Context
    _adapters: Adapters
    _sessions: Sessions
    _mcp: McpConnections
    _directory: Directory
    _ledger: Ledger
    _confirmer: Confirmer
    _tasks: dict[str, _Task] = field(default_factory=dict)  # by queue
    _new: asyncio.Queue[str] = field(default_factory=asyncio.Queue)

    async def run(self) -> None:
        async with asyncio.TaskGroup() as tasks:
            while True:
                tasks.create_task(self._serve(await self._new.get()))

    def wake(self, queue: str) -> None:
        if queue not in self._tasks:
            self._tasks[queue] = _Task()
            self._new.put_nowait(queue)
        self._tasks[queue].wake.set()

    def wake_all(self) -> None:
        for queue in self._context.store.messages.active_queues():
            if not queue.startswith("@"):
                self.wake(queue)

    def paused(self, queue: str) -> asyncio.Lock:
        """While this is held, nothing is offered from that queue, or read for it."""
        self.wake(queue)
        return self._tasks[queue].lock

    async def recall(self, message: Message) -> bool:
        """Take back the offer of an open message, if it has one. False if it is too late for that."""
        async with self.paused(message.recipient.address.queue):
            fresh = self._context.store.messages.get(message.id)
            if fresh and fresh.is_open and fresh.offer and fresh.offer.lead:
                fresh = self._context.store.messages.get(fresh.offer.lead)
            if fresh and fresh.is_open and fresh.offer and await self._confirmer.take_back(fresh):
                self._ledger.requeue(fresh)
            fresh = self._context.store.messages.get(message.id)  # a waiting call may have taken it at once
            return bool(fresh and fresh.is_waiting)

    async def catch_up(self, message: Message) -> None:
        """Read the receiver's record now rather than at the next look, unless a look is under way."""
        task = self._tasks.get(message.recipient.address.queue)
        if task and not task.lock.locked() and message.turn is Turn.RUNNING:
            async with task.lock:
                await self._confirmer.check(message)

    async def _serve(self, queue: str) -> None:
        task, interval = self._tasks[queue], _SOONEST
        database = self._context.store.database
        rollbacks = database.rollbacks
        while True:
            if database.rollbacks != rollbacks:  # what the last look wrote woke this one, and may not have been stored
                await asyncio.sleep(_AFTER_FAILURE)
                rollbacks = database.rollbacks
            try:
                async with task.lock:
                    if task.wake.is_set():
                        interval = _SOONEST
                    task.wake.clear()
                    has_work = await self._look(queue)
            except Exception as error:
                is_foreseen = isinstance(error, Refusal | StorageError | Unreachable | OSError)
                log.warning("delivery to %s is put off: %r", queue, error, exc_info=not is_foreseen)
                await asyncio.sleep(_AFTER_FAILURE)
                continue
            if not has_work and not task.wake.is_set():
                del self._tasks[queue]
                return
            with suppress(TimeoutError):
                async with asyncio.timeout(interval):
                    await task.wake.wait()
            interval = min(interval * 1.5, _LATEST if self._sessions.forks(queue) else _LATEST_IF_PARKED)

    async def _look(self, queue: str) -> bool:
        """Do what can be done for a queue now. True if there is something to come back for."""
        if not self._sessions.forks(queue):
            await self._forward(queue)
        has_next = any(map(self._next_for, self._sessions.forks(queue)))
        if not (has_next or self._context.store.messages.followed(queue)):
            return False
        task, now, fresh = self._tasks[queue], asyncio.get_running_loop().time(), []
        # A turn begins with a burst of changes, and to ask the harness after each would slow it. An offer always asks.
        if has_next or now - task.refreshed_at >= _SOONEST:
            task.refreshed_at = now
            fresh = [session for session in self._sessions.forks(queue) if await self._adapters.refresh(session)]
        for message in self._context.store.messages.followed(queue):
            await self._confirmer.check(message)
        for session in fresh:
            await self._offer_next(session)
        return True

    async def _forward(self, queue: str) -> None:
        """Mail follows a conversation that goes on under a new id."""
        messages = self._context.store.messages
        if not (first := next(messages.open_in(queue), None)):
            return
        if (successor := await self._directory.continued(first.recipient)) != first.recipient:
            for message in list(takewhile(lambda one: one.is_waiting, messages.open_in(queue))):
                self._ledger.amend(message.id, recipient=successor)
            self._ledger.review(successor.address.queue, all_reasons=True)

    def _waiting_for(self, session: Session) -> Iterator[Message]:
        """In the order in which they go."""
        messages, queue = self._context.store.messages, session.address.queue
        for message in chain(messages.urgent_in(queue), (one for one in messages.open_in(queue) if not one.is_urgent)):
            if message.state is State.QUEUED and self._directory.taker(message.recipient.address) == session.address:
                yield message

    def _next_for(self, session: Session) -> Message | None:
        return next(self._waiting_for(session), None)

    def _is_ready(self, session: Session, message: Message) -> bool:
        info = session.info
        can_join = message.is_urgent and info.takes_urgent and info.status is Status.BUSY
        if not (can_join or info.status is Status.IDLE) or not self._sessions.find(info.conversation, info.process):
            return False
        if not self._context.settings.receives(info.harness.name) or self._mcp.are_tools_coming(session):
            return False
        if pace := info.harness.pace:
            now = self._context.clock.steady()
            session.bucket = session.bucket or Bucket(pace, now)
            if session.bucket.delay(now):
                return False
        # Also what went to a process that has ended: if that comes back, it must go first.
        return not any(
            one.offer
            and self._directory.taker(one.offer.holder) == session.address
            and (not can_join or (one.is_open and one.offer.via is Via.TURN))
            for one in self._context.store.messages.followed(session.address.queue)
        )

    async def _offer_next(self, session: Session) -> None:
        if not ((message := self._next_for(session)) and self._is_ready(session, message)):
            return
        info = session.info
        mark = await session.adapter.mark(info)
        if not (message := self._next_for(session)) or self._confirmer.pause(message):
            return
        if (is_urgent := info.status is Status.BUSY) and not message.is_urgent:
            return
        offer = Offer(Via.TURN, session.address, session.adapter.name, info.process, mark, is_urgent=is_urgent)
        others = [] if is_urgent else self._companions(message, session)
        if not (message := self._ledger.offer(message, offer)):
            return
        rendered = self._render(message, session)._replace(is_urgent=is_urgent)
        for other in others:
            text = f"{rendered.text}\n\n{self._render(other, session).text}"
            if len(text) > _TURN_CHARS or info.harness.excess(text, _SPARE):
                break
            self._ledger.offer(other, offer._replace(lead=message.id))
            rendered = rendered._replace(text=text)
        await self._context.store.batch.stored()  # first, so that no crash can lose the knowledge that it went out
        if self._ledger.hold_on(message.recipient):
            self._ledger.requeue(message)
            return
        if session.bucket:
            session.bucket.spend()
        try:
            await session.adapter.offer(info, rendered)
        except Unreachable as error:
            self._ledger.requeue(message, str(error))
            raise

    def _companions(self, first: Message, session: Session) -> list[Message]:
        """What needs no answer shares a turn. Send as me has no frames to tell messages apart."""
        if first.is_request or first.as_user:
            return []
        sharing = takewhile(lambda one: not (one.is_request or one.as_user), self._waiting_for(session))
        return list(islice(sharing, 1, _MOST_IN_A_TURN))

    def _render(self, message: Message, session: Session) -> Rendered:
        settings, store, clock = self._context.settings, self._context.store, self._context.clock
        harness, meant = session.info.harness, message.recipient.address
        label = escaping.plain_title(self._label(message.sender))
        text = envelope.disarm(store.messages.text(message) or "", harness, settings.reserved_tags)
        if as_user := message.as_user and settings.send_as_me and harness.speaks_as_user:
            text = envelope.as_user(text)
        else:
            child = store.names.child(meant.name, meant.child) if meant.child else None
            age = clock.now() - message.sent_at
            reader = envelope.Reader(
                session.address,
                has_tools=self._mcp.has_tools(session),
                keeps_record=harness.keeps_record,
                is_late=age > min(_LATE, clock.steady() - session.since),  # old, or it waited for the session to come
                child_name=child.name if child else "",
            )
            text = envelope.frame(message, text, label, settings.node, reader)
        title = escaping.plain_title(message.sender.title)
        return Rendered(message.id, message.attempts, text, f"{label}/{title}" if title else label, as_user)

    def _label(self, sender: Party) -> str:
        if sender.kind is Kind.USER or sender == XMSG:
            return sender.address.name
        if sender.kind is Kind.MAILBOX:
            return "MCP client" if sender.harness == MCP_HARNESS else "script"
        return self._adapters.harness(sender.harness).label
