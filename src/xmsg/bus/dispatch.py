"""Offering mail to sessions: one turn's worth each time a session is idle, and urgent mail while it is busy.

Each queue with work has a task of its own, so one stuck receiver delays no other. The task wakes on every change to its
queue or its sessions. In between it polls at growing intervals, since not every harness tells of every change.
"""

import asyncio
import logging
from collections.abc import AsyncIterator, Iterator
from contextlib import asynccontextmanager, suppress
from dataclasses import dataclass, field
from itertools import chain, islice, takewhile

from xmsg.bus.adapters import Adapters
from xmsg.bus.confirm import Confirmer
from xmsg.bus.context import Context
from xmsg.bus.directory import Directory
from xmsg.bus.followers import Followers
from xmsg.bus.framing import Framer, sender_access
from xmsg.bus.ledger import Change, Ledger
from xmsg.bus.mcp_connections import McpConnections
from xmsg.bus.notes import BETWEEN_FRAMES, Notes
from xmsg.bus.ports import Unreachable
from xmsg.bus.sessions import Session, Sessions
from xmsg.bus.work import Work
from xmsg.core.access import Access
from xmsg.core.addresses import Status
from xmsg.core.errors import Refusal, StorageError
from xmsg.core.harness import NoteRoute
from xmsg.core.lifecycle import Declined, Dropped, Readdressed
from xmsg.core.messages import AT_WORK, Message, Offer, State, Turn, Via
from xmsg.core.pacing import Backoff, Bucket

log = logging.getLogger(__name__)

_SOONEST = 0.1  # seconds between looks at a queue
_LATEST = 1.0
_LATEST_AT_REST = 30.0  # while it is parked, or only a background shell may still wake it
_AFTER_FAILURE = 1.0
_AFTER_DROPS = (1, 2, 4, 24)  # seconds before the next offer. Together they outlast Claude Code's duplicate filter
_AFTER_DECLINES = Backoff(1, 60)
_MOST_IN_A_TURN = 50
_TURN_CHARS = 100_000  # a model must still be able to read them all
_SPARE = 1000  # characters for the harness's own wrapping
_Place = tuple[bool, int]


@dataclass(slots=True)
class _Task:
    wake: asyncio.Event = field(default_factory=asyncio.Event)
    lock: asyncio.Lock = field(default_factory=asyncio.Lock)  # an offer and its withdrawal must not overlap
    pauses: int = 0  # how many others hold that lock, or wait for it
    refreshed_at: float = -_SOONEST


