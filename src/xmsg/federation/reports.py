"""State flowing back to the node that a letter came from, and resets flowing to all the nodes in a chain.

What is stored is only that a report is due. It is written when it is sent, so a peer that was away gets one report for
each message, however much has happened.
"""

import asyncio
from collections.abc import Iterable
from typing import Any, NamedTuple

from xmsg.bus.bus import Bus
from xmsg.core.addresses import Status
from xmsg.core.messages import ARRIVED, NEXT, Message, State, Turn
from xmsg.core.outcomes import Outcome
from xmsg.core.passes import Pass
from xmsg.federation.frames import Chain, Crossing, HandoffAck, Report, States
from xmsg.federation.outbound import Outbox
from xmsg.federation.peers import Peer, Peers
from xmsg.store.crossings import Arrival, Arrivals, Stage
from xmsg.store.peers import Resets

_AT_ONCE = 500
_OUTCOME_BEFORE_VERSION_2 = {Turn.ANSWERED: Outcome.ANSWERED, Turn.ENDED: Outcome.UNKNOWN}  # it reported none


class News(NamedTuple):
    """What one peer has yet to hear."""

    arrivals: list[Arrival]
    resets: list[Pass]
    states: States
    ack: HandoffAck


class Reports:
    def __init__(self, bus: Bus, peers: Peers, outbox: Outbox) -> None:
        self._bus, self._peers, self._outbox, self._messages = bus, peers, outbox, bus.context.store.messages
        self._arrivals, self._resets = Arrivals(bus.context.store.database), Resets(bus.context.store.database)

    def due(self, peer: str) -> News | None:
        arrivals, resets = self._arrivals.unreported(peer, _AT_ONCE), self._resets.owed(peer, _AT_ONCE)
        if not (arrivals or resets):
            return None
        reports = list(filter(None, map(self._report, arrivals)))
        states = States(reports=reports, resets=[Chain(**reset._asdict()) for reset in resets])
        ack = HandoffAck(stored=[Crossing(id=one.id, hop=one.hop) for one in arrivals if one.unacked])
        return News(arrivals, resets, states, ack)

    def told(self, peer: str, news: News) -> None:
        for arrival in news.arrivals:
            self._arrivals.reported(arrival)
        for reset in news.resets:
            self._resets.told(peer, reset)

    def repeat(self, peer: str, message_ids: Iterable[str]) -> None:
        for message_id in message_ids:
            self._arrivals.touch(message_id, peer)

    def report_queue(self, conversation: str) -> None:
        """It has gone live or parked, which matters to whoever waits for its answer."""
        for message in list(self._messages.open_in(conversation)):
            self.message_changed(message)

    async def apply(self, peer: Peer, frame: States) -> None:
        answered = [one for report in frame.reports if (one := self._newly_answered(peer, report))]
        fetched = await asyncio.gather(*map(self._bus.context.remote.answer, answered))
        words = {request.id: text for request, text in zip(answered, fetched, strict=True)}
        for report in frame.reports:
            if self._outbox.is_current(peer.name, report.id, report.hop) and (message := self._messages.get(report.id)):
                self._outbox.departures.advance(message.id, Stage.STORED)
                if self._newly_answered(peer, report):
                    self._bus.plain_answer(message, words.get(message.id))
                self._follow(peer, message, report)
        for chain in frame.resets:
            reset, nodes = Pass(chain.chain, chain.epoch), self._resets.nodes_in(chain.chain)
            if peer.name in map(self._peers.way_to, nodes) and self._resets.apply(reset):
                self._bus.chain_reset(reset)

    def _report(self, arrival: Arrival) -> Report | None:
        if arrival.fate:
            return Report(id=arrival.id, hop=arrival.hop, state=arrival.fate, reason=arrival.reason)
        if not (message := self._messages.get(arrival.id)):
            return None
        is_parked = self._bus.describe(message.recipient).status is Status.PARKED
        return Report(
            id=message.id,
            hop=arrival.hop,
            state=message.state,
            reason=message.reason,
            confirmed=message.confirmed,
            turn=message.turn,
            parked=message.state is State.QUEUED and (is_parked or message.parked_elsewhere),
            outcome=message.outcome,
            joins=message.joins or None,
            stalled=message.stalled,
        )

    def _newly_answered(self, peer: Peer, report: Report) -> Message | None:
        """The request, if this is the first news that its turn has an answer which an agent is to be given."""
        is_current = report.turn is Turn.ANSWERED and self._outbox.is_current(peer.name, report.id, report.hop)
        request = self._messages.get(report.id) if is_current and not report.joins else None
        return request if request and request.is_pending and request.sender.is_agent else None

    def _follow(self, peer: Peer, message: Message, report: Report) -> None:
        reason = report.reason and f"{report.reason} (on {peer.name})"
        news: dict[str, Any] = {"reason": "the receiver is parked" if report.parked else reason}
        news |= {"parked_elsewhere": report.parked, "stalled": report.stalled, "joins": report.joins or ""}
        if list(Turn).index(report.turn) > list(Turn).index(message.turn):
            news["turn"] = report.turn
        if message.is_pending and report.state in ARRIVED:
            news["outcome"] = report.outcome or _OUTCOME_BEFORE_VERSION_2.get(report.turn)
            if news["outcome"] and not report.outcome:
                news["reason"] = f"its turn is over, and the xmsg on {peer.name} is too old to say more"
        if report.state is not message.state and report.state in NEXT[message.state]:
            self._bus.move(message.id, report.state, confirmed=report.confirmed, **news)
        elif message.is_open or (message.state in ARRIVED and report.state in ARRIVED):
            self._bus.amend(message.id, **news)

    def message_changed(self, message: Message) -> None:
        for peer in self._arrivals.sources(message.id) if any(self._peers) else ():
            self._arrivals.touch(message.id, peer)
            self._peers.contact(peer).wake()

    def chain_reset(self, reset: Pass) -> None:
        for peer in set(map(self._peers.way_to, self._resets.nodes_in(reset.chain))):
            self._resets.owe(peer, reset)
            self._peers.contact(peer).wake()
