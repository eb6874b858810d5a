"""The parts of the bus, how they are joined, and what happens when something changes.

The way of a message:

1. `Acceptor.send` checks it, and has `Ledger.add` store it.
2. The ledger calls `Parts._message_changed`, as it does for every change. A waiting call takes the message there, or
   else the `Dispatcher` starts its queue's task.
3. When the receiver is idle, `Dispatcher._offer_next` stores an offer, and then makes it.
4. `Confirmer` reads the receiver's record until the message shows, and `Turns` until its turn ends.

Each of them only reports what it has seen, with `Ledger.apply`. What follows is in `core/lifecycle.py`.
"""

import asyncio
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from functools import partial

from xmsg.bus.accept import Acceptor
from xmsg.bus.adapters import Adapters
from xmsg.bus.answers import AnswerReader
from xmsg.bus.attention import Attention
from xmsg.bus.confirm import Confirmer
from xmsg.bus.consultants import Consultants
from xmsg.bus.context import Context
from xmsg.bus.directory import Directory
from xmsg.bus.dispatch import Dispatcher
from xmsg.bus.endings import Endings
from xmsg.bus.finder import Finder
from xmsg.bus.followers import Followers
from xmsg.bus.framing import Framer
from xmsg.bus.guards import Guards
from xmsg.bus.history import History
from xmsg.bus.host import BusHost
from xmsg.bus.leases import Leases
from xmsg.bus.ledger import Change, Ledger
from xmsg.bus.limits import Limits
from xmsg.bus.mcp_connections import McpConnections
from xmsg.bus.notes import Notes
from xmsg.bus.notices import Notices
from xmsg.bus.obstacles import Obstacles
from xmsg.bus.passes import Passes
from xmsg.bus.permissions import Permissions
from xmsg.bus.ports import AdapterFactory, Observer
from xmsg.bus.sessions import SessionChange, Sessions
from xmsg.bus.stalls import Stalls
from xmsg.bus.turns import Turns
from xmsg.bus.upkeep import Upkeep
from xmsg.bus.waits import Waits
from xmsg.bus.words import Words
from xmsg.bus.work import Work
from xmsg.bus.worker_watch import WorkerWatch
from xmsg.bus.workers import Workers
from xmsg.core.addresses import Address, Party
from xmsg.core.errors import Code, Refusal, StorageError
from xmsg.core.passes import Pass
from xmsg.system.watching import Watcher


