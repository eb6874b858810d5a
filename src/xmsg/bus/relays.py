"""Which sessions have xmsg's tools: those under which an `xmsg mcp` runs."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass

from xmsg.bus.context import Clock, Signal
from xmsg.bus.sessions import Session
from xmsg.core.messages import Process

# A harness takes mail before it has started its MCP servers, and that turn would run without the reply tool.
_TIME_TO_APPEAR = 2.0
_TIME_TO_LIST_TOOLS = 10.0


@dataclass(eq=False, slots=True)
class Relay:
    ancestry: tuple[Process, ...]
    listed: bool = False


class Relays:
    def __init__(self, clock: Clock) -> None:
        self.listed: Signal[[]] = Signal()
        self._clock = clock
        self._relays: set[Relay] = set()

    @contextmanager
    def connected(self, ancestry: tuple[Process, ...]) -> Iterator[Relay]:
        self._relays.add(relay := Relay(ancestry))
        try:
            yield relay
        finally:
            self._relays.remove(relay)

    def tools_listed(self, relay: Relay) -> None:
        relay.listed = True
        self.listed()

    def has_tools(self, session: Session) -> bool:
        told = session.info.has_tools
        return bool(self._under(session)) if told is None else told

    def delay(self, session: Session) -> float:
        """How much longer it is worth waiting for a new session's tools."""
        age = self._clock.steady() - session.since
        if session.info.has_tools is not None or age > _TIME_TO_LIST_TOOLS:
            return 0
        if not (relays := self._under(session)):
            return max(0, _TIME_TO_APPEAR - age)
        return 0 if all(relay.listed for relay in relays) else _TIME_TO_LIST_TOOLS - age

    def _under(self, session: Session) -> list[Relay]:
        return [relay for relay in self._relays if session.info.process in relay.ancestry]
