"""Conversations that move between one person's machines, and take their parked mail along.

    desk                              laptop
    X goes live
    handoff [X]            ------>    X is parked: its mail is readdressed to X@desk, on disk
                           <------    the letters
    stores them
    handoff/ack            ------>    erases their words

Readdressing is the one step that decides, and it is one transaction. From then on the mail is in laptop's outbox, which
sends it to desk and nobody else until desk has it, whatever becomes of the answer or the ack. Laptop keeps the records,
because reports and replies find their way back by them.
"""

from collections import defaultdict

from xmsg.bus.border import Border
from xmsg.core.lifecycle import Readdressed
from xmsg.core.messages import Message
from xmsg.federation.frames import MOST_HOPS, MOST_ITEMS, HandoffAck, HandoffRequest, Messages
from xmsg.federation.outbound import Outbox
from xmsg.federation.peers import Peer, Peers
from xmsg.store.crossings import Stage


class Handoff:
    def __init__(self, border: Border, peers: Peers, outbox: Outbox) -> None:
        self._border, self._peers, self._outbox = border, peers, outbox
        self._moves, self._arrivals = border.moves, border.arrivals
        self._live: set[str] = set()
        self._to_ask: defaultdict[str, set[str]] = defaultdict(set)  # by peer
        self._turned_down: defaultdict[str, set[str]] = defaultdict(set)  # by conversation

    # The node on which a conversation is resumed

    def ask_again(self, peer: str) -> None:
        self._to_ask[peer] = set(self._live)

    def next_request(self, peer: Peer) -> HandoffRequest | None:
        """Its conversations count as asked for; after a failure, call `ask_again`."""
        wanted = sorted(self._to_ask.pop(peer.name, set()) & self._live)
        self._to_ask[peer.name].update(wanted[MOST_ITEMS:])
        return HandoffRequest(conversations=wanted[:MOST_ITEMS]) if wanted and peer.own else None

    # The holder

    async def give(self, peer: Peer, request: HandoffRequest) -> Messages:
        peer.require_own()
        await self._border.refresh()
        claimed = self._border.held_open()
        for conversation in request.conversations:
            if not (name := self._border.conversation(conversation)):
                continue
            if name in self._live or name in claimed:
                self._turned_down[name].add(peer.name)
            else:
                self._moves.put(name, peer.name)
                self._readdress(name, peer)
        unconfirmed = self._outbox.departures.at(peer.name, Stage.UNSENT, Stage.POSTED)
        return Messages(letters=self._outbox.letters(one for one in unconfirmed if one.handed))

    def acked(self, peer: Peer, ack: HandoffAck) -> None:
        peer.require_own()
        for crossing in ack.stored:
            message = self._border.message(crossing.id)
            if message and self._outbox.is_current(peer.name, crossing.id, crossing.hop):
                self._outbox.departures.advance(message.id, Stage.STORED)
                if not self._border.settings.keep_text:
                    self._border.erase_text(message)

    def _readdress(self, conversation: str, peer: Peer) -> None:
        mail = self._border.open_in(conversation)
        if any(message.offer for message in mail):
            return  # it may yet prove to have arrived. Once that is known the rest follows, and so in order
        for message in mail:
            recipient = message.recipient._replace(address=message.recipient.address._replace(node=peer.name))
            self._outbox.departures.add(message, peer.name, handed=True)
            self._border.report(message.id, Readdressed(recipient))
        self._peers.contact(peer.name).wake()

    def message_changed(self, message: Message) -> None:
        """Later mail follows."""
        address = message.recipient.address
        if address.node or address.name in self._live or not message.recipient.in_session:
            return
        if (peer := self._peers.get(self._moves.get(address.name))) and peer.own:
            if self._arrivals.next_hop(message.id) > MOST_HOPS:
                self._moves.forget(address.name)
            else:
                self._readdress(address.name, peer)

    def came_or_went(self, name: str) -> None:
        """This conversation may have gone live, or parked, since the last call."""
        if self._border.is_live(name) == (name in self._live):
            return
        self._live ^= {name}
        if name in self._live:
            for peer in self._peers:
                if peer.own:
                    self._to_ask[peer.name].add(name)
                    self._peers.contact(peer.name).wake()
            self._moves.forget(name)
        else:
            for asker in self._turned_down.pop(name, ()):
                self._peers.contact(asker).greet()
