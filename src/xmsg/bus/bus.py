"""The bus: its operations, its wiring, and what happens when something changes.

The way of a message:

1. `Acceptor.send` checks it, and has `Ledger.add` store it.
2. The ledger calls `Bus._message_changed`, as it does for every change. A waiting call takes the message there, or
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
from typing import NamedTuple

from xmsg.bus.accept import Acceptor, Fresh, Guards, Sent, Submission
from xmsg.bus.answers import AnswerReader, Answers
from xmsg.bus.attention import Attention
from xmsg.bus.confirm import Confirmer
from xmsg.bus.consultants import Consultants
from xmsg.bus.context import Context
from xmsg.bus.directory import Caller, Directory, located
from xmsg.bus.dispatch import Dispatcher
from xmsg.bus.endings import Endings
from xmsg.bus.finder import Finder
from xmsg.bus.followers import Followers
from xmsg.bus.framing import Framer
from xmsg.bus.history import Entry, History, Query
from xmsg.bus.host import BusHost
from xmsg.bus.leases import Lease, Leases, Mail
from xmsg.bus.ledger import Change, Ledger
from xmsg.bus.limits import Limits
from xmsg.bus.needs import UNREAD, Need, NeedKind
from xmsg.bus.notices import Notices
from xmsg.bus.obstacles import Obstacles
from xmsg.bus.passes import Passes
from xmsg.bus.peeks import Peek, peek
from xmsg.bus.permissions import lacks_permission
from xmsg.bus.ports import AdapterFactory, Cost, Observer
from xmsg.bus.sessions import Adapters, McpConnection, McpConnections, SessionChange, Sessions
from xmsg.bus.stalls import Stalls
from xmsg.bus.turns import Turns
from xmsg.bus.upkeep import Upkeep
from xmsg.bus.waits import Waits
from xmsg.bus.words import Words
from xmsg.bus.work import Work
from xmsg.bus.worker_watch import WorkerWatch
from xmsg.bus.workers import Opened, StartOptions, Workers
from xmsg.core.addresses import Address, Party, Recipient
from xmsg.core.errors import Code, Refusal, StorageError
from xmsg.core.grants import Grant
from xmsg.core.messages import Message, Via
from xmsg.core.obstacles import Obstacle
from xmsg.core.passes import Pass
from xmsg.core.targets import WHOLE_MACHINE, Scope
from xmsg.system.watching import Watcher

__all__ = [
    "UNREAD",
    "Answers",
    "Bus",
    "Caller",
    "Entry",
    "Fresh",
    "Lease",
    "Mail",
    "McpConnection",
    "Need",
    "NeedKind",
    "Query",
    "Sent",
    "StartOptions",
    "Submission",
    "located",
]


class SessionStatus(NamedTuple):
    recipient: Recipient
    has_tools: bool
    holds: list[str]  # the reasons for which it holds its mail
    is_one_shot: bool


class Allowed(NamedTuple):
    told: list[Address]  # the agents that the limit had stopped
    is_for_next_prompt: bool = False


class Bus:
    def __init__(self, context: Context, factories: Iterable[AdapterFactory]) -> None:
        self.context, self.watcher = context, Watcher()
        self._messages = context.store.messages
        self._observers: list[Observer] = []
        self._reactions: deque[Callable[[], None]] = deque()

        session_changed = partial(self._react, self._session_changed)
        self._sessions = sessions = Sessions(context, session_changed)
        self._adapters = adapters = Adapters(sessions)
        self._mcp = mcp = McpConnections(context)
        self._obstacles = obstacles = Obstacles(context, sessions)
        self._directory = directory = Directory(context, sessions, adapters, obstacles, session_changed)
        self._finder = finder = Finder(context, sessions, directory)
        work = Work(self._messages)
        self._ledger = ledger = Ledger(context, sessions, obstacles, work, partial(self._react, self._message_changed))
        self._passes = passes = Passes(context, self.chain_reset)
        guards = Guards(context, adapters)
        acceptor = Acceptor(context, adapters, sessions, directory, finder, ledger, guards, passes, self._send_refused)
        self._leases = leases = Leases(context, directory, ledger)
        self._waits = Waits(context, directory, leases)
        self._notices = notices = Notices(context, sessions, ledger, guards)
        self._limits = limits = Limits(context, session_changed)
        self._stalls = stalls = Stalls(context, ledger)
        self._followers = followers = Followers(context, adapters, sessions, directory)
        turns = Turns(context, ledger, work, followers, notices, limits)
        self._confirmer = confirmer = Confirmer(context, adapters, sessions, ledger, leases, followers, turns)
        framer = Framer(context, adapters, sessions, mcp, work)
        self._dispatcher = dispatcher = Dispatcher(
            context, adapters, sessions, mcp, directory, ledger, work, followers, confirmer, framer
        )
        self._endings = endings = Endings(context, ledger, confirmer, dispatcher)
        self._upkeep = Upkeep(
            context, adapters, sessions, directory, ledger, guards, dispatcher, limits, stalls, endings
        )
        self._attention = attention = Attention(context, sessions, directory, ledger, obstacles, self._needs_changed)
        words = Words(context, followers)
        history = History(context, finder, ledger, words)
        answers = AnswerReader(context, directory, ledger, leases, self._waits, notices, words, dispatcher, attention)
        self._workers = workers = Workers(context, adapters, sessions, directory, acceptor, endings, session_changed)
        self._worker_watch = WorkerWatch(context, sessions, ledger, notices, session_changed)
        self._consultants = acceptor.consultants = Consultants(
            context, adapters, sessions, directory, acceptor, ledger, workers.place, session_changed
        )
        for factory in factories:
            host = BusHost(context, self.watcher, adapters, sessions, directory, acceptor, confirmer, dispatcher)
            host.adapter = factory(host)
            adapters.by_name[host.adapter.name] = host.adapter

        # The operations that one part carries out alone.
        self.identify, self.mailbox, self.subagent = directory.identify, directory.mailbox, directory.subagent
        self.listing, self.lookup = directory.listing, directory.lookup
        self.describe, self.taker, self.queued = directory.describe, directory.taker, directory.queued
        self.refresh, self.adapter, self.faults = adapters.refresh, adapters.named, adapters.faults
        self.send, self.reply, self.close = acceptor.send, acceptor.reply, workers.close
        self.wait_for_mail, self.mcp_connected = self._waits.for_mail, mcp.connected
        self.written, self.ack, self.abandon = leases.written, leases.ack, leases.abandon
        self.answer = words.answer
        self.give_name, self.mailboxes_in_use = directory.give_name, directory.mailboxes_in_use
        self.own_requests, self.wait_for_answers = answers.own_requests, answers.wait_for
        self.history, self.waiting, self.read, self.party = history.page, history.waiting, history.read, history.party
        self.needs, self.dismiss, self.is_live = attention.needs, attention.dismiss, sessions.is_live
        # And those for mail from other nodes, and for their reports on mail from here.
        self.check_switch, self.check_text = guards.check_switch, guards.check_text
        self.check_harness, self.check_room = guards.check_harness, guards.check_room
        self.check_urgent = guards.check_urgent
        self.add, self.apply, self.withdraw = ledger.add, ledger.apply, endings.withdraw

    # What happens when something changes

    def _message_changed(self, change: Change) -> None:
        message, before, _ = change
        self._passes.count(message, before)
        self._ledger.follow_lead(change)
        self._stalls.watch(message)
        self._worker_watch.message_changed(message, before)
        self._notices.message_changed(change)  # before the waits, which take the notices
        self._attention.message_changed(message, before)
        self._waits.message_changed(message, before)
        self._followers.message_changed(message)
        self._dispatcher.message_changed(change)
        self._consultants.message_changed(message)
        for observer in self._observers:
            observer.message_changed(message, before)

    def _session_changed(self, change: SessionChange) -> None:
        address = change.address
        self._dispatcher.wake(address.queue)  # first, since it alone cannot fail
        if change.has_arrived:
            self._wake_forerunners(address)
            self._workers.session_arrived(address)
        was_prompted = self._passes.prompted(address, change.prompted)
        self._limits.session_changed(change, was_prompted=was_prompted)
        self._worker_watch.session_changed(change, was_prompted=was_prompted)
        if change.has_arrived or change.is_closed:
            self._attention.resumed_or_closed(address.name)
        if change.is_new_fork:
            self._notices.forked(address)
        self._ledger.session_changed(change)
        if not change.is_update:
            self._waits.takers_changed(address.queue)
        self._attention.session_changed(address.name)
        self._consultants.session_changed(change)
        for observer in self._observers:
            observer.recipient_changed(address)

    def _wake_forerunners(self, newcomer: Address) -> None:
        """It may continue a parked conversation of the same harness."""
        if session := self._sessions.heir(newcomer):
            for queue in self.context.store.names.parked_with_mail(session.info.harness.name):
                self._dispatcher.wake(queue)

    def _switches_changed(self) -> None:
        self._ledger.review_all()
        self._waits.look_at_all()
        self._dispatcher.wake_all()
        self._attention.look_again()
        for observer in self._observers:
            observer.switches_changed()

    def chain_reset(self, reset: Pass) -> None:
        self._attention.chain_reset(reset.chain)
        for observer in self._observers:
            observer.chain_reset(reset)

    async def _send_refused(self, sender: Party, recipients: Sequence[Party], refusal: Refusal) -> None:
        if refusal.code is Code.TOO_MANY_PASSES:
            with suppress(StorageError):  # it is refused all the same
                if chain := self._passes.refuse(sender.address):
                    self._notices.at_pass_limit(sender, chain)
                await self.stored()
            self._attention.look_again()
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
        self._sessions.drop_the_dead()
        await self._adapters.refresh()
        await self._workers.recover()
        self._leases.recover()
        self._react(self._switches_changed)
        self._upkeep.catch_up()
        self._consultants.recover()
        self._worker_watch.recover()

    async def run(self) -> None:
        async with asyncio.TaskGroup() as tasks:
            for part in (self.watcher, self._sessions, self._adapters, self._dispatcher, self._notices, self._upkeep):
                tasks.create_task(part.run())
            tasks.create_task(self._attention.run())
            tasks.create_task(self._consultants.run())

    def settings_changed(self) -> None:
        self._upkeep.sweep_soon()
        self._react(self._switches_changed)

    def nodes_changed(self) -> None:
        """Another node has gone away, or come back."""
        for queue in self._messages.active_queues():
            if queue.startswith("@"):
                self._ledger.review(queue)

    def tools_listed(self, connection: McpConnection) -> None:
        connection.has_listed_tools = True
        for process in connection.ancestry:
            for session in self._sessions.in_process(process):
                self._dispatcher.wake(session.address.queue)

    async def lease(self, caller: Caller, via: Via, key: str) -> Lease:
        """Begin a call that takes mail. It ends with `written` or `abandon`."""
        if caller.session:
            await self._confirmer.confirm_results(caller.address.queue)
        return await self._leases.open(caller, via, key)

    # Workers and consultants

    async def start(self, task: Submission, options: StartOptions) -> Opened:
        """Open a session, with the task as its first message. Raises Refusal."""
        is_consultant = options.resume.party.is_consultant if options.resume else options.access is Grant.READ_ONLY
        return await (self._consultants if is_consultant else self._workers).start(task, options)

    async def cancel(self, caller: Caller, message: Message) -> Message:
        """Take back a message that has not arrived, or end a consultant's work on it. Raises Refusal."""
        try:
            return await self._endings.cancel(caller, message)
        except Refusal as refusal:
            if refusal.code is Code.CONFLICT and (interrupted := await self._consultants.interrupt(message)):
                return interrupted
            raise

    async def cost(self, message: Message) -> Cost | None:
        """None unless a consultant has finished with it."""
        return await self._consultants.cost(message)

    def is_vouched_for(self, consultant: Party) -> bool:
        return self._consultants.is_vouched_for(consultant)

    # Looking

    def resolve_session(self, caller: Caller, word: str) -> Recipient:
        """Whom `word` names on this node, for acting on it, as with `close`. Raises Refusal."""
        return self._finder.resolve_with_workers(word, caller)

    def resolve(self, word: str, sender: Address, project: str, *, with_folders: bool = True) -> Recipient:
        """Whom `word` names for a sender on another node, where its project has this path, if any. Raises Refusal."""
        scope = Scope(project, is_from_peer=True) if project else WHOLE_MACHINE
        return self._finder.resolve(word, sender, scope, with_folders=with_folders)

    def message(self, message_id: str) -> Message:
        return self._ledger.get(message_id)

    def obstacle(self, message: Message) -> Obstacle | None:
        """Why it waits; None if it has nothing more to wait for."""
        return self._obstacles.named(message)

    def is_switched_off_for(self, recipient: Party) -> bool:
        return self._obstacles.switch(recipient) is not None

    async def show(self, caller: Caller, message_id: str) -> Message:
        message = await self.context.store.database.once_stored(lambda: self.message(message_id))
        if not caller.may_see(message):
            detail = f"{message.id} is neither to you nor from you."
            raise Refusal(Code.DENIED, detail, "Only the person sees all mail.")
        return message

    async def peek(self, caller: Caller, target: Party, path: str) -> Peek:
        return await peek(self.context, self._sessions, caller, target, path)

    def sessions(self) -> Iterator[SessionStatus]:
        for session, recipient in zip(self._sessions, self._directory.live(), strict=True):
            waiting = self._messages.open_in(session.address.queue)
            held = (mail.explanation for mail in waiting if mail.is_held and not lacks_permission(mail))
            yield SessionStatus(
                recipient, self._mcp.has_tools(session), list(dict.fromkeys(held)), session.info.is_one_shot
            )

    def harness_pids(self) -> set[int]:
        """The processes that have a live session, or a plugin that would announce one."""
        attached = (process for adapter in self._adapters.by_name.values() for process in adapter.attached())
        return {process.pid for process in (*attached, *(session.info.process for session in self._sessions))}

    # Stopping

    @property
    def stopped_by(self) -> str:
        return self.context.stopped_by

    async def stop(self, caller: Caller, words: str = "") -> None:
        """Anyone may. Returns once offers are withdrawn, where their harnesses allow that."""
        if not self.stopped_by:
            self.context.store.set_fact("stopped_by", self.context.show(caller.address))
            self._react(self._switches_changed)
            if not caller.is_user:
                self._notices.stopped(caller.party, words)
        await self.stored()
        await self._endings.withdraw_all()

    async def resume(self, caller: Caller) -> None:
        if not caller.is_user:
            remedy = "Go back to your user's work. They can run `xmsg resume` in a terminal of their own."
            raise Refusal(Code.DENIED, "Only the person can resume agent traffic.", remedy)
        self._passes.reset()
        self.context.store.set_fact("stopped_by", "")
        self._react(self._switches_changed)
        await self.stored()

    async def allow(self, caller: Caller, member: Recipient, passes: int) -> Allowed:
        """Give more passes to a chain at its limit, and tell the agents that it refused. Or give them in advance."""
        if not caller.is_user:
            remedy = "Tell your user where things stand. They can run `xmsg allow` in a terminal of their own."
            raise Refusal(Code.DENIED, "Only the person can allow more passes.", remedy)
        allowed = Allowed(self._passes.allow(member.address, passes))
        for agent in filter(None, map(self.lookup, allowed.told)):
            self._notices.may_go_on(agent.party, passes)
        if not allowed.told:
            allowed = Allowed([], self._passes.allow_in_advance(member, passes))
        self._attention.look_again()
        await self.stored()
        return allowed

    async def allow_pair(self, caller: Caller, message_id: str) -> Message:
        """Let the two parties of a held message talk from now on. Returns that message. Raises Refusal."""
        if not caller.is_user:
            remedy = "Tell your user where things stand. They can run `xmsg allow` in a terminal of their own."
            raise Refusal(Code.DENIED, "Only the person can let two sessions talk.", remedy)
        message = self.message(message_id)
        if not lacks_permission(message):
            detail = f"{message.id} does not wait for permission on this node: it is {message.state}."
            raise Refusal(Code.CONFLICT, detail, "Run `xmsg list` on the receiver's machine to see what does.")
        self.context.store.pairs.add(message.sender.address, message.recipient.address)
        for party in (message.recipient, message.sender):
            self._ledger.review(party.address.queue)
        await self.stored()
        return self.message(message.id)

    async def stored(self) -> None:
        """Returns once all that has been written is on disk. Raises StorageError."""
        await self.context.store.batch.stored()
