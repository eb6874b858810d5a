"""Whom this node trusts: the peers in its settings, and those added with `xmsg peer add`."""

from collections.abc import Iterator
from typing import NamedTuple

from xmsg.bus.context import Context, Signal
from xmsg.core.errors import Code, Refusal, quoted
from xmsg.federation.frames import Origin
from xmsg.settings.cards import Card, read_card
from xmsg.settings.federation import Permission, Trust
from xmsg.store.peers import Nodes, Stranger


class Peer(NamedTuple):
    card: Card
    own: bool
    allow: frozenset[Permission]
    is_declared: bool  # in the settings

    @property
    def name(self) -> str:
        return self.card.name

    def require(self, permission: Permission) -> None:
        if permission not in self.allow:
            detail = f"That node does not allow this one to {permission}."
            raise Refusal(Code.DENIED, detail, "Only its person can allow it, with `xmsg peer add CARD --allow`.")

    def require_own(self) -> None:
        if not self.own:
            detail = "Only another machine of the same person may take part in a handoff."
            raise Refusal(Code.DENIED, detail, "On each machine, add the other with `xmsg peer add CARD --own`.")


class Roster:
    def __init__(self, context: Context) -> None:
        self.changed: Signal[[]] = Signal()
        self.work: Signal[[str]] = Signal()  # there is something to tell the peer with this name
        self.nodes = Nodes(context.store.database)
        self.own_key = ""  # known once the links run
        self._context = context
        self._peers: dict[str, Peer] = {}
        self.reload()
        context.reconfigured.connect(self.reload)

    def __iter__(self) -> Iterator[Peer]:
        return iter(self._peers.values())

    def get(self, name: str) -> Peer | None:
        return self._peers.get(name)

    def named(self, name: str) -> Peer:
        if not (peer := self.get(name)):
            remedy = "`xmsg peer list` shows the peers, and the person can add one with `xmsg peer add`."
            raise Refusal(Code.NOT_FOUND, f"{quoted(name)} is no peer of this node.", remedy)
        return peer

    def with_key(self, key: str) -> Peer | None:
        return next((peer for peer in self if peer.card.key == key), None)

    def reload(self) -> None:
        """The settings win over what was added. A team's list may well hold this node's own card."""
        settings, peers = self._context.settings, dict[str, Peer]()
        added = [Trust.model_validate(one._asdict()) for one in self.nodes.added()]
        for trusts, is_declared in ((settings.federation.peers, True), (added, False)):
            for trust in trusts:
                card = read_card(trust.card)
                is_known = any(card.name == one.name or card.key == one.card.key for one in peers.values())
                if not is_known and card.name != settings.node:
                    peers[card.name] = Peer(card, trust.own, trust.allow, is_declared)
        if peers != self._peers:
            self._peers = peers
            self.changed()

    def way_to(self, node: str) -> str:
        """The name of the peer that takes mail for `node`."""
        stranger = None if self.get(node) else self.nodes.stranger(name=node)
        return stranger.peer if stranger else node

    def origin(self, node: str) -> Origin:
        """How to name `node` to a peer. One that has been removed gets a key that matches nobody's."""
        known = peer.card if (peer := self.get(node)) else self.nodes.stranger(name=node)
        return Origin(name=node, key=known.key if known else node.encode().hex().ljust(32, "0")[:32])

    def name_of(self, origin: Origin, through: Peer) -> str:
        """What this node calls a third node that an own peer names. No two keys share a name."""
        if peer := self.with_key(origin.key):
            return peer.name
        known = self.nodes.stranger(key=origin.key)
        name = known.name if known else origin.name.lower()
        if name == self._context.settings.node or self.get(name) or (not known and self.nodes.stranger(name=name)):
            name = f"{name[:64]}.{origin.key[:12]}"
        if (stranger := Stranger(name, origin.key, through.name)) != known:
            self.nodes.meet(stranger)
        return name
