"""The parts of the bus, wired together. Each takes the ones before it, and hears from the later ones by signal."""

import asyncio
from collections.abc import Iterable

from xmsg.bus.adapters import Adapters
from xmsg.bus.callers import Callers
from xmsg.bus.context import Context
from xmsg.bus.controls import Controls
from xmsg.bus.courier import Courier
from xmsg.bus.directory import Directory
from xmsg.bus.doorbell import Doorbell
from xmsg.bus.guards import Guards
from xmsg.bus.host import BusHost
from xmsg.bus.ledger import Ledger
from xmsg.bus.notices import Notices
from xmsg.bus.passes import Passes
from xmsg.bus.pickups import Pickups
from xmsg.bus.ports import AdapterFactory, NoPeers, Peers
from xmsg.bus.records import Records
from xmsg.bus.relays import Relays
from xmsg.bus.sending import Post
from xmsg.bus.sessions import Sessions
from xmsg.bus.starter import Starter
from xmsg.bus.sweeper import Sweeper
from xmsg.bus.tracker import Tracker
from xmsg.bus.waits import Waits
from xmsg.system.watching import Watcher


class Bus:
    def __init__(self, context: Context, factories: Iterable[AdapterFactory]) -> None:
        self.context = context
        self.watcher = Watcher()
        self.peers: Peers = NoPeers()  # federation puts itself here

        def peers() -> Peers:
            return self.peers

        # Who is there.
        self.sessions = sessions = Sessions(context)
        self.adapters = adapters = Adapters(sessions)
        self.directory = directory = Directory(context, sessions)
        self.callers = Callers(adapters, sessions, directory)
        self.relays = Relays(context.clock)

        # What was sent.
        self.ledger = ledger = Ledger(context, sessions)
        self.records = Records(context, adapters, peers)
        self.passes = passes = Passes(context, sessions, ledger)
        self.guards = guards = Guards(context, adapters, ledger)
        self.post = Post(context, adapters, directory, ledger, guards, passes, peers)
        self.starter = Starter(context, adapters, sessions, guards, passes, self.post)

        # How it arrives.
        self.pickups = Pickups(context, directory, ledger)
        self.waits = Waits(context, directory, ledger, self.pickups)
        self.notices = Notices(context, sessions, ledger, self.waits.is_awaited)
        self.waits.listen(sessions)
        self.tracker = Tracker(context, adapters, sessions, directory, ledger, self.pickups)
        self.courier = Courier(context, adapters, sessions, directory, self.relays, ledger, self.tracker)
        self.doorbell = Doorbell(context, ledger)

        # How it ends.
        self.controls = Controls(context, ledger, passes, self.notices, self.courier, peers)
        self.sweeper = Sweeper(context, adapters, sessions, ledger, guards, self.courier, self.controls)

        for factory in factories:
            host = BusHost(self)
            host.adapter = factory(host)
            adapters.by_name[host.adapter.name] = host.adapter

    async def recover(self) -> None:
        """Catch up with what happened while no daemon ran. Comes before the first call is served."""
        self.sessions.drop_the_dead()
        await self.adapters.refresh()
        self.pickups.recover()
        self.context.reconfigured()
        self.sweeper.expire_waiting()

    async def run(self) -> None:
        async with asyncio.TaskGroup() as tasks:
            for part in (self.watcher, self.sessions, self.adapters, self.courier, self.doorbell, self.sweeper):
                tasks.create_task(part.run())