class Dispatcher:
    def __init__(
        self,
        context: Context,
        adapters: Adapters,
        sessions: Sessions,
        mcp: McpConnections,
        directory: Directory,
        ledger: Ledger,
        work: Work,
        followers: Followers,
        confirmer: Confirmer,
        framer: Framer,
        notes: Notes,
    ) -> None:
        self._context = context
        self._messages = context.store.messages
        self._adapters = adapters
        self._sessions = sessions
        self._mcp = mcp
        self._directory = directory
        self._ledger = ledger
        self._work = work
        self._followers = followers
        self._confirmer = confirmer
        self._framer = framer
        self._notes = notes
        self._tasks: dict[str, _Task] = {}  # by queue
        self._new: asyncio.Queue[str] = asyncio.Queue()
        self._next_try: dict[str, float] = {}  # by message id, on the steady clock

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

    def message_changed(self, change: Change) -> None:
        message, _, event = change
        now = self._context.clock.steady()
        if not message.is_open:
            self._next_try.pop(message.id, None)
        elif isinstance(event, Dropped):
            self._next_try[message.id] = now + _AFTER_DROPS[message.drops - 1]
        elif isinstance(event, Declined):
            self._next_try[message.id] = now + _AFTER_DECLINES.after(message.declines)
        if message.recipient.in_session and not message.recipient.address.node:
            self.wake(message.recipient.address.queue)

    @asynccontextmanager
    async def paused(self, queue: str) -> AsyncIterator[None]:
        """Nothing is offered from this queue, and no record is read for it, until the block ends."""
        self.wake(queue)
        task = self._tasks[queue]
        task.pauses += 1  # which keeps the task, and so this very lock, even if the queue empties
        try:
            async with task.lock:
                yield
        finally:
            task.pauses -= 1
            task.wake.set()

    async def recall(self, message: Message) -> bool:
        """Take back the offer of an open message, if it has one. False if it is too late for that."""
        async with self.paused(message.recipient.address.queue):
            offered = self._messages.get(message.id)
            if offered and offered.is_open and offered.offer and offered.offer.lead:
                offered = self._messages.get(offered.offer.lead)
            if offered and offered.is_open and await self._confirmer.take_back(offered):
                self._ledger.requeue(offered)
            now = self._messages.get(message.id)  # a waiting call may have taken it at once
            return bool(now and now.is_waiting)

    async def catch_up(self, message: Message) -> None:
        """Read the receiver's record now rather than at the next look, unless a look is under way."""
        task = self._tasks.get(message.recipient.address.queue)
        if task and not task.lock.locked() and message.turn in AT_WORK:
            async with self.paused(message.recipient.address.queue):
                await self._confirmer.check(message)

    async def _serve(self, queue: str) -> None:
        task = self._tasks[queue]
        interval = _SOONEST
        database = self._context.store.database
        rollbacks = database.rollbacks
        while True:
            if database.rollbacks != rollbacks:
                # The last look's own writes woke this one, and may not have been stored. Without a pause, a full disk
                # would make this loop spin.
                await asyncio.sleep(_AFTER_FAILURE)
                rollbacks = database.rollbacks
            try:
                async with task.lock:
                    if task.wake.is_set():
                        interval = _SOONEST
                    task.wake.clear()
                    has_work = await self._attend_to(queue)
            except Exception as error:
                is_foreseen = isinstance(error, Refusal | StorageError | Unreachable | OSError)
                log.warning("delivery to %s is put off: %r", queue, error, exc_info=not is_foreseen)
                await asyncio.sleep(_AFTER_FAILURE)
                continue
            if not (has_work or task.wake.is_set() or task.pauses):
                del self._tasks[queue]
                return
            with suppress(TimeoutError):
                async with asyncio.timeout(interval):
                    await task.wake.wait()
            interval *= 1.5
            if interval > _LATEST:
                interval = min(interval, _LATEST_AT_REST) if self._is_at_rest(queue) else _LATEST

    def _is_at_rest(self, queue: str) -> bool:
        with suppress(StorageError):
            if not self._sessions.forks(queue):
                return True
            only_lingers = all(message.turn is Turn.LINGERING for message in self._messages.followed(queue))
            return only_lingers and not self._messages.count_open(queue, with_notes=False)
        return False

    async def _attend_to(self, queue: str) -> bool:
        """Do what can be done for a queue now. True if there is something to come back for."""
        if not self._sessions.forks(queue):
            await self._forward(queue)
        for session in self._sessions.forks(queue):
            if session.info.note_route is not NoteRoute.NONE:
                session.adapter.flag_notes(session.info, are_waiting=bool(self._notes.waiting(session)))
        has_next = any(map(self._next_for, self._sessions.forks(queue)))
        if not (has_next or self._messages.followed(queue)):
            return False
        task = self._tasks[queue]
        now = asyncio.get_running_loop().time()
        fresh = []
        # A turn begins with a burst of changes, and to ask the harness after each would slow it. An offer always asks.
        if has_next or now - task.refreshed_at >= _SOONEST:
            task.refreshed_at = now
            fresh = [session for session in self._sessions.forks(queue) if await self._adapters.refresh(session)]
        for message in self._messages.followed(queue):
            await self._confirmer.check(message)
        for session in fresh:
            await self._offer_next(session)
        return True

    async def _forward(self, queue: str) -> None:
        """Mail follows a conversation that goes on under a new id."""
        first = next(self._messages.open_in(queue), None)
        if first and (successor := await self._directory.continued(first.recipient)) != first.recipient:
            for message in list(takewhile(lambda message: message.is_waiting, self._messages.open_in(queue))):
                self._ledger.apply(message.id, Readdressed(successor))

    def _waiting_for(self, session: Session) -> Iterator[Message]:
        """All but notes, in the order in which they go."""
        queue = session.address.queue
        ordinary = (message for message in self._messages.open_in(queue) if not message.is_urgent)
        for message in chain(self._messages.urgent_in(queue), ordinary):
            is_next = message.state is State.QUEUED and not message.is_quiet
            if is_next and self._directory.taker(message.recipient.address) == session.address:
                yield message

    def _next_for(self, session: Session) -> Message | None:
        """Notes ride with other mail, unless that has to wait for the end of a turn."""
        message = next(self._waiting_for(session), None)
        if message and (message.is_urgent or session.info.status is not Status.BUSY):
            return message
        return self._notes.to_offer(session) or message

    def _is_ready(self, session: Session, message: Message) -> bool:
        info = session.info
        if message.is_quiet:
            is_its_moment = session.adapter.takes_note(info)
        else:
            can_join = message.is_urgent and info.takes_urgent and info.status is Status.BUSY
            is_its_moment = can_join or info.status is Status.IDLE
        if not is_its_moment or not self._sessions.find(info.conversation, info.process):
            return False
        if not self._context.settings.receives(info.harness.name) or self._mcp.are_tools_coming(session):
            return False
        if session.is_suspended and (message.drops or message.declines):
            return False  # its inbox may keep mail until it wakes, but more failures would only use up the tries
        now = self._context.clock.steady()
        if now < self._next_try.get(message.id, now):
            return False
        if pace := info.harness.pace:
            session.bucket = session.bucket or Bucket(pace, now)
            if session.bucket.delay(now):
                return False
        earlier = self._messages.followed(session.address.queue)
        return not any(self._goes_first(other, session, next_one_joins=info.status is Status.BUSY) for other in earlier)

    def _goes_first(self, earlier: Message, session: Session, *, next_one_joins: bool) -> bool:
        """This covers what went to a process that has ended, too: if that comes back, it must not be overtaken."""
        offer = earlier.offer
        if not offer or self._directory.taker(offer.holder) != session.address:
            return False
        if next_one_joins:
            return earlier.is_open and offer.via is Via.TURN
        return earlier.is_open or earlier.turn is Turn.RUNNING

    async def _offer_next(self, session: Session) -> None:
        message = self._next_for(session)
        if not (message and self._is_ready(session, message)):
            return
        info = session.info
        try:
            async with self._followers.asking(session.adapter.name):
                mark = await session.adapter.mark(info)
        except Unreachable as error:
            if self._next_for(session) == message:
                self._ledger.apply(message.id, Declined(str(error)))
            return
        if self._next_for(session) != message:
            return  # the queue has changed meanwhile, which brings another look
        is_urgent = info.status is Status.BUSY and not message.is_quiet
        offer = Offer(Via.TURN, session.address, session.adapter.name, info.process, mark, is_urgent=is_urgent)
        offer = offer._replace(is_quiet=message.is_quiet)
        companions = [] if is_urgent or message.is_quiet else self._companions(message, session)
        if offered := self._ledger.offer(message, offer):
            await self._hand_over(session, offered, offer, companions)

    async def _hand_over(self, session: Session, message: Message, offer: Offer, companions: list[Message]) -> None:
        info = session.info
        rendered = self._framer.render(message, session)
        frames = {_place(message): rendered.text}
        shared = offer._replace(lead=message.id)
        self._offer_along(session, companions, shared, frames, room=_TURN_CHARS - len(rendered.text))
        if not (offer.is_urgent or rendered.as_user):
            notes = self._notes.waiting(session, lambda note: _are_alike(note, message, session))
            self._offer_along(session, notes, shared, frames, room=_TURN_CHARS)
        text = BETWEEN_FRAMES.join(frames[place] for place in sorted(frames))
        rendered = rendered._replace(text=text, is_urgent=offer.is_urgent, is_quiet=offer.is_quiet)
        await self._context.store.batch.stored()  # first, so that no crash can lose the knowledge that it went out
        if self._ledger.would_be_held(message):
            self._ledger.requeue(message)
            return
        if session.bucket:
            session.bucket.spend()
        try:
            await session.adapter.offer(info, rendered)
        except Unreachable as error:
            log.info("%s was declined: %s", message.id, error)
            if self._followers.is_gone(offer):
                self._ledger.requeue(message)
            else:
                self._ledger.apply(message.id, Declined(str(error)))

    def _offer_along(
        self, session: Session, messages: list[Message], offer: Offer, frames: dict[_Place, str], room: int
    ) -> None:
        """Offer as many as fit in `room` characters, and add them to `frames`."""
        for message in messages:
            frame = self._framer.render(message, session).text
            room -= len(BETWEEN_FRAMES + frame)
            if room < 0 or session.info.harness.excess(BETWEEN_FRAMES.join([*frames.values(), frame]), _SPARE):
                break
            if self._ledger.offer(message, offer):
                frames[_place(message)] = frame

    def _companions(self, first: Message, session: Session) -> list[Message]:
        if not self._can_share_a_turn(first):
            return []
        sharing = takewhile(self._can_share_a_turn, self._waiting_for(session))
        alike = takewhile(lambda message: _are_alike(message, first, session), sharing)
        return list(islice(alike, 1, _MOST_IN_A_TURN))

    def _can_share_a_turn(self, message: Message) -> bool:
        """Not if that turn's last words are an answer. And send as me has no frames to tell messages apart."""
        return not (message.as_user or self._work.served_by(message))


def _place(message: Message) -> _Place:
    """Its place among those that share a turn: urgent mail first, and then by age."""
    return not message.is_urgent, message.seq


def _are_alike(one: Message, other: Message, session: Session) -> bool:
    """Whether what this harness is told of the sender's access is true of both."""
    is_same = (sender_access(one) is Access.FULL) == (sender_access(other) is Access.FULL)
    return is_same or not session.info.harness.is_told_access
