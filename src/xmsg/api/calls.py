"""A call in progress, and the mail that a connection's calls have taken."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial

from xmsg.api.connection import Connection
from xmsg.bus.bus import Bus, Caller, Lease
from xmsg.bus.ports import Evidence
from xmsg.core.addresses import Kind
from xmsg.core.messages import Via

LONGEST_TOOL_WAIT = 110  # at 120 s, Claude Code moves a call to the background


@dataclass(eq=False, slots=True, kw_only=True)
class Call:
    bus: Bus
    connection: Connection
    evidence: Evidence
    name: str = ""  # the mailbox it asks to be
    over_mcp: bool = False
    via: Via = Via.WRITE
    key: str = ""
    lease: Lease | None = None
    adapter: str | None = None  # its caller's, once that is known: see `Evidence`

    async def caller(self) -> Caller:
        caller = await self.bus.identify(self.evidence, name=self.name, over_mcp=self.over_mcp)
        self.adapter = caller.session.adapter.name if caller.session else ""
        return self.acting_as(caller)

    def acting_as(self, caller: Caller) -> Caller:
        """A mailbox does not expire while a connection uses it."""
        in_use, connection = self.bus.mailboxes_in_use, self.connection
        if caller.party.kind is Kind.MAILBOX and not connection.is_gone:
            if connection not in in_use:
                connection.on_hang_up.append(partial(in_use.pop, connection, ""))
            in_use[connection] = caller.address.name
        return caller

    async def open_lease(self, caller: Caller) -> Lease:
        self.lease = await self.bus.lease(caller, self.via, self.key)
        if self.connection.is_gone:
            self.bus.abandon(self.lease)
        return self.lease

    def seconds(self, wait: float) -> float:
        return min(wait, LONGEST_TOOL_WAIT) if self.via is Via.TOOL else wait

    def note_on(self, wait: float) -> str:
        return f"The wait was cut to {LONGEST_TOOL_WAIT} s, the most for a tool." if self.seconds(wait) < wait else ""


class Calls:
    """Sees to it that mail which a connection took, but which never reached its client, goes back in the queue."""

    def __init__(self, bus: Bus, connection: Connection) -> None:
        self._bus = bus
        self._running: set[Call] = set()
        self._unwritten: set[Lease] = set()
        self._unacked: list[Lease] = []
        connection.on_hang_up.append(self._end_waits)

    @contextmanager
    def running(self, call: Call) -> Iterator[None]:
        self._running.add(call)
        try:
            yield
        except BaseException:
            if call.lease:
                self._bus.abandon(call.lease)
            raise
        else:
            if call.lease and call.lease.mail:
                self._returned(call.lease)
        finally:
            self._running.remove(call)

    def written(self, call: Call | None = None) -> None:
        """An answer has gone out. Where calls overlap, say whose it was."""
        for lease in [one for one in self._unwritten if not call or one is call.lease]:
            self._unwritten.remove(lease)
            self._bus.written(lease)
            self._unacked = [one for one in (*self._unacked, lease) if one.held]

    def close(self) -> None:
        for lease in (*self._unwritten, *self._unacked):
            self._bus.abandon(lease)

    def _returned(self, lease: Lease) -> None:
        if lease.offer.via is Via.TOOL:  # written or not, the caller's record will tell
            self._bus.written(lease)
        else:
            self._unwritten.add(lease)

    def _end_waits(self) -> None:
        for call in self._running:
            if call.lease:
                self._bus.abandon(call.lease)
