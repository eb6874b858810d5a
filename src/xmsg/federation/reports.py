"""State flowing back to the node that a letter came from, and resets flowing to all the nodes in a chain.

What is stored is only that a report is due. It is written when it is sent, so a peer that was away gets one report for
each message, however much has happened.
"""

from collections.abc import Iterable
from typing import NamedTuple

from xmsg.bus.bus import Bus
from xmsg.core.addresses import Status
from xmsg.core.messages import ARRIVED, NEXT, Message, State, Turn
from xmsg.core.passes import Pass
from xmsg.federation.frames import Chain, Crossing, HandoffAck, Report, States
from xmsg.federation.outbound import Outbox
from xmsg.federation.peers import Peer, Peers
from xmsg.store.crossings import Arrival, Arrivals, Stage
from xmsg.store.peers import Resets

_AT_ONCE = 500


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

    def apply(self, peer: Peer, frame: States) -> None:
        for report in frame.reports:
            if self._outbox.is_current(peer.name, report.id, report.hop) and (message := self._messages.get(report.id)):
                self._outbox.departures.advance(message.id, Stage.STORED)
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
        )

    def _follow(self, peer: Peer, message: Message, report: Report) -> None:
        reason = "the receiver is parked" if report.parked else report.reason and f"{report.reason} (on {peer.name})"
        progress = {"confirmed": report.confirmed, "turn": report.turn, "parked_elsewhere": report.parked}
        if report.state is not message.state and report.state in NEXT[message.state]:
            self._bus.move(message.id, report.state, reason, **progress)
        elif message.is_open:
            if reason != message.reason:
                self._bus.amend(message.id, reason=reason, parked_elsewhere=report.parked)
        elif message.state in ARRIVED and list(Turn).index(report.turn) > list(Turn).index(message.turn):
            self._bus.amend(message.id, turn=report.turn)

    def message_changed(self, message: Message) -> None:
        for peer in self._arrivals.sources(message.id):
            self._arrivals.touch(message.id, peer)
            self._peers.contact(peer).wake()

    def chain_reset(self, reset: Pass) -> None:
        for peer in set(map(self._peers.way_to, self._resets.nodes_in(reset.chain))):
            self._resets.owe(peer, reset)
            self._peers.contact(peer).wake()
