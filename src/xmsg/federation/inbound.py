"""Letters from peers. Each is taken or refused once, and its sender's node hears which by a report."""

from xmsg.bus.border import Border
from xmsg.core.access import Clearance
from xmsg.core.addresses import RESERVED_NAMES, Address, Party, Recipient, parse
from xmsg.core.errors import Code, Refusal, quoted
from xmsg.core.lifecycle import Readdressed
from xmsg.core.messages import Message, Purpose, State
from xmsg.core.passes import Pass
from xmsg.core.targets import is_called
from xmsg.federation.frames import MOST_HOPS, UNKNOWN_HARNESS, Letter, Messages, Withdrawal
from xmsg.federation.peers import Peer, Peers
from xmsg.settings.federation import Permission
from xmsg.store.crossings import Arrival


class Inbound:
    def __init__(self, border: Border, peers: Peers) -> None:
        self._border, self._peers = border, peers
        self._arrivals, self._departures = border.arrivals, border.departures

    async def take(self, peer: Peer, frame: Messages) -> bool:
        """False, with nothing taken, if a frame before this one was lost."""
        if frame.after and not self._arrivals.get(frame.after, peer.name):
            return False
        if not all(self._border.lookup(parse(letter.recipient.address)) for letter in frame.letters):
            await self._border.refresh()
        for letter in frame.letters:
            self._take(peer, letter)
        self._peers.contact(peer.name).wake()
        return True

    async def withdraw(self, peer: Peer, wanted: Withdrawal) -> bool:
        """True if the letter will not be delivered, whether or not it has come yet."""
        reason, arrival = "cancelled by its sender", self._arrivals.get(wanted.id, peer.name)
        if not arrival or arrival.hop < wanted.hop:
            self._arrivals.put(Arrival(wanted.id, peer.name, wanted.hop, wanted.expires_at, State.CANCELLED, reason))
            self._peers.contact(peer.name).wake()
            return True
        if arrival.fate or not (message := self._border.message(wanted.id)):
            return arrival.fate is State.CANCELLED
        return message.state is State.CANCELLED or await self._border.withdraw(message, reason)

    def find(self, peer: Peer, word: str, repository: str = "") -> Recipient:
        """Whom `word` names here. A peer that may not list gets no hints, and must give the whole address."""
        if Permission.LIST in peer.allow:
            return self._border.resolve(word, repository if peer.own else "", with_folders=peer.own)
        try:
            return self._exactly(parse(word.lower()))
        except ValueError:
            raise _not_found(word) from None

    def _take(self, peer: Peer, letter: Letter) -> None:
        earlier = self._arrivals.get(letter.id, peer.name)
        if earlier and earlier.hop >= letter.hop:
            self._arrivals.touch(letter.id, peer.name)  # it was sent again, so the report may have been lost
            return
        arrival = Arrival(letter.id, peer.name, letter.hop, letter.expires_at)
        if letter.expires_at <= self._border.clock.now():
            self._arrivals.put(arrival._replace(fate=State.EXPIRED, reason="it came after `reply_ttl`"))
            return
        known = self._border.message(letter.id)
        try:
            message = self._returning(peer, letter, known) if known else self._new(peer, letter)
        except Refusal as refusal:
            reason = f"{refusal.code}: {refusal.detail.removesuffix('.')}"
            self._arrivals.put(arrival._replace(fate=State.FAILED, reason=reason))
            return
        self._arrivals.put(arrival._replace(unacked=letter.handed))
        if not known:
            self._border.add(message, letter.text)
        elif known.is_open:
            self._departures.remove(known)
            self._border.restore_text(known, letter.text)
            self._border.report(known.id, Readdressed(letter.recipient.on("")))

    def _returning(self, peer: Peer, letter: Letter, known: Message) -> Message:
        """Mail that left this node, and follows its conversation back to it."""
        is_same = known.fingerprint == self._border.fingerprint(letter.text)
        has_left = known.recipient.address.node and letter.hop > self._arrivals.next_hop(known.id)
        if not (letter.handed and peer.own and is_same and has_left):
            raise Refusal(Code.CONFLICT, f"Another message has the id {letter.id}.", "Send it again.")
        return known

    def _new(self, peer: Peer, letter: Letter) -> Message:
        border = self._border
        expires_at = letter.expires_at
        if letter.handed:  # an own peer has accepted it already, so nothing may turn it down now
            sender, recipient = self._handed_sender(peer, letter), letter.recipient.on("")
        else:
            sender, recipient = letter.sender.on(peer.name), self._checked_recipient(peer, letter)
            expires_at = min(expires_at, border.clock.now() + border.settings.reply_ttl)
        chain = letter.chain
        return Message(
            id=letter.id,
            purpose=letter.purpose,
            sender=sender,
            recipient=recipient,
            fingerprint=border.fingerprint(letter.text),
            sent_at=letter.sent_at,
            expires_at=expires_at,
            about=(letter.about or "") if letter.handed or letter.purpose is Purpose.REPLY else "",
            audience=letter.audience,
            clearance=_clearance(peer, letter),
            is_by_person=letter.by_person and peer.own,
            asks=letter.asks and letter.purpose is Purpose.REPLY,
            is_urgent=letter.urgent and Permission.URGENT in peer.allow and border.settings.allow_urgent,
            is_quiet=letter.quiet and recipient.in_session and letter.purpose in (Purpose.FYI, Purpose.NOTICE),
            chain=Pass(chain.chain, chain.epoch, chain.number) if chain else None,
        )

    def _handed_sender(self, peer: Peer, letter: Letter) -> Party:
        peer.require_own()
        if not letter.recipient.on("").in_session:
            raise _denied("Only a conversation's mail can be handed over.")
        if letter.origin and letter.origin.key == self._peers.own_key:
            raise _denied("It claims to come from the receiver's own node, which has no record of it.")
        return letter.sender.on(self._peers.name_of(letter.origin, peer) if letter.origin else peer.name)

    def _checked_recipient(self, peer: Peer, letter: Letter) -> Party:
        wanted = letter.recipient.on("")
        name = parse(letter.sender.address).name.lower()
        if letter.hop >= MOST_HOPS:
            raise _denied("Only mail that is handed over crosses that often.")
        if letter.origin or letter.purpose is Purpose.NOTICE or name in RESERVED_NAMES - {letter.sender.kind}:
            raise _denied("A peer can write only in the name of someone on it.")
        self._border.check_switch()
        self._border.check_text(letter.text)
        peer.require(Permission.REPLY if letter.purpose is Purpose.REPLY else Permission.SEND)
        if letter.urgent:
            peer.require(Permission.URGENT)
            self._border.check_urgent()
        addressee = self._addressee(peer, letter) if letter.purpose is Purpose.REPLY else None
        if letter.onward:
            peer.require_own()
            if not (addressee and addressee.address.node):
                raise _denied("Only replies to mail that was handed over are passed on.")
            recipient = addressee
        elif wanted.harness == UNKNOWN_HARNESS:
            recipient = self._named_while_away(peer, str(wanted.address)).party
        else:
            recipient = self._exactly(wanted.address).party
        # A stop here only holds what its sender's node has accepted.
        self._border.check_room(recipient, letter.text, is_quiet=letter.quiet)
        return recipient

    def _named_while_away(self, peer: Peer, word: str) -> Recipient:
        """A letter does not say which project its sender is in, so a harness or a branch could be another project's."""
        found = self.find(peer, word)
        is_shared = found.party.in_session and word.casefold() in (found.party.harness, found.branch.casefold())
        if is_shared and not is_called(word, found.address.name, found.party.title):
            detail = f"{quoted(word)} was sent while that node was away, and names no session in particular."
            raise Refusal(Code.NOT_FOUND, detail, "Send it again.")
        return found

    def _addressee(self, peer: Peer, reply: Letter) -> Party | None:
        """The party to the original that a reply is for. The other must be on the peer, or have moved there."""
        if not (original := self._border.message(reply.about or "")):
            peer.require(Permission.SEND)  # its record may have been dropped, but nothing shows that it is a reply
            return None
        author, wanted = parse(reply.sender.address), parse(reply.recipient.address)
        for near, far in ((original.sender, original.recipient), (original.recipient, original.sender)):
            has_moved = far.in_session and far.address.node and far.address.name == author.name
            if near.address.name == wanted.name and (far.address.node == peer.name or has_moved):
                return near
        raise _denied(f"{original.id} was not between these two parties.")

    def _exactly(self, address: Address) -> Recipient:
        if address.node or not (found := self._border.lookup(address)):
            raise _not_found(str(address))
        return found


def _clearance(peer: Peer, letter: Letter) -> Clearance:
    """A peer that may send freely is believed, since it could as well write in a script's name."""
    if peer.must_knock:
        return Clearance.STRANGER
    return letter.clearance or (Clearance.GUARDED if letter.sender.harness else Clearance.EXEMPT)


def _denied(detail: str) -> Refusal:
    return Refusal(Code.DENIED, detail, "Send a new message.")


def _not_found(word: str) -> Refusal:
    return Refusal(Code.NOT_FOUND, f"No recipient there has the address {quoted(word)}.", "Give the whole address.")
