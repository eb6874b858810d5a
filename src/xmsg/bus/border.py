"""All that federation can ask of the bus. What the bus asks in return is `ports.Remote`."""

from xmsg.bus.ports import Remote
from xmsg.bus.wiring import Parts
from xmsg.core.addresses import Address, Kind, Party, Recipient
from xmsg.core.lifecycle import PeerReported, Readdressed, Refused
from xmsg.core.messages import Message
from xmsg.core.passes import Pass
from xmsg.core.targets import WHOLE_MACHINE, Scope
from xmsg.settings import Settings
from xmsg.store.crossings import Arrivals, Departures
from xmsg.store.peers import Moves, Nodes, Resets
from xmsg.system import processes

_NOBODY = Address("")


class Border:
    def __init__(self, parts: Parts) -> None:
        self._parts = parts
        self._context = parts.context
        self._store = parts.context.store
        self.clock = parts.context.clock
        # Federation's own tables. They are in the bus's database, so that both change in one transaction.
        database = self._store.database
        self.departures = Departures(database)
        self.arrivals = Arrivals(database)
        self.nodes = Nodes(database)
        self.moves = Moves(database)
        self.resets = Resets(database)

    # The daemon

    @property
    def settings(self) -> Settings:
        return self._context.settings

    def connect(self, remote: Remote) -> None:
        self._context.remote = remote

    def set_fault(self, fault: str) -> None:
        """What is wrong with the links, for `doctor`; empty once they work again."""
        self._parts.adapters.faults["federation"] = fault

    def counter(self, name: str) -> int:
        """A number that a link keeps across restarts. It starts at 0."""
        return int(self._store.fact(name) or 0)

    def set_counter(self, name: str, value: int) -> None:
        self._store.set_fact(name, str(value))

    async def stored(self) -> None:
        """Returns once all that has been written is on disk. Raises StorageError."""
        await self._store.batch.stored()

    # Who is here

    async def refresh(self) -> None:
        await self._parts.adapters.refresh()

    def listing(self, *, parked: bool) -> list[Recipient]:
        return self._parts.directory.listing(parked=parked)

    def lookup(self, address: Address) -> Recipient | None:
        return self._parts.directory.lookup(address)

    def resolve(self, word: str, project: str, *, with_folders: bool = True) -> Recipient:
        """Whom `word` names for a sender on another node, where its project has this path, if any. Raises Refusal."""
        scope = Scope(project, is_from_peer=True) if project else WHOLE_MACHINE
        return self._parts.finder.resolve(word, _NOBODY, scope, with_folders=with_folders)

    def conversation(self, name: str) -> str:
        """The id of the conversation that is known here by this one, in any letter case; empty if there is none."""
        known = self._store.names.get(name)
        return known.party.address.name if known and known.party.kind is Kind.SESSION else ""

    def is_live(self, conversation: str) -> bool:
        return self._parts.sessions.is_live(conversation)

    def held_open(self) -> set[str]:
        """The conversations that a process has open. After a restart, its adapter takes a moment to say so."""
        return {claim.address.name for claim in self._store.names.claims() if processes.is_alive(claim.process)}

    # Mail that comes. Each check raises Refusal.

    def check_switch(self) -> None:
        self._parts.guards.check_switch()

    def check_text(self, text: str) -> None:
        self._parts.guards.check_text(text)

    def check_urgent(self) -> None:
        self._parts.guards.check_urgent()

    def check_receives(self, harness: str) -> None:
        self._parts.guards.check_harness(harness, "")

    def check_room(self, recipient: Party, text: str, *, is_quiet: bool) -> None:
        self._parts.guards.check_room(recipient, text, is_quiet=is_quiet)

    def fingerprint(self, text: str) -> str:
        return self._store.fingerprint(text)

    def add(self, message: Message, text: str) -> None:
        self._parts.ledger.add(message, text)

    def restore_text(self, message: Message, text: str) -> None:
        """For mail that left this node, and has come back."""
        self._store.messages.put_text(message, text, erasable=True)

    async def withdraw(self, message: Message, reason: str) -> bool:
        """Cancel it for its sender. False if it may still arrive."""
        return await self._parts.endings.withdraw(message, reason) is not None

    async def answer(self, request: Message) -> str | None:
        """Its plain answer, from the receiver's record, or from the node that has that."""
        return await self._parts.words.answer(request)

    async def answer_elsewhere(self, request: Message) -> str | None:
        """The plain answer that another node has just reported."""
        return await self._context.remote.answer(request)

    # Mail that goes

    def message(self, message_id: str) -> Message | None:
        return self._store.messages.get(message_id)

    def text(self, message: Message) -> str:
        return self._store.messages.text(message) or ""

    def erase_text(self, message: Message) -> None:
        """Another node has taken it over."""
        self._store.messages.erase(message)

    def open_in(self, conversation: str) -> list[Message]:
        return list(self._store.messages.open_in(conversation))

    def count_open(self, node: str) -> int:
        return self._store.messages.count_open(Address("", node=node).queue)

    def is_switched_off_for(self, recipient: Party) -> bool:
        return self._parts.obstacles.switch(recipient) is not None

    def report(self, message_id: str, event: PeerReported | Readdressed | Refused) -> None:
        self._parts.ledger.apply(message_id, event)

    # News of other nodes

    def nodes_changed(self) -> None:
        """One has gone away, or come back."""
        for queue in self._store.messages.active_queues():
            if queue.startswith("@"):
                self._parts.ledger.review(queue)

    def forget_node(self, node: str) -> None:
        """It is no longer a peer, so what the person allowed its senders ends."""
        self._store.pairs.forget_node(node)

    def chain_reset(self, reset: Pass) -> None:
        self._parts.chain_reset(reset)
