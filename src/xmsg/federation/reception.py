"""All that a peer can ask of this node. There is no route that starts a session, or that stops or resumes traffic."""

import logging
from collections.abc import Awaitable, Callable, Mapping
from dataclasses import dataclass
from typing import Any

from xmsg.bus.bus import Bus
from xmsg.core.addresses import Recipient
from xmsg.core.errors import Code, Refusal, quoted
from xmsg.federation import frames
from xmsg.federation.carrier import Carrier
from xmsg.federation.frames import LONGEST, Entries, Entry, Frame, Person, Route
from xmsg.federation.handoff import Handoff
from xmsg.federation.intake import Intake
from xmsg.federation.reports import Reports
from xmsg.federation.roster import Peer, Roster
from xmsg.settings.federation import Permission
from xmsg.store.crossings import Arrivals

log = logging.getLogger(__name__)


@dataclass(slots=True)
class Reception:
    bus: Bus
    roster: Roster
    intake: Intake
    reports: Reports
    handoff: Handoff
    carriers: Mapping[str, Carrier]

    async def receive(self, peer: Peer, route: str, body: bytes) -> bytes:
        """Answers once all that the frame changed is on disk. Raises Refusal."""
        if self.roster.get(peer.name) != peer or peer.name not in self.carriers:
            raise Refusal(Code.UNAVAILABLE, "That node's peers have just changed.", "Try again.")
        if route not in _ROUTES:
            raise Refusal(Code.NOT_FOUND, f"There is no route {quoted(route)}.", f"Use one of: {', '.join(Route)}.")
        self.carriers[peer.name].heard()
        shape, handle = _ROUTES[route]
        try:
            answer = await handle(self, peer, shape.read(body))
        except Refusal:
            raise
        except Exception as error:
            log.exception("%s from %s failed", route, peer.name)
            raise Refusal(Code.UNAVAILABLE, f"`{route}` failed on that node.", "See its daemon's log.") from error
        await self.bus.context.store.batch.stored()
        return (answer or Frame()).body()

    async def _ping(self, _peer: Peer, _frame: Frame) -> None:
        pass

    async def _hello(self, peer: Peer, hello: frames.Hello) -> None:
        self.reports.repeat(peer.name, hello.awaited)
        self.carriers[peer.name].repeat()

    async def _messages(self, peer: Peer, frame: frames.Messages) -> None:
        if not await self.intake.take(peer, frame):
            self.carriers[peer.name].greet()

    async def _state(self, peer: Peer, frame: frames.States) -> None:
        self.reports.apply(peer, frame)

    async def _handoff(self, peer: Peer, request: frames.HandoffRequest) -> frames.Messages:
        return await self.handoff.give(peer, request)

    async def _handoff_ack(self, peer: Peer, ack: frames.HandoffAck) -> None:
        self.handoff.acked(peer, ack)

    async def _list(self, peer: Peer, request: frames.ListRequest) -> Entries:
        peer.require(Permission.LIST)
        self.bus.guards.check_switch()
        await self.bus.adapters.refresh()
        found = self.bus.directory.listing(parked=request.parked)[: frames.MOST_ITEMS]
        return Entries(recipients=[_entry(peer, one) for one in found])

    async def _resolve(self, peer: Peer, request: frames.ResolveRequest) -> Entry:
        peer.require(Permission.SEND)
        self.bus.guards.check_switch()
        try:
            found = self.intake.find(peer, request.word, request.repository)
        except Refusal:
            await self.bus.adapters.refresh()
            found = self.intake.find(peer, request.word, request.repository)
        if found.party.in_session:
            self.bus.guards.check_harness(found.party.harness, "")
        return _entry(peer, found)

    async def _answer(self, peer: Peer, crossing: frames.Crossing) -> frames.Answer:
        """Only to the node that the request came from."""
        store = self.bus.context.store
        request = store.messages.get(crossing.id)
        if not request or peer.name not in Arrivals(store.database).sources(request.id):
            return frames.Answer()
        return frames.Answer(text=await self.bus.records.answer(request))

    async def _withdraw(self, peer: Peer, withdrawal: frames.Withdrawal) -> frames.Withdrawn:
        return frames.Withdrawn(withdrawn=await self.intake.withdraw(peer, withdrawal))


_ROUTES: dict[str, tuple[type[Frame], Callable[[Reception, Peer, Any], Awaitable[Frame | None]]]] = {
    Route.PING: (Frame, Reception._ping),
    Route.HELLO: (frames.Hello, Reception._hello),
    Route.MESSAGES: (frames.Messages, Reception._messages),
    Route.STATE: (frames.States, Reception._state),
    Route.HANDOFF: (frames.HandoffRequest, Reception._handoff),
    Route.HANDOFF_ACK: (frames.HandoffAck, Reception._handoff_ack),
    Route.LIST: (frames.ListRequest, Reception._list),
    Route.RESOLVE: (frames.ResolveRequest, Reception._resolve),
    Route.ANSWER: (frames.Crossing, Reception._answer),
    Route.WITHDRAW: (frames.Withdrawal, Reception._withdraw),
}


def _entry(peer: Peer, one: Recipient) -> Entry:
    """A reason can hold a path, so it too is for own peers only."""
    party = one.party if Permission.LIST in peer.allow else one.party._replace(title="")
    cwd, branch, reason = (one.cwd[:LONGEST], one.branch[:LONGEST], one.reason) if peer.own else ("", "", "")
    return Entry(**dict(Person.of(party)), status=one.status, cwd=cwd, branch=branch, reason=reason)
