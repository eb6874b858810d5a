"""What every part of the bus shares: the store, the settings, the time and the other nodes."""

import time
from dataclasses import dataclass, field

from xmsg.bus.ports import Remote
from xmsg.core.addresses import Address
from xmsg.settings import Settings
from xmsg.store import Store
from xmsg.system import processes


class Clock:
    def now(self) -> float:
        """For what is stored or shown. It can jump."""
        return time.time()

    def steady(self) -> float:
        """For measuring spans."""
        return processes.uptime()


@dataclass(slots=True)
class Context:
    store: Store
    settings: Settings
    clock: Clock = field(default_factory=Clock)
    remote: Remote = field(default_factory=Remote)  # federation puts its own here
    socket: str = ""
    settings_fault: str = ""  # why the file on disk is not the settings in force
    boot: float = field(init=False)  # the time at which the steady clock read zero

    def __post_init__(self) -> None:
        self.boot = self.clock.now() - self.clock.steady()

    def calendar(self) -> float:
        """The time for deadlines. It follows a jump of the clock only once the sweep has moved the stored ones."""
        return self.boot + self.clock.steady()

    @property
    def stopped_by(self) -> str:
        """Who has stopped all agent traffic; empty while it runs."""
        return self.store.fact("stopped_by")

    def show(self, address: Address) -> str:
        return address.at(self.settings.node)
