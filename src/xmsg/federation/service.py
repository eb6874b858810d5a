"""The parts of federation, wired together, and its reactions to changes on the bus."""

import asyncio
from contextlib import suppress

from xmsg.bus.border import Border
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

_TIDY_EVERY = 3600.0


class Federation(Observer):
    def __init__(self, border: Border) -> None:
        self._border = border
        self._peers = peers = Peers(border)
        self._outbox, self._inbound = outbox, inbound = Outbox(border, peers), Inbound(border, peers)
        self._reports, self._handoff = reports, handoff = Reports(border, peers, outbox), Handoff(border, peers, outbox)
        self._handlers = Handlers(border, peers, inbound, reports, handoff)
        introductions = Introductions(border, peers, self._reload)
        self._piped = piped = Piped(peers, introductions, self._handlers.receive)
        self._network = network = Network(border, peers, piped, border.set_fault)
        self.pairing = Pairing(border, peers, network, piped, introductions, self._reload)
        border.connect(PeerQueries(border, peers, network))
        self._in_force, self._outdated = (border.settings.federation, list(peers)), asyncio.Event()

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
        parts = self._border, self._network, self._outbox, self._inbound, self._reports, self._handoff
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
        if (wanted := (self._border.settings.federation, list(self._peers))) != self._in_force:
            self._in_force = wanted
            self._network.unsettle()
            with suppress(StorageError):  # the sweep makes up for it
                self._border.nodes_changed()
            self._outdated.set()

    async def _tidy(self) -> None:
        border = self._border
        while True:
            with suppress(StorageError):
                border.arrivals.forget_before(border.clock.now() - border.settings.reply_ttl)
                border.moves.forget_unknown()
            await asyncio.sleep(_TIDY_EVERY)