class Parts:
    def __init__(self, context: Context, factories: Iterable[AdapterFactory]) -> None:
        self.context = context
        self.watcher = Watcher()
        self._observers: list[Observer] = []
        self._reactions: deque[Callable[[], None]] = deque()
        session_changed = partial(self._react, self._session_changed)
        message_changed = partial(self._react, self._message_changed)

        # Who is there
        self.sessions = sessions = Sessions(context, session_changed)
        self.adapters = adapters = Adapters(sessions)
        self.mcp = McpConnections(context)
        self.obstacles = obstacles = Obstacles(context, sessions)
        self.directory = directory = Directory(context, sessions, adapters, obstacles, session_changed)
        self.finder = Finder(context, sessions, directory)

        # Taking mail in
        work = Work(context.store.messages)
        self.ledger = ledger = Ledger(context, sessions, obstacles, work, message_changed)
        self.passes = Passes(context, self.chain_reset)
        self.guards = guards = Guards(context, adapters)
        self.acceptor = acceptor = Acceptor(
            context, adapters, sessions, directory, self.finder, ledger, guards, self.passes, self._send_refused
        )

        # Handing it over, and seeing what comes of it
        self.leases = leases = Leases(context, directory, ledger, Permissions(context, sessions))
        self.waits = Waits(context, directory, leases)
        self.notices = notices = Notices(context, sessions, ledger, guards)
        self.limits = Limits(context, session_changed)
        self.stalls = Stalls(context, ledger)
        self.followers = followers = Followers(context, adapters, sessions, directory)
        turns = Turns(context, ledger, work, followers, notices, self.limits)
        self.confirmer = confirmer = Confirmer(context, adapters, sessions, ledger, leases, followers, turns)
        framer = Framer(context, adapters, sessions, self.mcp, work)
        notes = Notes(context, directory, ledger, framer)
        self.dispatcher = dispatcher = Dispatcher(
            context, adapters, sessions, self.mcp, directory, ledger, work, followers, confirmer, framer, notes
        )
        self.endings = endings = Endings(context, ledger, confirmer, dispatcher)
        self.upkeep = Upkeep(
            context, adapters, sessions, directory, ledger, guards, dispatcher, self.limits, self.stalls, endings
        )

        # Reading
        self.attention = Attention(context, sessions, directory, ledger, obstacles, self._needs_changed)
        self.words = Words(context, followers)
        self.history = History(context, self.finder, ledger, self.words)
        self.answers = AnswerReader(
            context, directory, ledger, leases, self.waits, notices, self.words, dispatcher, self.attention
        )

        # The sessions that xmsg opens
        self.workers = Workers(context, adapters, sessions, directory, acceptor, endings, session_changed)
        self.worker_watch = WorkerWatch(context, sessions, ledger, notices, session_changed)
        self.consultants = acceptor.consultants = Consultants(
            context, adapters, sessions, directory, acceptor, ledger, self.workers.place, session_changed
        )

        for factory in factories:
            host = BusHost(
                context, self.watcher, adapters, sessions, directory, acceptor, confirmer, dispatcher, notes, notices
            )
            host.adapter = factory(host)
            adapters.by_name[host.adapter.name] = host.adapter

    # What happens when something changes

    def _message_changed(self, change: Change) -> None:
        message, before, _ = change
        self.passes.count(message, before)
        self.ledger.follow_lead(change)
        self.stalls.watch(message)
        self.worker_watch.message_changed(message, before)
        self.notices.message_changed(change)  # before the waits, which take the notices
        self.attention.message_changed(message, before)
        self.waits.message_changed(message, before)
        self.followers.message_changed(message)
        self.dispatcher.message_changed(change)
        self.consultants.message_changed(message)
        for observer in self._observers:
            observer.message_changed(message, before)

    def _session_changed(self, change: SessionChange) -> None:
        address = change.address
        self.dispatcher.wake(address.queue)  # first, since it alone cannot fail
        if change.has_arrived:
            self._wake_forerunners(address)
            self.workers.session_arrived(address)
        was_prompted = self.passes.prompted(address, change.prompted)
        self.limits.session_changed(change, was_prompted=was_prompted)
        self.worker_watch.session_changed(change, was_prompted=was_prompted)
        if change.has_arrived or change.is_closed:
            self.attention.resumed_or_closed(address.name)
        if change.is_new_fork:
            self.notices.forked(address)
        self.ledger.session_changed(change)
        if not change.is_update:
            self.waits.takers_changed(address.queue)
        self.attention.session_changed(address.name)
        self.consultants.session_changed(change)
        for observer in self._observers:
            observer.recipient_changed(address)

    def _wake_forerunners(self, newcomer: Address) -> None:
        """It may continue a parked conversation of the same harness."""
        if session := self.sessions.heir(newcomer):
            for queue in self.context.store.names.parked_with_mail(session.info.harness.name):
                self.dispatcher.wake(queue)

    def switches_changed(self) -> None:
        """Traffic was stopped or resumed, or there are new settings."""
        self._react(self._switches_changed)

    def _switches_changed(self) -> None:
        self.ledger.review_all()
        self.waits.look_at_all()
        self.dispatcher.wake_all()
        self.attention.look_again()
        for observer in self._observers:
            observer.switches_changed()

    def chain_reset(self, reset: Pass) -> None:
        self.attention.chain_reset(reset.chain)
        for observer in self._observers:
            observer.chain_reset(reset)

    async def _send_refused(self, sender: Party, recipients: Sequence[Party], refusal: Refusal) -> None:
        if refusal.code is Code.TOO_MANY_PASSES:
            with suppress(StorageError):  # it is refused all the same
                if chain := self.passes.refuse(sender.address):
                    self.notices.at_pass_limit(sender, chain)
                await self.context.store.batch.stored()
            self.attention.look_again()
        for observer in self._observers:
            observer.send_refused(sender, recipients, refusal)

    def _needs_changed(self) -> None:
        for observer in self._observers:
            observer.needs_changed()

    def _react(self, reaction: Callable[..., None], *change: object) -> None:
        """Changes that a reaction makes wait their turn, so none is re-entered. All of them share one batch."""
        self._reactions.append(partial(reaction, *change))
        if len(self._reactions) > 1:
            return
        try:
            while self._reactions:
                self._reactions[0]()
                self._reactions.popleft()
        finally:
            self._reactions.clear()  # after a storage failure, the changes that they were for are undone

    @contextmanager
    def observed_by(self, observer: Observer) -> Iterator[None]:
        self._observers.append(observer)
        try:
            yield
        finally:
            self._observers.remove(observer)

    # Running

    async def recover(self) -> None:
        """Catch up with what happened while no daemon ran. Comes before the first call is served."""
        self.sessions.drop_the_dead()
        await self.adapters.discover()
        self.workers.recover()
        self.leases.recover()
        self.switches_changed()
        self.upkeep.catch_up()
        self.consultants.recover()
        self.worker_watch.recover()

    async def run(self) -> None:
        async with asyncio.TaskGroup() as tasks:
            tasks.create_task(self.watcher.run())
            tasks.create_task(self.sessions.run())
            tasks.create_task(self.adapters.run())
            tasks.create_task(self.dispatcher.run())
            tasks.create_task(self.notices.run())
            tasks.create_task(self.upkeep.run())
            tasks.create_task(self.attention.run())
            tasks.create_task(self.consultants.run())
