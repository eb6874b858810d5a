"""Mail for other nodes: which letters are due, and how far each has got."""

from collections.abc import Iterable, Sequence

from xmsg.bus.border import Border
from xmsg.core.messages import AT_WORK, Message
from xmsg.federation.frames import Chain, Letter, WireParty
from xmsg.federation.peers import Peers
from xmsg.store.crossings import Departure, Stage

MOST_LETTERS = 100  # in one frame
_MOST_BYTES = 256 * 1024  # of text in a frame with several letters


class Outbox:
    def __init__(self, border: Border, peers: Peers) -> None:
        self.departures, self._arrivals = border.departures, border.arrivals
        self._border, self._peers = border, peers

    def letters(self, departures: Iterable[Departure]) -> list[Letter]:
        """As many of the first as fit a frame, and none while traffic is stopped. They count as having left."""
        letters: list[Letter] = []
        room = _MOST_BYTES
        for departure in departures:
            message = self._message(departure)
            text = self._border.text(message)
            room -= len(text.encode())
            is_full = (letters and room < 0) or len(letters) == MOST_LETTERS
            if is_full or self._border.is_switched_off_for(message.recipient):
                break
            letters.append(self._letter(departure, message, text))
        for letter in letters:
            self.departures.count_attempt(letter.id, 1)
        return letters

    def posted(self, peer: str, letters: Sequence[Letter]) -> None:
        for letter in letters:
            departure = self.departures.get(letter.id)
            if departure and departure.stage is Stage.UNSENT and self.is_current(peer, letter.id, letter.hop):
                self.departures.advance(letter.id, Stage.POSTED)

    def not_sent(self, letters: Sequence[Letter]) -> None:
        for letter in letters:
            self.departures.count_attempt(letter.id, -1)

    def is_current(self, peer: str, message_id: str, hop: int) -> bool:
        """Whether this crossing is the message's latest from here. It may have come back, and even left again."""
        departure = self.departures.get(message_id)
        return bool(departure and departure.peer == peer and self._arrivals.next_hop(message_id) == hop)

    def _message(self, departure: Departure) -> Message:
        message = self._border.message(departure.id)
        assert message  # a departure is dropped with its message
        return message

    def _letter(self, departure: Departure, message: Message, text: str) -> Letter:
        # A reply that only passes through goes in this node's name, which is the one that its receiver wrote to.
        origin = message.sender.address.node if departure.handed else ""
        return Letter(
            id=message.id,
            hop=self._arrivals.next_hop(message.id),
            purpose=message.purpose,
            sender=WireParty.of(message.sender),
            recipient=WireParty.of(message.recipient),
            text=text,
            sent_at=message.sent_at,
            expires_at=message.expires_at,
            about=message.about or None,
            audience=message.audience,
            chain=Chain(**message.chain._asdict()) if message.chain else None,
            asks=message.asks,
            urgent=message.is_urgent,
            quiet=message.is_quiet,
            clearance=message.clearance,
            by_person=message.is_by_person,
            handed=departure.handed,
            origin=self._peers.origin(origin) if origin else None,
            onward=message.recipient.address.node != departure.peer,
        )

    def message_changed(self, message: Message, before: Message | None) -> None:
        if not (node := message.recipient.address.node):
            return
        if not before:
            self.departures.add(message, peer := self._peers.way_to(node), handed=False)
            self._peers.contact(peer).wake()
        elif not message.is_open:
            is_awaited = message.turn in AT_WORK or message.is_pending
            self.departures.advance(message.id, Stage.STORED if is_awaited else Stage.OVER)

    def switches_changed(self) -> None:
        for peer in self._peers:
            self._peers.contact(peer.name).wake()
