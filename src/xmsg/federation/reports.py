"""State flowing back to the node that a letter came from, and resets flowing to all the nodes in a chain.

What is stored is only that a report is due. It is written when it is sent, so a peer that was away gets one report for
each message, however much has happened.
"""

import asyncio
from collections.abc import Iterable
from typing import NamedTuple

from xmsg.bus.border import Border
from xmsg.core.lifecycle import PeerReported
from xmsg.core.messages import AT_WORK, Delivery, Message, PlainAnswer, State, Turn
from xmsg.core.obstacles import Obstacle, ObstacleKind
from xmsg.core.passes import Pass
from xmsg.federation.frames import Chain, Crossing, HandoffAck, Report, ReportedTurn, States
from xmsg.federation.outbound import Outbox
from xmsg.federation.peers import Peer, Peers
from xmsg.store.crossings import Arrival, Stage

_AT_ONCE = 500
_DELIVERIES = {
    State.QUEUED: Delivery.WAITING,
    State.HELD: Delivery.WAITING,
    State.OFFERED: Delivery.OFFERED,
    State.DELIVERED: Delivery.ARRIVED,
    State.ANSWERED: Delivery.ARRIVED,
    State.FAILED: Delivery.FAILED,
    State.EXPIRED: Delivery.EXPIRED,
    State.CANCELLED: Delivery.CANCELLED,
}
_TURNS = {
    ReportedTurn.NONE: Turn.NONE,
    ReportedTurn.RUNNING: Turn.RUNNING,
    ReportedTurn.ENDED: Turn.ENDED,
    ReportedTurn.ANSWERED: Turn.ENDED,
}


class News(NamedTuple):
    """What one peer has yet to hear."""

    arrivals: list[Arrival]
    resets: list[Pass]
    states: States
    ack: HandoffAck


class Reports:
    def __init__(self, border: Border, peers: Peers, outbox: Outbox) -> None:
        self._border, self._peers, self._outbox = border, peers, outbox
        self._arrivals, self._resets = border.arrivals, border.resets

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

    async def apply(self, peer: Peer, frame: States) -> None:
        answered = [request for report in frame.reports if (request := self._newly_answered(peer, report))]
        fetched = await asyncio.gather(*map(self._border.answer_elsewhere, answered))
        words = {request.id: text or "" for request, text in zip(answered, fetched, strict=True)}
        for report in frame.reports:
            if self._outbox.is_current(peer.name, report.id, report.hop):
                self._outbox.departures.advance(report.id, Stage.STORED)
                self._border.report(report.id, _as_event(report, peer.name, words.get(report.id, "")))
        for chain in frame.resets:
            reset, nodes = Pass(chain.chain, chain.epoch), self._resets.nodes_in(chain.chain)
            if peer.name in map(self._peers.way_to, nodes) and self._resets.apply(reset):
                self._border.chain_reset(reset)
        async with (has_reported := self._peers.contact(peer.name).has_reported):
            has_reported.notify_all()

    def _report(self, arrival: Arrival) -> Report | None:
        if arrival.fate:
            return Report(id=arrival.id, hop=arrival.hop, state=arrival.fate, reason=arrival.reason)
        if not (message := self._border.message(arrival.id)):
            return None
        return Report(
            id=message.id,
            hop=arrival.hop,
            state=message.state,
            reason=message.explanation,
            confirmed=message.confirmed,
            turn=_reported_turn(message),
            outcome=message.outcome,
            joins=message.joins or None,
            obstacle=message.obstacle.kind if message.obstacle else None,
            still_running=message.answer.still_running if message.answer else "",
            unfinished=bool(message.answer and message.answer.is_unfinished),
        )

    def _newly_answered(self, peer: Peer, report: Report) -> Message | None:
        """The request, if this is the first news that its turn has an answer which an agent is to be given."""
        has_own_answer = report.turn is ReportedTurn.ANSWERED and not report.joins
        if not (has_own_answer and self._outbox.is_current(peer.name, report.id, report.hop)):
            return None
        request = self._border.message(report.id)
        return request if request and request.is_pending and request.sender.is_agent else None

    def message_changed(self, message: Message) -> None:
        for peer in self._arrivals.sources(message.id) if any(self._peers) else ():
            self._arrivals.touch(message.id, peer)
            self._peers.contact(peer).wake()

    def chain_reset(self, reset: Pass) -> None:
        for peer in set(map(self._peers.way_to, self._resets.nodes_in(reset.chain))):
            self._resets.owe(peer, reset)
            self._peers.contact(peer).wake()


def _reported_turn(message: Message) -> ReportedTurn:
    if message.answer:
        return ReportedTurn.ANSWERED
    if message.turn in AT_WORK:
        return ReportedTurn.RUNNING
    return ReportedTurn.NONE if message.turn is Turn.NONE else ReportedTurn.ENDED


def _as_event(report: Report, peer: str, words: str) -> PeerReported:
    answer = None
    if report.turn is ReportedTurn.ANSWERED:
        answer = PlainAnswer(report.joins or report.id, report.still_running, report.unfinished)
    # Mail that is held for a reason which this release has no name for is held all the same.
    kind = report.obstacle or (ObstacleKind.PAUSED if report.state is State.HELD else None)
    return PeerReported(
        delivery=_DELIVERIES[report.state],
        confirmed=report.confirmed,
        obstacle=Obstacle(kind, report.reason, peer) if kind else None,
        turn=_TURNS[report.turn],
        joins=report.joins or "",
        has_reply=report.state is State.ANSWERED and not answer,
        answer=answer,
        words=words,
        outcome=report.outcome,
        reason=f"{report.reason} (on {peer})" if report.reason else "",
    )
