"""Other nodes: which are trusted, who is on them, and which conversations have moved to them."""

import json
from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple

from xmsg.core.addresses import Kind, Party, parse
from xmsg.core.passes import Pass
from xmsg.store.database import Database


class Added(NamedTuple):
    card: str  # empty if it has a command
    own: bool
    allow: Sequence[str]
    via: str = ""


class Reached(NamedTuple):
    """What is known of a peer that has a command."""

    certificate: bytes
    variables: Mapping[str, str]


class Stranger(NamedTuple):
    name: str
    key: str
    peer: str  # the way to it


class Nodes:
    def __init__(self, database: Database) -> None:
        self._db = database

    def added(self) -> dict[str, Added]:
        rows = self._db.rows("SELECT name, card, own, allow, via FROM peers")
        return {name: Added(card, bool(own), allow.split(), via) for name, card, own, allow, via in rows}

    def add(self, name: str, peer: Added) -> None:
        sql = "INSERT OR REPLACE INTO peers (name, card, own, allow, via) VALUES (?, ?, ?, ?, ?)"
        self._db.write(sql, name, peer.card, peer.own, " ".join(peer.allow), peer.via)

    def reached(self, name: str) -> Reached:
        row = self._db.row("SELECT certificate, variables FROM reached WHERE peer = ?", name)
        return Reached(row[0], json.loads(row[1])) if row else Reached(b"", {})

    def note_reached(self, name: str, reached: Reached) -> None:
        sql = "INSERT OR REPLACE INTO reached VALUES (?, ?, ?)"
        self._db.write(sql, name, reached.certificate, json.dumps(reached.variables))

    def remove(self, name: str) -> None:
        self._db.write("DELETE FROM peers WHERE name = ?", name)
        for table in ("peer_recipients", "strangers", "moves", "resets", "reached"):
            self._db.write(f"DELETE FROM {table} WHERE peer = ?", name)

    def recipients(self, peer: str) -> list[Party]:
        rows = self._db.rows("SELECT address, kind, harness, title FROM peer_recipients WHERE peer = ?", peer)
        return [Party(parse(address), Kind(kind), harness, title) for address, kind, harness, title in rows]

    def remember(self, peer: str, parties: Iterable[Party], *, only: bool = False) -> None:
        """With `only`, forget the others. Writes nothing if nothing is new."""
        known, parties = set(self.recipients(peer)), set(parties)
        for party in known - parties if only else ():
            self._db.write("DELETE FROM peer_recipients WHERE peer = ? AND address = ?", peer, str(party.address))
        for party in parties - known:
            sql = "INSERT OR REPLACE INTO peer_recipients VALUES (?, ?, ?, ?, ?)"
            self._db.write(sql, peer, str(party.address), party.kind, party.harness, party.title)

    def stranger(self, *, name: str = "", key: str = "") -> Stranger | None:
        row = self._db.row("SELECT name, key, peer FROM strangers WHERE name = ? OR key = ?", name, key)
        return Stranger(*row) if row else None

    def meet(self, stranger: Stranger) -> None:
        self._db.write("INSERT OR REPLACE INTO strangers VALUES (?, ?, ?)", *stranger)


class Moves:
    def __init__(self, database: Database) -> None:
        self._db = database

    def get(self, conversation: str) -> str:
        return self._db.value("SELECT peer FROM moves WHERE conversation = ?", conversation) or ""

    def put(self, conversation: str, peer: str) -> None:
        if self.get(conversation) != peer:
            self._db.write("INSERT OR REPLACE INTO moves VALUES (?, ?)", conversation, peer)

    def forget(self, conversation: str) -> None:
        if self.get(conversation):
            self._db.write("DELETE FROM moves WHERE conversation = ?", conversation)

    def forget_unknown(self) -> None:
        """Those of conversations that are no longer even parked."""
        unknown = "FROM moves WHERE conversation NOT IN (SELECT name FROM names)"
        if self._db.row(f"SELECT 1 {unknown}"):
            self._db.write(f"DELETE {unknown}")


class Resets:
    def __init__(self, database: Database) -> None:
        self._db = database

    def nodes_in(self, chain: str) -> set[str]:
        pairs = self._db.rows("SELECT one, other FROM chain_pairs WHERE chain = ?", chain)
        return {parse(address).node for pair in pairs for address in pair} - {""}

    def apply(self, reset: Pass) -> bool:
        """False if the chain is at that epoch already."""
        sql = "UPDATE chains SET epoch = ?2, passes = 0 WHERE id = ?1 AND epoch < ?2"
        return bool(self._db.write(sql, reset.chain, reset.epoch).rowcount)

    def owe(self, peer: str, reset: Pass) -> None:
        self._db.write("INSERT OR REPLACE INTO resets VALUES (?, ?, ?)", peer, reset.chain, reset.epoch)

    def owed(self, peer: str, limit: int) -> list[Pass]:
        rows = self._db.rows("SELECT chain, epoch FROM resets WHERE peer = ? LIMIT ?", peer, limit)
        return [Pass(*row) for row in rows]

    def told(self, peer: str, reset: Pass) -> None:
        self._db.write("DELETE FROM resets WHERE peer = ? AND chain = ? AND epoch = ?", peer, reset.chain, reset.epoch)
