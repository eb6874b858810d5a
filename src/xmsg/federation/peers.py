"""Whom this node trusts: the peers in its settings, and those added with `xmsg peer add`."""

import asyncio
from collections import defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from typing import NamedTuple

from xmsg.bus.border import Border
from xmsg.core.errors import Code, Refusal, quoted
from xmsg.federation.frames import ThirdNode
from xmsg.settings.cards import Card, read_card
from xmsg.settings.federation import Permission, Trust, permitted
from xmsg.store.peers import Stranger


class Command(NamedTuple):
    line: str  # such as `ssh desk`
    variables: Mapping[str, str]  # from the shell in which the peer was added


class Peer(NamedTuple):
    card: Card
    own: bool
    allow: frozenset[Permission]
    is_declared: bool  # in the settings
    command: Command | None = None  # if this node runs one to reach it

    @property
    def name(self) -> str:
        return self.card.name

    @property
    def must_knock(self) -> bool:
        return Permission.KNOCK in self.allow and Permission.SEND not in self.allow

    def require(self, permission: Permission) -> None:
        if permission not in self.allow and not (permission is Permission.SEND and self.must_knock):
            detail = f"That node does not allow this one to {permission}."
            raise Refusal(Code.DENIED, detail, "Only its person can allow it, with `xmsg peer add CARD --allow`.")

    def require_own(self) -> None:
        if not self.own:
            detail = "Only another machine of the same person may take part in a handoff."
            raise Refusal(Code.DENIED, detail, "On each machine, add the other with `xmsg peer add CARD --own`.")


@dataclass(slots=True)
class Contact:
    """How things stand with one peer: whether it is there, and what is due to it."""

    has_work: asyncio.Event = field(default_factory=asyncio.Event)
    was_heard: asyncio.Event = field(default_factory=asyncio.Event)
    has_reported: asyncio.Condition = field(default_factory=asyncio.Condition)
    we_must_knock: bool = False  # it holds our mail to its sessions until its person allows the pair
    knows_notes: bool = False  # its release lets a note start no turn
    missed_a_question: bool = False
    why_away: str | None = None  # empty while it is there; None until this daemon has tried to reach it
    is_silent: bool = False  # it did not answer a ping
    must_greet: bool = True
    must_repeat: bool = True

    def wake(self) -> None:
        self.has_work.set()

    def heard(self) -> None:
        """The peer is there, so a pause can end early."""
        self.missed_a_question = False
        self.why_away = ""
        if self.is_silent:
            self.is_silent = False
            self.greet()
        self.was_heard.set()

    def greet(self) -> None:
        """Have the peer repeat itself, and do the same."""
        self.must_greet = True
        self.repeat()

    def repeat(self) -> None:
        """Say again all that the peer has not confirmed."""
        self.must_repeat = True
        self.was_heard.set()
        self.wake()


class Peers:
    def __init__(self, border: Border) -> None:
        self.nodes = border.nodes
        self.own_key = ""  # known once the links run
        self._border = border
        self._peers: dict[str, Peer] = {}
        self._contacts: defaultdict[str, Contact] = defaultdict(Contact)
        self.reload()

    def __iter__(self) -> Iterator[Peer]:
        return iter(self._peers.values())

    def get(self, name: str) -> Peer | None:
        return self._peers.get(name)

    def contact(self, name: str) -> Contact:
        return self._contacts[name]

    def named(self, name: str) -> Peer:
        if not (peer := self.get(name)):
            remedy = "`xmsg peer list` shows the peers, and the person can add one with `xmsg peer add`."
            raise Refusal(Code.NOT_FOUND, f"{quoted(name)} is no peer of this node.", remedy)
        return peer

    def with_key(self, key: str) -> Peer | None:
        return next((peer for peer in self if peer.card.key == key), None)

    def reload(self) -> None:
        """The settings win over what was added. A team's list may well hold this node's own card."""
        settings, peers = self._border.settings, dict[str, Peer]()
        added = [
            Trust.model_validate({**row._asdict(), "name": name} if row.via else row._asdict())
            for name, row in self.nodes.added().items()
        ]
        for trusts, is_declared in ((settings.federation.peers, True), (added, False)):
            for trust in trusts:
                peer = self._peer(trust, is_declared)
                has_known_key = peer.card.certificate and any(peer.card.key == one.card.key for one in peers.values())
                if not has_known_key and peer.name not in (*peers, settings.node):
                    peers[peer.name] = peer
        self._peers = peers

    def _peer(self, trust: Trust, is_declared: bool) -> Peer:
        allow = permitted(trust.allow, own=trust.own)
        if not trust.via:
            return Peer(read_card(trust.card), trust.own, allow, is_declared)
        reached = self.nodes.reached(trust.name)
        card = Card(trust.name, (), reached.certificate, is_piped=True)
        return Peer(card, trust.own, allow, is_declared, Command(trust.via, reached.variables))

    def way_to(self, node: str) -> str:
        """The name of the peer that takes mail for `node`."""
        stranger = None if self.get(node) else self.nodes.stranger(name=node)
        return stranger.peer if stranger else node

    def origin(self, node: str) -> ThirdNode:
        """How to name `node` to a peer. One that has been removed gets a key that matches nobody's."""
        known = peer.card if (peer := self.get(node)) else self.nodes.stranger(name=node)
        return ThirdNode(name=node, key=known.key if known else node.encode().hex().ljust(32, "0")[:32])

    def name_of(self, origin: ThirdNode, through: Peer) -> str:
        """What this node calls a third node that an own peer names. No two keys share a name."""
        if peer := self.with_key(origin.key):
            return peer.name
        known = self.nodes.stranger(key=origin.key)
        name = known.name if known else origin.name.lower()
        if name == self._border.settings.node or self.get(name) or (not known and self.nodes.stranger(name=name)):
            name = f"{name[:64]}.{origin.key[:12]}"
        if (stranger := Stranger(name, origin.key, through.name)) != known:
            self.nodes.meet(stranger)
        return name
