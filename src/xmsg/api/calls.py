"""A call in progress, and the mail that a connection's calls have taken."""

from collections import deque
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass

from xmsg.api.connection import Connection
from xmsg.bus.bus import Bus
from xmsg.bus.callers import Caller
from xmsg.bus.pickups import Pickup
from xmsg.bus.ports import Evidence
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
    pickup: Pickup | None = None

    async def caller(self) -> Caller:
        return await self.bus.callers.identify(self.evidence, name=self.name, over_mcp=self.over_mcp)

    async def pick_up(self, caller: Caller) -> Pickup:
        if caller.session:
            await self.bus.tracker.confirm_results(caller.address.queue)
        self.pickup = await self.bus.pickups.open(caller, self.via, self.key)
        if self.connection.is_gone:
            self.bus.pickups.abandon(self.pickup)
        return self.pickup

    def seconds(self, wait: float) -> float:
        return min(wait, LONGEST_TOOL_WAIT) if self.via is Via.TOOL else wait


class Calls:
    """Sees to it that mail which a connection took, but which never reached its client, goes back in the queue."""

    def __init__(self, bus: Bus, connection: Connection) -> None:
        self._pickups = bus.pickups
        self._running: set[Call] = set()
        self._unwritten: list[Pickup] = []
        self._unacked: list[Pickup] = []
        self._cancelled: deque[str] = deque(maxlen=100)
        connection.hung_up.connect(self._end_waits)

    @contextmanager
    def running(self, call: Call) -> Iterator[None]:
        self._running.add(call)
        try:
            yield
        except BaseException:
            if call.pickup:
                self._pickups.abandon(call.pickup)
            raise
        else:
            if call.pickup and call.pickup.mail:
                self._returned(call.pickup)
        finally:
            self._running.remove(call)

    def written(self, answer: str | None = None) -> None:
        """An answer has gone out. Where calls overlap, give its text, to tell whose it was."""
        for pickup in [one for one in self._unwritten if answer is None or one.mail[0].message.id in answer]:
            self._unwritten.remove(pickup)
            self._pickups.answered(pickup)
            self._unacked = [one for one in (*self._unacked, pickup) if self._pickups.holds_mail(one)]

    def cancelled(self, key: str) -> None:
        """The client wants no answer to this call, which may have taken mail already, or be about to."""
        self._cancelled.append(key)
        unwritten, self._unwritten = self._unwritten, []
        for pickup in unwritten:
            self._returned(pickup)

    def close(self) -> None:
        for pickup in (*self._unwritten, *self._unacked):
            self._pickups.abandon(pickup)

    def _returned(self, pickup: Pickup) -> None:
        if pickup.offer.call in self._cancelled:
            self._pickups.abandon(pickup)
        elif pickup.offer.via is Via.TOOL:  # written or not, the caller's record will tell
            self._pickups.answered(pickup)
        else:
            self._unwritten.append(pickup)

    def _end_waits(self) -> None:
        for call in self._running:
            if call.pickup:
                self._pickups.abandon(call.pickup)
