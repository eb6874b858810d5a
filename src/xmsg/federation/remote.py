"""The bus's questions about other nodes (`ports.Remote`). Each is put to the peer at once, and has a time limit."""

import asyncio
from collections.abc import Sequence
from contextlib import suppress

from xmsg.bus.border import Border
from xmsg.bus.ports import Listing, Remote
from xmsg.core import targets
from xmsg.core.access import Access, is_held
from xmsg.core.addresses import ALL, STOP, USER, Kind, Party, Recipient, Status, parse
from xmsg.core.errors import Code, Refusal, StorageError, quoted
from xmsg.core.messages import Message
from xmsg.core.targets import Target
from xmsg.federation import frames
from xmsg.federation.frames import LONGEST, UNKNOWN_HARNESS, Route
from xmsg.federation.links import Away
from xmsg.federation.network import Network
from xmsg.federation.peers import Peer, Peers
from xmsg.store.crossings import Stage

SHORT_TIMEOUT = 2.0  # seconds for a listing, and for a peer that did not answer last time
_TIMEOUT = 10.0  # for any other answer; a withdrawal waits for the receiver's harness
_TRY_LATER = "Send to the recipient's address, or try again when the node is back."


class PeerQueries(Remote):
    def __init__(self, border: Border, peers: Peers, network: Network) -> None:
        self._border, self._peers, self._network = border, peers, network
        self._departures, self._arrivals = border.departures, border.arrivals

    def knows(self, node: str) -> bool:
        return self._peers.get(node) is not None

    def why_away(self, node: str) -> str | None:
        name = self._peers.way_to(node)
        return self._peers.contact(name).why_away if self._peers.get(name) else f"{name} is no longer a peer"

    def knows_notes(self, node: str) -> bool:
        return self._peers.contact(node).knows_notes

    def has_left(self, message: Message) -> bool:
        departure = self._departures.get(message.id)
        return bool(departure and departure.attempts)

    async def listing(self, node: str, parked: bool) -> Listing:
        recipients: dict[str, list[Recipient]] = {}
        silent: set[str] = set()

        async def ask(peer: Peer) -> None:
            try:
                request = frames.ListRequest(parked=parked)
                answer = await self._network.ask(peer, Route.LIST, request, frames.Recipients, SHORT_TIMEOUT)
            except Away:
                silent.add(peer.name)
            except Refusal:
                if node:
                    raise
            else:
                recipients[peer.name] = found = [entry.recipient(peer.name) for entry in answer.recipients]
                with suppress(StorageError):
                    self._peers.nodes.remember(peer.name, (one.party for one in found), only=True)

        await asyncio.gather(*(ask(peer) for peer in self._peers if node in ("", peer.name)))
        return Listing([one for name in sorted(recipients) for one in recipients[name]], sorted(silent))

    async def resolve(self, target: Target, repository: str) -> Recipient:
        peer = self._peers.named(target.node)
        if target.word in (ALL, STOP):
            detail = f"`{target.word}` acts only on the node that it is sent from."
            raise Refusal(Code.DENIED, detail, f"Name each recipient on {peer.name}; `list` shows them.")
        try:
            found = await self._find(peer, target.word, repository if peer.own else "")
        except Away as away:
            return Recipient(self._recall(peer, target.word, repository, away), Status.UNREACHABLE, _waits(peer, away))
        self._peers.nodes.remember(peer.name, [found.party])
        return found

    async def locate(self, party: Party) -> Recipient:
        peer = self._peers.named(self._peers.way_to(party.address.node))
        if peer.name != party.address.node:
            return Recipient(party, Status.UNREACHABLE, f"its node is no peer, so the reply goes through {peer.name}")
        try:
            found = await self._find(peer, str(party.address._replace(node="")), "")
        except Away as away:
            return Recipient(party, Status.UNREACHABLE, _waits(peer, away))
        except Refusal:  # it may take replies and nothing else; if not, its report says so
            return Recipient(party, Status.IDLE)
        return found._replace(party=party)

    async def hear_of_holds(self, sent: Sequence[tuple[Message, Recipient]]) -> None:
        if not (doubtful := [message for message, to in sent if self._may_be_held(message, to)]):
            return
        with suppress(TimeoutError):  # then a notice tells of the hold
            async with asyncio.timeout(SHORT_TIMEOUT):
                for message in doubtful:
                    await self._first_report(message)

    def _may_be_held(self, message: Message, to: Recipient) -> bool:
        """Only its own node can tell for certain, since that has the pairs which its person has allowed."""
        if not (to.address.node and to.party.is_agent) or message.obstacle or to.status is Status.UNREACHABLE:
            return False
        contact = self._peers.contact(to.address.node)
        return contact.we_must_knock or is_held(message.clearance, to.access or Access.FULL)

    async def _first_report(self, message: Message) -> None:
        def has_come() -> bool:
            departure = self._departures.get(message.id)
            return not departure or departure.stage in (Stage.STORED, Stage.OVER)

        async with (has_reported := self._peers.contact(message.recipient.address.node).has_reported):
            await has_reported.wait_for(has_come)

    async def answer(self, message: Message) -> str | None:
        with suppress(Away, Refusal):
            peer = self._peers.named(self._peers.way_to(message.recipient.address.node))
            crossing = frames.Crossing(id=message.id, hop=self._arrivals.next_hop(message.id))
            return (await self._network.ask(peer, Route.ANSWER, crossing, frames.Answer, _TIMEOUT)).text
        return None

    async def withdraw(self, message: Message) -> bool:
        departure = self._departures.get(message.id)
        if not (departure and departure.attempts):
            return True
        peer, hop = self._peers.named(departure.peer), self._arrivals.next_hop(message.id)
        withdrawal = frames.Withdrawal(id=message.id, hop=hop, expires_at=message.expires_at)
        try:
            return (await self._network.ask(peer, Route.WITHDRAW, withdrawal, frames.Withdrawn, _TIMEOUT)).withdrawn
        except Away as away:
            detail = f"{message.id} has left this node, and {peer.name} is away: {away}."
            raise Refusal(Code.UNAVAILABLE, detail, "Cancel it again when that node is back.") from None

    async def _find(self, peer: Peer, word: str, repository: str) -> Recipient:
        request = frames.ResolveRequest(word=word[:LONGEST], repository=repository[:LONGEST])
        contact = self._peers.contact(peer.name)
        seconds = SHORT_TIMEOUT if contact.missed_a_question else _TIMEOUT / 2
        try:
            found = await self._network.ask(peer, Route.RESOLVE, request, frames.WireRecipient, seconds)
        except Away:
            contact.missed_a_question = True
            raise
        except Refusal as refusal:
            if refusal.code is Code.UNAVAILABLE:
                raise Away(refusal.detail) from None
            raise Refusal(refusal.code, f"On {peer.name}: {refusal.detail}", refusal.remedy) from None
        if "takes_urgent" not in found.model_fields_set:  # every release that reports outcomes sends this too
            detail = f"The xmsg on {peer.name} is too old to say how a request ends."
            raise Refusal(Code.CONFLICT, detail, f"Upgrade xmsg on {peer.name}, and send again.")
        contact.we_must_knock = found.must_knock
        contact.knows_notes = "takes_notes" in found.model_fields_set
        return found.recipient(peer.name)

    def _recall(self, peer: Peer, word: str, project: str, away: Away) -> Party:
        """Whom `word` named when the peer last said. Failing that, the peer reads the word when the letter comes."""
        known = [
            USER._replace(address=USER.address._replace(node=peer.name)),
            *self._peers.nodes.recipients(peer.name),
        ]
        if exact := next((one for one in known if str(one.address).lower() == f"{word.lower()}@{peer.name}"), None):
            return exact
        recipients = [Recipient(party, Status.UNREACHABLE) for party in known]
        sessions = [one for one in recipients if one.party.kind is Kind.SESSION]
        here = self._border.settings.node
        if alike := [one for one in sessions if one.party.harness == word.casefold()]:
            if not project and (found := targets.in_scope(word, alike, targets.WHOLE_MACHINE, here)):
                return found.party
            detail = f"{peer.name} is away ({away}), so it cannot say which {word} session is in this project."
            raise Refusal(Code.UNAVAILABLE, detail, _TRY_LATER)
        if found := targets.by_title_or_id(word, sessions, here):
            return found.party
        with suppress(ValueError):
            if not (address := parse(word)).node:
                return Party(address._replace(node=peer.name), Kind.SESSION, UNKNOWN_HARNESS)
        detail = f"{peer.name} is away ({away}), and nobody it last listed is called {quoted(word)}."
        raise Refusal(Code.UNAVAILABLE, detail, _TRY_LATER)


def _waits(peer: Peer, away: Away) -> str:
    return f"{peer.name} is away ({away}); the message goes when it is back"
