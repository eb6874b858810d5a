"""`xmsg peer add`, `list` and `remove`. Added peers go in the database, so config.toml may be read-only."""

import asyncio
from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass

from xmsg.bus.border import Border
from xmsg.core.addresses import NAME
from xmsg.core.errors import Code, Json, Refusal, quoted
from xmsg.federation.addresses import port_in_use
from xmsg.federation.frames import Frame, Route
from xmsg.federation.introductions import Introductions
from xmsg.federation.links import Away, far_end
from xmsg.federation.links.piped import Piped
from xmsg.federation.network import Network
from xmsg.federation.peers import Command, Peer, Peers
from xmsg.federation.remote import SHORT_TIMEOUT
from xmsg.settings.cards import Card, fingerprint, read_card
from xmsg.settings.federation import Permission
from xmsg.store.peers import Added, Reached

_FIRST_CONTACT = 10.0  # seconds; the links start, and a card may have addresses that lead nowhere
_EDIT_SETTINGS = "Change `federation.peers` in config.toml, or in the Nix configuration that writes it."


@dataclass(slots=True)
class Pairing:
    border: Border
    peers: Peers
    network: Network
    piped: Piped
    introductions: Introductions
    reload: Callable[[], None]

    async def add(self, line: str, name: str, own: bool, allow: Collection[Permission]) -> Json:
        """Adding a peer again changes its address and what it may do."""
        card = self._read(line, _checked_name(name))
        self._check_free(card)
        self.peers.nodes.add(card.name, Added(str(card), own, sorted(allow)))
        return await self._added(card.name)

    async def add_via(
        self, line: str, variables: Mapping[str, str], name: str, own: bool, allow: Collection[Permission]
    ) -> Json:
        """Pairs both nodes, or stores nothing here. A peer in the settings is paired again, and keeps its settings."""
        name = _checked_name(name)
        with_command = {peer.name: peer for peer in self.peers if peer.command and peer.command.line == line}
        own = next((peer.own for peer in with_command.values() if peer.is_declared), own)
        async with far_end.reached(Command(line, variables)) as far:
            card = await self.introductions.greet(far.pipe, own=own)
        known = self.peers.with_key(card.key)
        card = card._replace(name=name or (known.name if known else card.name))
        earlier = with_command.get(card.name)
        self._check_free(card, replacing=earlier)
        if not (earlier and earlier.is_declared):
            self.peers.nodes.add(card.name, Added("", own, sorted(allow), via=line))
        self.peers.nodes.note_reached(card.name, Reached(card.certificate, variables))
        self.piped.retry(card.name)
        return {**await self._added(card.name), "banner": far.banner or None}

    async def take_call(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        await self.piped.take_call(reader, writer)

    async def remove(self, name: str) -> Json:
        """Mail for it stays until it expires or is cancelled, and goes if the peer is added again."""
        peer = self.peers.named(name.strip().lower())
        if peer.is_declared:
            raise Refusal(Code.CONFLICT, f"{peer.name} is named in the settings.", _EDIT_SETTINGS)
        self.peers.nodes.remove(peer.name)
        self.border.forget_node(peer.name)
        await self.border.stored()
        self.reload()
        return {"peer": self._view(peer)}

    async def listing(self) -> Json:
        peers = sorted(self.peers, key=lambda peer: peer.name)
        return {"peers": await asyncio.gather(*(self._probed(peer, SHORT_TIMEOUT) for peer in peers)), **self._links()}

    async def _added(self, name: str) -> Json:
        await self.border.stored()
        self.reload()
        return {"peer": await self._probed(self.peers.named(name), _FIRST_CONTACT), **self._links()}

    def _links(self) -> Json:
        settings = self.border.settings
        port = port_in_use(settings.federation, self.peers)
        return {"node": settings.node, "port": port, "faults": list(self.network.faults.values())}

    def _read(self, line: str, name: str) -> Card:
        from xmsg.federation import keys

        try:
            card = read_card(line)
        except ValueError as error:
            remedy = "Run `xmsg peer card` on the other machine, and copy the whole line."
            raise Refusal(Code.BAD_REQUEST, f"Cannot read the card: {error}.", remedy) from None
        card = card._replace(name=name or card.name)
        keys.of_card(card)
        if card.key == fingerprint(keys.load(self.border.settings.federation.key_file).certificate):
            raise Refusal(Code.BAD_REQUEST, "This is this machine's own card.", "Add it on the other machine.")
        return card

    def _check_free(self, card: Card, replacing: Peer | None = None) -> None:
        """Raises Refusal if its name or its key is another node's."""
        if card.name == self.border.settings.node:
            raise Refusal(
                Code.CONFLICT, f"This node is called {card.name} too.", "Call the other one by `--name NAME`."
            )
        for known in filter(None, (self.peers.get(card.name), self.peers.with_key(card.key))):
            if replacing and known.name == replacing.name:
                continue
            if known.is_declared:
                raise Refusal(Code.CONFLICT, f"{known.name} is named in the settings.", _EDIT_SETTINGS)
            if (known.name, known.card.key) != (card.name, card.key):
                which = "this" if known.card.key == card.key else "another"
                detail = f"There is a peer called {known.name}, with {which} key."
                raise Refusal(Code.CONFLICT, detail, f"Run `xmsg peer remove {known.name}` first, or use `--name`.")

    async def _probed(self, peer: Peer, seconds: float) -> Json:
        try:
            await self.network.ask(peer, Route.PING, Frame(), Frame, seconds)
        except (Away, Refusal) as error:
            return {**self._view(peer), "reachable": False, "reason": str(error)}
        return {**self._view(peer), "reachable": True, "reason": None}

    def _view(self, peer: Peer) -> Json:
        return {
            "name": peer.name,
            "address": peer.card.address,
            "via": peer.command.line if peer.command else None,
            "key": peer.card.key if peer.card.certificate else "",
            "own": peer.own,
            "allow": [permission for permission in Permission if permission in peer.allow],
            "source": "settings" if peer.is_declared else "added",
            "queued": self.border.count_open(peer.name),
        }


def _checked_name(name: str) -> str:
    if name and not NAME.fullmatch(name):
        raise Refusal(Code.BAD_REQUEST, f"{quoted(name)} cannot be a node's name.", "Use letters, digits and dashes.")
    return name.lower()
