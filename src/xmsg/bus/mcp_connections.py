"""Which sessions have xmsg's tools."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass

from xmsg.bus.context import Context
from xmsg.bus.sessions import Session
from xmsg.core.messages import Process

# A harness takes mail before it has started its MCP servers, and that turn would run without the reply tool.
_TIME_TO_CONNECT = 2.0
_TIME_TO_LIST_TOOLS = 10.0


@dataclass(eq=False, slots=True)
class McpConnection:
    ancestry: tuple[Process, ...]
    has_listed_tools: bool


class McpConnections:
    """A session has xmsg's tools if an `xmsg mcp` runs under its process."""

    def __init__(self, context: Context) -> None:
        self._clock = context.clock
        self._open: dict[Process, set[McpConnection]] = {}  # under each of their ancestors

    @contextmanager
    def connected(self, ancestry: tuple[Process, ...], has_listed_tools: bool) -> Iterator[McpConnection]:
        connection = McpConnection(ancestry, has_listed_tools)
        for process in ancestry:
            self._open.setdefault(process, set()).add(connection)
        try:
            yield connection
        finally:
            for process in set(ancestry):
                self._open[process].remove(connection)
                if not self._open[process]:
                    del self._open[process]

    def has_tools(self, session: Session) -> bool:
        told = session.info.has_tools
        return bool(self._under(session)) if told is None else told

    def are_tools_coming(self, session: Session) -> bool:
        """Whether a new session's first mail should wait a little longer for its tools."""
        age = self._clock.steady() - session.since
        if session.info.has_tools is not None or age > _TIME_TO_LIST_TOOLS:
            return False
        connections = self._under(session)
        return not all(one.has_listed_tools for one in connections) if connections else age < _TIME_TO_CONNECT

    def _under(self, session: Session) -> set[McpConnection]:
        return self._open.get(session.info.process, set())
