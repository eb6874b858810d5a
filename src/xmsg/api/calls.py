"""A call in progress, and the mail that a connection's calls have taken."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial

from xmsg.api.brief import brief
from xmsg.api.connection import Connection
from xmsg.bus.bus import Bus, Caller, Lease
from xmsg.bus.ports import Evidence
from xmsg.core.addresses import Kind
from xmsg.core.errors import Json
from xmsg.core.harness import SHORT_WAIT
from xmsg.core.messages import Via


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
    spent: float = 0  # seconds that it had lasted when a restart made the relay send it again
    awaited: str = ""  # what it waits for, in words for the person

    async def caller(self) -> Caller:
        caller = await self.bus.identify(self.evidence, name=self.name, over_mcp=self.over_mcp)
        self.adapter = caller.session.adapter.name if caller.session else ""
        return self.acting_as(caller)

    def acting_as(self, caller: Caller) -> Caller:
        """A mailbox does not expire while a connection uses it."""
        if caller.party.kind is not Kind.MAILBOX or self.connection.is_gone:
            return caller
        if self.bus.keep_mailbox(caller.address.name, self.connection):
            self.connection.on_hang_up.append(partial(self.bus.release_mailbox, self.connection))
        return caller

    async def open_lease(self, caller: Caller) -> Lease:
        self.lease = await self.bus.lease(caller, self.via, self.key)
        if self.connection.is_gone:
            self.bus.abandon(self.lease)
        return self.lease

    def presented(self, result: Json) -> Json:
        return brief(result, self.bus.settings.node) if self.via is Via.TOOL else result

    def seconds(self, caller: Caller, wait: float) -> float:
        """How long it really waits: a tool's call must end before the harness tires of it."""
        if not (wait and self.via is Via.TOOL):
            return wait
        return max(min(wait, _longest_wait(caller)) - self.spent, 0.001)

    def note_on_timeout(self, caller: Caller, wait: float) -> str:
        """Without this a model would wait again and again, at the price of a request each time."""
        if self.via is not Via.TOOL or wait <= (longest := _longest_wait(caller)):
            return ""
        gets_turns = caller.session and not caller.address.child and not caller.session.info.is_one_shot
        advice = "End your turn: what you wait for will start a new one." if gets_turns else "Wait again if you must."
        return f"A call can wait only {longest:g} s here. {advice}"


def _longest_wait(caller: Caller) -> float:
    return caller.session.info.harness.longest_wait if caller.session else SHORT_WAIT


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

    def given_up(self, call: Call) -> None:
        """Its client will not read the answer."""
        if call.lease:
            self._unwritten.discard(call.lease)
            self._bus.abandon(call.lease)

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
