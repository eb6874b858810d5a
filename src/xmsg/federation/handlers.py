"""All that a peer can ask of this node. There is no route that starts a session, or that stops or resumes traffic."""

import logging
from collections.abc import Awaitable, Callable
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from xmsg.bus.border import Border
from xmsg.core.addresses import Recipient, Status
from xmsg.core.errors import Code, Refusal, StorageError, quoted
from xmsg.federation import frames
from xmsg.federation.frames import LONGEST, Frame, Recipients, Route, WireParty, WireRecipient
from xmsg.federation.handoff import Handoff
from xmsg.federation.inbound import Inbound
from xmsg.federation.peers import Peer, Peers
from xmsg.federation.reports import Reports
from xmsg.settings.federation import Permission

log = logging.getLogger(__name__)


@dataclass(slots=True)
class Handlers:
    border: Border
    peers: Peers
    inbound: Inbound
    reports: Reports
    handoff: Handoff

    async def receive(self, peer: Peer, route: str, body: bytes) -> bytes:
        """Answers once all that the frame changed is on disk. Raises Refusal."""
        if self.peers.get(peer.name) != peer:
            raise Refusal(Code.UNAVAILABLE, "That node's peers have just changed.", "Try again.")
        if route not in _ROUTES:
            raise Refusal(Code.NOT_FOUND, f"There is no route {quoted(route)}.", f"Use one of: {', '.join(Route)}.")
        self.peers.contact(peer.name).heard()
        shape, handle = _ROUTES[route]
        try:
            answer = await handle(self, peer, shape.read(body))
            await self.border.stored()
        except Refusal:
            raise
        except StorageError as error:
            raise error.refusal from error
        except Exception as error:
            log.exception("%s from %s failed", route, peer.name)
            raise Refusal(Code.UNAVAILABLE, f"`{route}` failed on that node.", "See its daemon's log.") from error
        return (answer or Frame()).body()

    async def _ping(self, _peer: Peer, _frame: Frame) -> None:
        pass

    async def _hello(self, peer: Peer, hello: frames.Hello) -> None:
        self.reports.repeat(peer.name, hello.awaited)
        self.peers.contact(peer.name).repeat()

    async def _messages(self, peer: Peer, frame: frames.Messages) -> None:
        if not await self.inbound.take(peer, frame):
            self.peers.contact(peer.name).greet()

    async def _state(self, peer: Peer, frame: frames.States) -> None:
        await self.reports.apply(peer, frame)

    async def _handoff(self, peer: Peer, request: frames.HandoffRequest) -> frames.Messages:
        return await self.handoff.give(peer, request)

    async def _handoff_ack(self, peer: Peer, ack: frames.HandoffAck) -> None:
        self.handoff.acked(peer, ack)

    async def _list(self, peer: Peer, request: frames.ListRequest) -> Recipients:
        peer.require(Permission.LIST)
        self.border.check_switch()
        await self.border.refresh()
        found = self.border.listing(parked=request.parked)[: frames.MOST_ITEMS]
        return Recipients(recipients=[_on_the_wire(peer, one) for one in found])

    async def _resolve(self, peer: Peer, request: frames.ResolveRequest) -> WireRecipient:
        peer.require(Permission.SEND)
        self.border.check_switch()
        found = None
        with suppress(Refusal):
            found = self.inbound.find(peer, request.word, request.repository)
        if not found or found.status is Status.PARKED:  # it may have been opened a moment ago
            await self.border.refresh()
            found = self.inbound.find(peer, request.word, request.repository)
        if found.party.in_session:
            self.border.check_receives(found.party.harness)
        return _on_the_wire(peer, found)

    async def _answer(self, peer: Peer, crossing: frames.Crossing) -> frames.Answer:
        """Only to the node that the request came from."""
        request = self.border.message(crossing.id)
        if not request or peer.name not in self.border.arrivals.sources(request.id):
            return frames.Answer()
        return frames.Answer(text=await self.border.answer(request))

    async def _withdraw(self, peer: Peer, withdrawal: frames.Withdrawal) -> frames.Withdrawn:
        return frames.Withdrawn(withdrawn=await self.inbound.withdraw(peer, withdrawal))


_ROUTES: dict[str, tuple[type[Frame], Callable[[Handlers, Peer, Any], Awaitable[Frame | None]]]] = {
    Route.PING: (Frame, Handlers._ping),
    Route.HELLO: (frames.Hello, Handlers._hello),
    Route.MESSAGES: (frames.Messages, Handlers._messages),
    Route.STATE: (frames.States, Handlers._state),
    Route.HANDOFF: (frames.HandoffRequest, Handlers._handoff),
    Route.HANDOFF_ACK: (frames.HandoffAck, Handlers._handoff_ack),
    Route.LIST: (frames.ListRequest, Handlers._list),
    Route.RESOLVE: (frames.ResolveRequest, Handlers._resolve),
    Route.ANSWER: (frames.Crossing, Handlers._answer),
    Route.WITHDRAW: (frames.Withdrawal, Handlers._withdraw),
}


def _on_the_wire(peer: Peer, one: Recipient) -> WireRecipient:
    """A reason can hold a path, so it too is for own peers only."""
    party = one.party if Permission.LIST in peer.allow else one.party._replace(title="")
    cwd, branch, reason = (one.cwd[:LONGEST], one.branch[:LONGEST], one.reason) if peer.own else ("", "", "")
    return WireRecipient(
        **dict(WireParty.of(party)),
        status=one.status,
        cwd=cwd,
        branch=branch,
        reason=reason,
        takes_urgent=one.takes_urgent,
        takes_notes=one.takes_notes,
        access=one.access if Permission.LIST in peer.allow else None,
        must_knock=peer.must_knock,
    )
