"""Mail for other nodes, as letters."""

from collections.abc import Iterable, Sequence

from xmsg.bus.bus import Bus
from xmsg.core.messages import Message, State, Turn
from xmsg.federation.frames import Chain, Letter, Person
from xmsg.federation.roster import Roster
from xmsg.store.crossings import Arrivals, Departure, Departures, Stage

MOST_LETTERS = 100  # in one frame
_MOST_BYTES = 256 * 1024  # of text in a frame with several letters


class Outbox:
    def __init__(self, bus: Bus, roster: Roster) -> None:
        store = bus.context.store
        self.departures, self._arrivals = Departures(store.database), Arrivals(store.database)
        self._store, self._ledger, self._roster = store, bus.ledger, roster
        bus.ledger.changed.connect(self._message_changed)
        bus.ledger.switched.connect(self._switched)
        bus.context.reconfigured.connect(self._switched)

    def letters(self, departures: Iterable[Departure]) -> list[Letter]:
        """As many of the first as fit a frame, and none while traffic is stopped. They count as having left."""
        letters: list[Letter] = []
        room = _MOST_BYTES
        for departure in departures:
            message = self._message(departure)
            text = self._store.messages.text(message) or ""
            room -= len(text.encode())
            if self._ledger.hold_on(message.recipient) or (letters and room < 0) or len(letters) == MOST_LETTERS:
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
                self._show(self._message(departure), State.QUEUED, "")  # a stop may have come too late for it

    def not_sent(self, letters: Sequence[Letter]) -> None:
        for letter in letters:
            self.departures.count_attempt(letter.id, -1)

    def is_current(self, peer: str, message_id: str, hop: int) -> bool:
        """Whether this crossing is the message's latest from here. It may have come back, and even left again."""
        departure = self.departures.get(message_id)
        return bool(departure and departure.peer == peer and self._arrivals.next_hop(message_id) == hop)

    def explain(self, peer: str, reason: str | None) -> None:
        """Show on the mail that is still here why it is. With no `reason`, only holds are brought up to date."""
        for departure in self.departures.at(peer, Stage.UNSENT):
            message = self._message(departure)
            if hold := self._ledger.hold_on(message.recipient):
                self._show(message, State.HELD, hold)
            elif reason is not None or message.state is State.HELD:
                self._show(message, State.QUEUED, reason or "")

    def _show(self, message: Message, state: State, reason: str) -> None:
        if message.state is not state:
            self._ledger.move(message.id, state, reason)
        elif message.reason != reason:
            self._ledger.amend(message.id, reason=reason)

    def _message(self, departure: Departure) -> Message:
        message = self._store.messages.get(departure.id)
        assert message  # a departure is dropped with its message
        return message

    def _letter(self, departure: Departure, message: Message, text: str) -> Letter:
        # A reply that only passes through goes in this node's name, which is the one that its receiver wrote to.
        origin = message.sender.address.node if departure.handed else ""
        return Letter(
            id=message.id,
            hop=self._arrivals.next_hop(message.id),
            purpose=message.purpose,
            sender=Person.of(message.sender),
            recipient=Person.of(message.recipient),
            text=text,
            sent_at=message.sent_at,
            expires_at=message.expires_at,
            about=message.about or None,
            audience=message.audience,
            chain=Chain(**message.chain._asdict()) if message.chain else None,
            handed=departure.handed,
            origin=self._roster.origin(origin) if origin else None,
            onward=message.recipient.address.node != departure.peer,
        )

    def _message_changed(self, message: Message, before: Message | None) -> None:
        if not (node := message.recipient.address.node):
            return
        if not before:
            self.departures.add(message, peer := self._roster.way_to(node), handed=False)
            self._roster.work(peer)
        elif not message.is_open:
            self.departures.advance(message.id, Stage.STORED if message.turn is Turn.RUNNING else Stage.OVER)

    def _switched(self) -> None:
        for peer in self._roster:
            self.explain(peer.name, None)
            self._roster.work(peer.name)
