"""The two lines with which a link over a command begins, and what each node concludes from them.

Trust runs one way. The *near* node has run a command as the far node's person, so the far node takes its word. The near
node takes nothing from the far one but its key and, if the person gave none, a name. Whatever the command leads to is
the peer, so a container that has been rebuilt is paired again unasked.
"""

import json
import logging
import secrets
from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING

from xmsg.bus.border import Border
from xmsg.core.errors import Code, Refusal, StorageError
from xmsg.federation.frames import Greeting, Welcome
from xmsg.federation.links.far_end import read_far_answer
from xmsg.federation.links.pipe import Pipe
from xmsg.federation.peers import Peer, Peers
from xmsg.settings.cards import Card, read_card
from xmsg.settings.federation import Permission
from xmsg.store.peers import Added

if TYPE_CHECKING:
    from xmsg.federation.keys import NodeKey

log = logging.getLogger(__name__)

_DOMAIN = b"xmsg welcome v1\n"  # the same key signs frames and TLS handshakes
_NEAR_MAY = (Permission.LIST, Permission.REPLY, Permission.SEND)


@dataclass(slots=True)
class Introductions:
    border: Border
    peers: Peers
    reload: Callable[[], None]

    # The near node

    async def greet(self, pipe: Pipe, *, own: bool, paired_with: str = "") -> Card:
        """The far node's card. Raises Cut, or Refusal."""
        from xmsg.federation import keys

        card = self._own_card(self._key())
        greeting = Greeting(card=str(card), own=own, paired_with=paired_with, challenge=secrets.token_hex(16))
        await pipe.write_line(greeting.body())
        welcome = read_far_answer(await pipe.read_line(), Welcome)
        theirs = _piped_card(welcome.card)
        if not keys.has_signed(theirs, bytes.fromhex(welcome.proof), _DOMAIN + greeting.body()):
            raise Refusal(Code.DENIED, "The far end shows a key that is not its own.", "Check where the command leads.")
        return theirs

    async def meet_again(self, pipe: Pipe, peer: Peer) -> None:
        """If the far node is a new one, this changes the peers, and so restarts the links. Raises Cut, or Refusal."""
        card = await self.greet(pipe, own=peer.own, paired_with=peer.card.key)
        if card.key == peer.card.key:
            return
        if twin := self.peers.with_key(card.key):
            raise Refusal(Code.CONFLICT, f"The command leads to the peer {twin.name}.", "Keep one of the two.")
        log.info("%s has the key %s from now on", peer.name, card.key)
        await self._meet(peer.name, card)

    # The far node

    async def welcome(self, pipe: Pipe) -> Peer | None:
        """The peer that is calling, or None once it has been told why it is none. Raises Cut."""
        try:
            line, key = await pipe.read_line(), self._key()
            peer = await self._admit(Greeting.read(line), self._own_card(key))
        except (Refusal, StorageError) as error:
            refusal = error.refusal if isinstance(error, StorageError) else error
            await pipe.write_line(json.dumps(refusal.frame()).encode())
            return None
        proof = key.signing.sign(_DOMAIN + line).hex()
        await pipe.write_line(Welcome(card=str(self._own_card(key)), proof=proof).body())
        return peer

    async def _admit(self, greeting: Greeting, own_card: Card) -> Peer:
        card, is_pairing = _piped_card(greeting.card), greeting.paired_with != own_card.key
        if card.key == own_card.key:
            remedy = "Give the far end a home folder of its own, or its own XMSG_STATE_DIR and XMSG_SOCKET."
            raise Refusal(Code.CONFLICT, "The command leads back to the same node.", remedy)
        if known := self.peers.with_key(card.key):
            is_set_here = known.is_declared or known.command
            if not is_set_here and (is_pairing or (known.card.is_piped and known.own != greeting.own)):
                await self._add(card._replace(name=known.name), greeting.own)
            return self.peers.named(known.name)
        if not is_pairing:
            raise Refusal(Code.DENIED, f"{card.name} was removed as a peer.", "Run `xmsg peer add --via` again.")
        if card.name == own_card.name:
            remedy = "Set `node` to another name in config.toml there."
            raise Refusal(Code.CONFLICT, f"Both nodes are called {card.name}.", remedy)
        if not (namesake := self.peers.get(card.name)):
            await self._add(card, greeting.own)
        elif not namesake.card.certificate:  # each has a command for the other in its settings
            await self._meet(card.name, card)
        else:
            remedy = f"Run `xmsg peer remove {card.name}` there first."
            raise Refusal(Code.CONFLICT, f"There is a peer called {card.name}, with another key.", remedy)
        return self.peers.named(card.name)

    async def _add(self, card: Card, own: bool) -> None:
        self.peers.nodes.add(card.name, Added(str(card), own, _NEAR_MAY))
        await self.border.stored()
        self.reload()

    # Both

    async def _meet(self, name: str, card: Card) -> None:
        self.peers.nodes.note_reached(name, self.peers.nodes.reached(name)._replace(certificate=card.certificate))
        await self.border.stored()
        self.reload()

    def _key(self) -> "NodeKey":
        from xmsg.federation import keys

        return keys.load(self.border.settings.federation.key_file)

    def _own_card(self, key: "NodeKey") -> Card:
        return Card(self.border.settings.node, (), key.certificate, is_piped=True)


def _piped_card(line: str) -> Card:
    try:
        return read_card(line)._replace(addresses=(), is_piped=True)
    except ValueError as error:
        remedy = "Run the same release of xmsg on both nodes."
        raise Refusal(Code.BAD_REQUEST, f"Cannot read the other node's card: {error}.", remedy) from None
