"""What every part of the bus shares: the store, the settings, the time, and a way to be told of changes."""

import time
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Generic, ParamSpec

from xmsg.core.addresses import Address
from xmsg.settings import Settings
from xmsg.store import Store
from xmsg.system import processes

P = ParamSpec("P")


class Signal(Generic[P]):
    """Calls its listeners at once and in the order they joined, so what they write shares the sender's batch."""

    def __init__(self) -> None:
        self._listeners: tuple[Callable[P, object], ...] = ()

    def connect(self, listener: Callable[P, object]) -> Callable[[], None]:
        """Returns what disconnects it."""
        self._listeners += (listener,)

        def disconnect() -> None:
            self._listeners = tuple(other for other in self._listeners if other is not listener)

        return disconnect

    def __call__(self, *args: P.args, **kwargs: P.kwargs) -> None:
        for listener in self._listeners:
            listener(*args, **kwargs)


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
    socket: str = ""
    settings_fault: str = ""  # why the file on disk is not the settings in force
    boot: float = field(init=False)  # the time at which the steady clock read zero
    reconfigured: Signal[[]] = field(default_factory=Signal)

    def __post_init__(self) -> None:
        self.boot = self.clock.now() - self.clock.steady()

    def calendar(self) -> float:
        """The time for deadlines. It follows a jump of the clock only once the sweep has moved the stored ones."""
        return self.boot + self.clock.steady()

    def show(self, address: Address) -> str:
        return address.at(self.settings.node)
