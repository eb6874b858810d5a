"""All that the other layers can ask of the bus. `wiring.py` has its parts, and `border.py` is for other nodes."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import AbstractContextManager
from pathlib import Path
from typing import NamedTuple

from xmsg.bus.accept import Fresh, Sent, Submission
from xmsg.bus.answers import Answers
from xmsg.bus.border import Border
from xmsg.bus.context import Context
from xmsg.bus.cut_off import Again, again
from xmsg.bus.directory import Caller, located
from xmsg.bus.history import Entry, Page, Query
from xmsg.bus.leases import Lease, Mail
from xmsg.bus.mcp_connections import McpConnection
from xmsg.bus.needs import UNREAD, Need, NeedKind
from xmsg.bus.peeks import Peek, peek
from xmsg.bus.permissions import lacks_permission
from xmsg.bus.ports import Adapter, AdapterFactory, Cost, Evidence, Listing, Observer, SubagentEvent
from xmsg.bus.sessions import Session
from xmsg.bus.wiring import Parts
from xmsg.bus.workers import Closed, Opened, StartOptions
from xmsg.core.addresses import Address, Party, Recipient
from xmsg.core.errors import Code, Refusal
from xmsg.core.grants import Grant
from xmsg.core.messages import Ended, Message, Process, Via
from xmsg.core.obstacles import Obstacle
from xmsg.core.passes import Pass
from xmsg.core.targets import Target, read_target
from xmsg.settings import Settings
from xmsg.store.names import Child, Start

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


class Health(NamedTuple):
    socket: str
    database: Path
    settings_fault: str  # why the file on disk is not the settings in force
    faults: dict[str, str]  # by the adapter, or other part, that has one


class Bus:
    def __init__(self, context: Context, factories: Iterable[AdapterFactory]) -> None:
        self._context = context
        self._store = context.store
        self._parts = Parts(context, factories)
        self.border = Border(self._parts)  # federation's way in

    # Running

    async def recover(self) -> None:
        """Catch up with what happened while no daemon ran. Comes before the first call is served."""
        await self._parts.recover()

    async def run(self) -> None:
        await self._parts.run()

    @property
    def settings(self) -> Settings:
        return self._context.settings

    def use_settings(self, settings: Settings, fault: str) -> None:
        """`fault` says why the file on disk is not these settings, if it is not."""
        self._context.settings = settings
        self._context.settings_fault = fault
        self._parts.upkeep.sweep_soon()
        self._parts.switches_changed()

    def health(self) -> Health:
        faults = {name: fault for name, fault in self._parts.adapters.faults.items() if fault}
        return Health(self._context.socket, self._store.database.file, self._context.settings_fault, faults)

    def now(self) -> float:
        return self._context.clock.now()

    def watch(self, paths: Iterable[Path], on_change: Callable[[], None]) -> None:
        """Call back when one of these files, or an entry of one of these folders, changes."""
        self._parts.watcher.watch(paths, on_change)

    def observed_by(self, observer: Observer) -> AbstractContextManager[None]:
        return self._parts.observed_by(observer)

    async def stored(self) -> None:
        """Returns once all that has been written is on disk. Raises StorageError."""
        await self._store.batch.stored()

    def once_stored(self, callback: Callable[[], None]) -> None:
        """Call back once all that has been written is on disk, and never if that fails."""
        self._store.batch.then(callback)

    # Who is calling

    async def identify(self, evidence: Evidence, *, name: str = "", over_mcp: bool = False) -> Caller:
        """A call from within a session is that session's. Only another caller can go by a `name`. Raises Refusal."""
        return await self._parts.directory.identify(evidence, name=name, over_mcp=over_mcp)

    def mailbox(self, name: str) -> Caller:
        """The script's mailbox with this name, made if it is new. Raises Refusal."""
        return self._parts.directory.mailbox(name)

    def keep_mailbox(self, name: str, connection: object) -> bool:
        """It does not expire until `release_mailbox`. True if this connection kept none before."""
        in_use = self._parts.directory.mailboxes_in_use
        is_first = connection not in in_use
        in_use[connection] = name
        return is_first

    def release_mailbox(self, connection: object) -> None:
        self._parts.directory.mailboxes_in_use.pop(connection, None)

    def subagent(self, parent: Session, event: SubagentEvent, agent_id: str, name: str, agent_type: str) -> Child:
        """A subagent has started, stopped or been given a name. Raises Refusal."""
        return self._parts.directory.subagent(parent, event, agent_id, name, agent_type)

    def adapter(self, name: str) -> Adapter:
        """For a hook, a registration or a plugin's connection. Raises Refusal."""
        return self._parts.adapters.named(name)

    def mcp_connected(
        self, ancestry: tuple[Process, ...], has_listed_tools: bool
    ) -> AbstractContextManager[McpConnection]:
        """While the block lasts, the sessions above this relay have xmsg's tools."""
        return self._parts.mcp.connected(ancestry, has_listed_tools)

    def tools_listed(self, connection: McpConnection) -> None:
        connection.has_listed_tools = True
        for process in connection.ancestry:
            for session in self._parts.sessions.in_process(process):
                self._parts.dispatcher.wake(session.address.queue)

    # Who is there

    async def refresh(self) -> None:
        """Have every adapter look at its sessions now."""
        await self._parts.adapters.refresh()

    def listing(self, *, parked: bool) -> list[Recipient]:
        """Everyone on this node."""
        return self._parts.directory.listing(parked=parked)

    async def listing_elsewhere(self, node: str, *, parked: bool) -> Listing:
        """Everyone on `node`, or on every peer if that is empty."""
        return await self._context.remote.listing(node, parked)

    def knows_node(self, node: str) -> bool:
        return self._context.remote.knows(node)

    def sessions(self) -> Iterator[SessionStatus]:
        for session, recipient in zip(self._parts.sessions, self._parts.directory.live(), strict=True):
            waiting = self._store.messages.open_in(session.address.queue)
            held = (mail.explanation for mail in waiting if mail.is_held and not lacks_permission(mail))
            yield SessionStatus(
                recipient, self._parts.mcp.has_tools(session), list(dict.fromkeys(held)), session.info.is_one_shot
            )

    def harness_pids(self) -> set[int]:
        """The processes that have a live session, or a plugin that would announce one."""
        attached = (process for adapter in self._parts.adapters.by_name.values() for process in adapter.attached())
        return {process.pid for process in (*attached, *(session.info.process for session in self._parts.sessions))}

    def read_target(self, word: str) -> Target:
        """Raises Refusal."""
        return read_target(word, self.settings.node, self.knows_node)

    def resolve_session(self, caller: Caller, word: str) -> Recipient:
        """Whom `word` names on this node, for acting on it, as with `close`. Raises Refusal."""
        return self._parts.finder.resolve_with_workers(word, caller)

    def lookup(self, address: Address) -> Recipient | None:
        """Whoever has this address on this node."""
        return self._parts.directory.lookup(address)

    def describe(self, party: Party) -> Recipient:
        """What has become of a party to an earlier message."""
        return self._parts.directory.describe(party)

    def taker(self, address: Address) -> Address:
        """Who takes the mail for `address` now. A parent does for a subagent that has ended."""
        return self._parts.directory.taker(address)

    def queued(self, address: Address) -> int:
        """How many messages wait for whoever has this address."""
        return self._parts.directory.queued(address)

    def full_address(self, address: Address) -> str:
        """With its node, as people and agents see it."""
        return self._context.show(address)

    def name_of(self, conversation: str) -> str:
        """The name that it was given; empty if it has none."""
        known = self._store.names.get(conversation)
        return known.alias if known else ""

    def give_name(self, session: Party, name: str) -> None:
        """An empty one takes its name away. Raises Refusal."""
        self._parts.directory.give_name(session, name)

    # Sending

    async def send(self, submission: Submission, to: Sequence[Target | Party]) -> Sent:
        """Returns once the messages are on disk. Raises Refusal."""
        return await self._parts.acceptor.send(submission, to)

    async def reply(self, submission: Submission, message_id: str) -> Sent:
        """To the other party of that message. Raises Refusal."""
        return await self._parts.acceptor.reply(submission, message_id)

    def check_switch(self) -> None:
        """Raises Refusal if xmsg is switched off."""
        self._parts.guards.check_switch()

    async def cancel(self, caller: Caller, message: Message) -> Message:
        """Take back a message that has not arrived, or end a consultant's work on it. Raises Refusal."""
        try:
            return await self._parts.endings.cancel(caller, message)
        except Refusal as refusal:
            if refusal.code is Code.CONFLICT and (interrupted := await self._parts.consultants.interrupt(message)):
                return interrupted
            raise

    # Taking mail in a call

    async def lease(self, caller: Caller, via: Via, key: str) -> Lease:
        """Begin a call that takes mail. It ends with `written` or `abandon`."""
        if caller.session:
            await self._parts.confirmer.confirm_results(caller.address.queue)
        return await self._parts.leases.open(caller, via, key)

    def stored_first(self, lease: Lease) -> None:
        """This call's answer must wait until all that has been written is on disk."""
        lease.batches.add(self._store.batch)

    async def wait_for_mail(self, lease: Lease, seconds: float) -> Ended:
        """What comes is in `lease.mail`."""
        return await self._parts.waits.for_mail(lease, seconds)

    async def own_requests(self, caller: Caller, message_ids: Sequence[str]) -> list[Message]:
        """Those with these ids; with none, all whose outcome the caller has yet to hear. Raises Refusal."""
        return await self._parts.answers.own_requests(caller, message_ids)

    async def wait_for_answers(self, lease: Lease, requests: Sequence[Message], seconds: float) -> Answers:
        return await self._parts.answers.wait_for(lease, requests, seconds)

    def written(self, lease: Lease) -> None:
        """The call's answer has been written."""
        self._parts.leases.written(lease)

    def abandon(self, lease: Lease) -> None:
        """The caller will never get the answer, so its mail goes back in the queue."""
        self._parts.leases.abandon(lease)

    def ack(self, caller: Caller, message_ids: Iterable[str]) -> None:
        self._parts.leases.ack(caller, message_ids)

    # Workers and consultants

    async def start(self, task: Submission, options: StartOptions) -> Opened:
        """Open a session, with the task as its first message. Raises Refusal."""
        if starter := options.caller.session:
            starter.adapter.check_starter(starter.info, options.evidence)
        is_consultant = options.resume.party.is_consultant if options.resume else options.access is Grant.READ_ONLY
        return await (self._parts.consultants if is_consultant else self._parts.workers).start(task, options)

    async def again(self, caller: Caller, message_id: str) -> Again:
        """What to start for a task that was cut off. Raises Refusal."""
        await self.refresh()
        return await again(self._parts.directory, self._parts.sessions, caller, self.message(message_id))

    async def close(self, caller: Caller, target: Party, *, remove: bool = False, path: str = "") -> Closed:
        """End a session that xmsg started, and with `remove` take its worktree away. Raises Refusal."""
        return await self._parts.workers.close(caller, target, remove=remove, path=path)

    def start_of(self, conversation: str) -> Start | None:
        """None unless xmsg started it."""
        return self._store.names.start(conversation)

    async def peek(self, caller: Caller, target: Party, path: str) -> Peek:
        return await peek(self._context, self._parts.sessions, caller, target, path)

    async def cost(self, message: Message) -> Cost | None:
        """None unless a consultant has finished with it."""
        return await self._parts.consultants.cost(message)

    def is_vouched_for(self, consultant: Party) -> bool:
        return self._parts.consultants.is_vouched_for(consultant)

    # What was said

    def message(self, message_id: str) -> Message:
        """Raises Refusal."""
        return self._parts.ledger.get(message_id)

    def latest(self, message: Message) -> Message:
        """As it stands now."""
        return self._store.messages.get(message.id) or message

    def obstacle(self, message: Message) -> Obstacle | None:
        """Why it waits; None if it has nothing more to wait for."""
        return self._parts.obstacles.named(message)

    async def show(self, caller: Caller, message_id: str) -> Message:
        message = await self._store.database.once_stored(lambda: self.message(message_id))
        if not caller.may_see(message):
            detail = f"{message.id} is neither to you nor from you."
            raise Refusal(Code.DENIED, detail, "Only the person sees all mail.")
        return message

    async def read(self, caller: Caller, message: Message) -> Entry:
        """With its words, as far as the caller may have them."""
        return await self._parts.history.read(caller, message)

    async def history(self, caller: Caller, query: Query) -> Page:
        """The last messages that the caller may see and that fit the query. Raises Refusal."""
        return await self._parts.history.page(caller, query)

    async def waiting(self, caller: Caller, query: Query) -> Page:
        """The first messages that wait for the caller."""
        return await self._parts.history.waiting(caller, query)

    async def party(self, caller: Caller, target: Target) -> Address:
        """Any target, or the address of anyone in the history, however long gone. Raises Refusal."""
        return await self._parts.history.party(caller, target)

    def standing(self, chain: str) -> Pass | None:
        """The highest pass of a chain since it was last reset."""
        return self._store.chains.standing(chain)

    # The person's controls

    def needs(self) -> list[Need]:
        return self._parts.attention.needs()

    def dismiss(self, message_ids: Iterable[str]) -> None:
        """Mark what is unread as read. Raises Refusal."""
        self._parts.attention.dismiss(message_ids)

    @property
    def stopped_by(self) -> str:
        """Who has stopped all agent traffic; empty while it runs."""
        return self._context.stopped_by

    async def stop(self, caller: Caller, words: str = "") -> None:
        """Anyone may. Returns once offers are withdrawn, where their harnesses allow that."""
        if not self.stopped_by:
            self._store.set_fact("stopped_by", self.full_address(caller.address))
            self._parts.switches_changed()
            if not caller.is_user:
                self._parts.notices.stopped(caller.party, words)
        await self.stored()
        await self._parts.endings.withdraw_all()

    async def resume(self, caller: Caller) -> None:
        if not caller.is_user:
            remedy = "Go back to your user's work. They can run `xmsg resume` in a terminal of their own."
            raise Refusal(Code.DENIED, "Only the person can resume agent traffic.", remedy)
        at_the_limit = dict.fromkeys(address for _, address in self._store.chains.refused())
        self._parts.passes.reset()
        self._store.set_fact("stopped_by", "")
        self._parts.switches_changed()
        for agent in filter(None, map(self.lookup, at_the_limit)):
            self._parts.notices.may_go_on(agent.party, self.settings.passes)
        await self.stored()

    async def allow(self, caller: Caller, member: Recipient, passes: int) -> Allowed:
        """Give more passes to a chain at its limit, and tell the agents that it refused. Or give them in advance."""
        if not caller.is_user:
            remedy = "Tell your user where things stand. They can run `xmsg allow` in a terminal of their own."
            raise Refusal(Code.DENIED, "Only the person can allow more passes.", remedy)
        allowed = Allowed(self._parts.passes.allow(member.address, passes))
        for agent in filter(None, map(self.lookup, allowed.told)):
            self._parts.notices.may_go_on(agent.party, passes)
        if not allowed.told:
            allowed = Allowed([], self._parts.passes.allow_in_advance(member, passes))
        self._parts.attention.look_again()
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
        self._store.pairs.add(message.sender.address, message.recipient.address)
        for party in (message.recipient, message.sender):
            self._parts.ledger.review(party.address.queue)
        await self.stored()
        return self.message(message.id)

    async def revoke(self, caller: Caller, member: Address) -> list[Address]:
        """End all that `allow_pair` gave this session or mailbox. Returns its partners. Raises Refusal."""
        if not caller.is_user:
            remedy = "Tell your user. They can run `xmsg revoke` in a terminal of their own."
            raise Refusal(Code.DENIED, "Only the person can take a permission back.", remedy)
        partners = self._store.pairs.partners(member)
        for partner in partners:
            self._store.pairs.remove(member, partner)
        for address in (member, *partners):
            self._parts.ledger.review(address.queue)
        await self.stored()
        return partners
