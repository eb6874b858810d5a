"""The parts of federation, wired together and into the bus."""

import asyncio
from collections.abc import Callable
from contextlib import suppress

from xmsg.bus.bus import Bus
from xmsg.core.errors import Refusal
from xmsg.federation.carrier import Carrier
from xmsg.federation.handoff import Handoff
from xmsg.federation.intake import Intake
from xmsg.federation.network import Network
from xmsg.federation.outbox import Outbox
from xmsg.federation.pairing import Pairing
from xmsg.federation.reception import Reception
from xmsg.federation.remote import Remote
from xmsg.federation.reports import Reports
from xmsg.federation.roster import Roster
from xmsg.store.crossings import Arrivals
from xmsg.store.peers import Moves

_TIDY_EVERY = 3600.0


class Federation:
    """Make it before the bus recovers, so that it hears of every change."""

    def __init__(self, bus: Bus) -> None:
        self._bus, context = bus, bus.context
        self._carriers: dict[str, Carrier] = {}
        self._roster = roster = Roster(context)
        self._network = network = Network(context, roster)
        outbox, intake = Outbox(bus, roster), Intake(bus, roster)
        reports, handoff = Reports(bus, roster, outbox), Handoff(bus, roster, outbox)
        self._parts = bus, network, outbox, intake, reports, handoff
        self._reception = Reception(bus, roster, intake, reports, handoff, self._carriers)
        self.pairing = Pairing(context, roster, network, outbox)
        bus.peers = Remote(context, roster, network)

        handoff.came_or_went.connect(reports.came_or_went)
        handoff.worth_asking.connect(self._to_carrier(Carrier.greet))
        network.reconnected.connect(self._to_carrier(Carrier.greet))
        network.heard.connect(self._to_carrier(Carrier.heard))
        roster.work.connect(self._to_carrier(Carrier.wake))
        network.faults_changed.connect(lambda: bus.adapters.faults.update(federation=" ".join(network.faults.values())))

        self._settings, self._outdated = context.settings.federation, asyncio.Event()
        roster.changed.connect(self._outdate)
        context.reconfigured.connect(self._reconfigured)

    async def run(self) -> None:
        """Start afresh whenever the peers or the settings change. That loses nothing, as a crash would not."""
        while True:
            self._outdated.clear()
            self._settings = settings = self._bus.context.settings.federation
            self._carriers.clear()
            self._carriers.update({peer.name: Carrier(peer, *self._parts) for peer in self._roster})
            if not (self._carriers or settings.listen or settings.nats):
                await self._outdated.wait()
                continue
            async with asyncio.TaskGroup() as tasks:
                jobs = self._network.run(self._reception.receive), self._tidy()
                running = [tasks.create_task(job) for job in (*jobs, *map(Carrier.run, self._carriers.values()))]
                await self._outdated.wait()
                for task in running:
                    task.cancel()

    def _reconfigured(self) -> None:
        if self._bus.context.settings.federation != self._settings:
            self._outdate()

    def _outdate(self) -> None:
        self._network.unsettle()
        self._outdated.set()

    def _to_carrier(self, method: Callable[[Carrier], None]) -> Callable[[str], None]:
        return lambda peer: method(self._carriers[peer]) if peer in self._carriers else None

    async def _tidy(self) -> None:
        context = self._bus.context
        while True:
            with suppress(Refusal):
                Arrivals(context.store.database).forget_before(context.clock.now() - context.settings.reply_ttl)
                Moves(context.store.database).forget_unknown()
            await asyncio.sleep(_TIDY_EVERY)
