"""The parts of federation, wired together, and its reactions to changes on the bus."""

import asyncio
from contextlib import suppress

from xmsg.bus.bus import Bus
from xmsg.bus.ports import Observer
from xmsg.core.addresses import Address
from xmsg.core.errors import StorageError
from xmsg.core.messages import Message
from xmsg.core.passes import Pass
from xmsg.federation.handlers import Handlers
from xmsg.federation.handoff import Handoff
from xmsg.federation.inbound import Inbound
from xmsg.federation.introductions import Introductions
from xmsg.federation.links.piped import Piped
from xmsg.federation.network import Network
from xmsg.federation.outbound import Outbox
from xmsg.federation.pairing import Pairing
from xmsg.federation.peers import Peers
from xmsg.federation.remote import PeerQueries
from xmsg.federation.reports import Reports
from xmsg.federation.sender import PeerSender
from xmsg.store.crossings import Arrivals
from xmsg.store.peers import Moves

_TIDY_EVERY = 3600.0


class Federation(Observer):
    def __init__(self, bus: Bus) -> None:
        self._bus, context = bus, bus.context
        self._peers = peers = Peers(context)
        self._outbox, self._inbound = outbox, inbound = Outbox(bus, peers), Inbound(bus, peers)
        self._reports, self._handoff = reports, handoff = Reports(bus, peers, outbox), Handoff(bus, peers, outbox)
        self._handlers = Handlers(bus, peers, inbound, reports, handoff)
        introductions = Introductions(context, peers, self._reload)
        self._piped = piped = Piped(peers, introductions, self._handlers.receive)
        self._network = network = Network(context, peers, piped, lambda fault: bus.faults.update(federation=fault))
        self.pairing = Pairing(context, peers, network, piped, introductions, self._reload)
        context.remote = PeerQueries(context, peers, network)
        self._in_force, self._outdated = (context.settings.federation, list(peers)), asyncio.Event()

    def message_changed(self, message: Message, before: Message | None) -> None:
        self._outbox.message_changed(message, before)
        self._reports.message_changed(message)
        self._handoff.message_changed(message)

    def recipient_changed(self, address: Address) -> None:
        self._handoff.came_or_went(address.name)

    def switches_changed(self) -> None:
        self._reload()
        self._outbox.switches_changed()

    def chain_reset(self, reset: Pass) -> None:
        self._reports.chain_reset(reset)

    async def run(self) -> None:
        """Start afresh whenever the peers or the settings change. That loses nothing, as a crash would not."""
        parts = self._bus, self._network, self._outbox, self._inbound, self._reports, self._handoff
        while True:
            self._outdated.clear()
            settings, peers = self._in_force
            if not (peers or settings.listen or settings.nats):
                await self._outdated.wait()
                continue
            async with asyncio.TaskGroup() as tasks:
                senders = [PeerSender(peer, self._peers.contact(peer.name), *parts).run() for peer in peers]
                jobs = self._network.run(self._handlers.receive), self._tidy(), *senders
                running = [tasks.create_task(job) for job in jobs]
                await self._outdated.wait()
                for task in running:
                    task.cancel()

    def _reload(self) -> None:
        self._peers.reload()
        self._piped.peers_changed()
        if (wanted := (self._bus.context.settings.federation, list(self._peers))) != self._in_force:
            self._in_force = wanted
            self._network.unsettle()
            with suppress(StorageError):  # the sweep makes up for it
                self._bus.nodes_changed()
            self._outdated.set()

    async def _tidy(self) -> None:
        context = self._bus.context
        while True:
            with suppress(StorageError):
                Arrivals(context.store.database).forget_before(context.clock.now() - context.settings.reply_ttl)
                Moves(context.store.database).forget_unknown()
            await asyncio.sleep(_TIDY_EVERY)
