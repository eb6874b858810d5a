"""Messages that cross between nodes: those that leave this one, and those that came."""

from enum import StrEnum
from typing import NamedTuple

from xmsg.core.messages import Message, State
from xmsg.store.database import Database, Row

_DEPARTURES = "SELECT id, peer, handed, stage, d.attempts FROM departures d JOIN messages USING (seq)"
_ARRIVALS = "SELECT id, peer, hop, expires_at, fate, reason, unacked, unreported FROM arrivals"
_OF_MESSAGE = "seq = (SELECT seq FROM messages WHERE id = ?)"


class Stage(StrEnum):
    UNSENT = "unsent"  # to be sent, or sent again
    POSTED = "posted"  # the link took it
    STORED = "stored"  # the peer has said that it has it
    OVER = "over"  # no more news of it is expected


class Departure(NamedTuple):
    id: str
    peer: str
    handed: bool  # it follows its conversation in a handoff
    stage: Stage
    attempts: int  # while this is 0, it is certain never to have left


class Arrival(NamedTuple):
    id: str
    peer: str
    hop: int
    expires_at: float
    fate: State | None = None  # set if it was not taken
    reason: str = ""
    unacked: bool = False  # it came in a handoff that is still to be acked
    unreported: int = 1  # counts the changes that the peer has not been told of


class Departures:
    def __init__(self, database: Database) -> None:
        self._db = database

    def add(self, message: Message, peer: str, *, handed: bool) -> None:
        sql = "INSERT OR REPLACE INTO departures VALUES (?, ?, ?, ?, 0)"
        self._db.write(sql, message.seq, peer, handed, Stage.UNSENT)

    def remove(self, message: Message) -> None:
        self._db.write("DELETE FROM departures WHERE seq = ?", message.seq)

    def get(self, message_id: str) -> Departure | None:
        return _departure(row) if (row := self._db.row(f"{_DEPARTURES} WHERE id = ?", message_id)) else None

    def at(self, peer: str, *stages: Stage, limit: int = -1) -> list[Departure]:
        """Oldest first."""
        sql = f"{_DEPARTURES} WHERE peer = ? AND stage IN ({', '.join('?' * len(stages))}) ORDER BY seq LIMIT ?"
        return [_departure(row) for row in self._db.rows(sql, peer, *stages, limit)]

    def advance(self, message_id: str, stage: Stage) -> None:
        """Never backwards: a peer's word that it has a message can come before the link's."""
        order, now = list(Stage), self.get(message_id)
        if now and order.index(now.stage) < order.index(stage):
            self._db.write(f"UPDATE departures SET stage = ? WHERE {_OF_MESSAGE}", stage, message_id)

    def count_attempt(self, message_id: str, change: int) -> None:
        self._db.write(f"UPDATE departures SET attempts = attempts + ? WHERE {_OF_MESSAGE}", change, message_id)

    def send_again(self, peer: str) -> None:
        if self.at(peer, Stage.POSTED, limit=1):
            sql = "UPDATE departures SET stage = ? WHERE peer = ? AND stage = ?"
            self._db.write(sql, Stage.UNSENT, peer, Stage.POSTED)


class Arrivals:
    def __init__(self, database: Database) -> None:
        self._db = database

    def put(self, arrival: Arrival) -> None:
        columns = "id, peer, hop, expires_at, fate, reason, unacked, unreported"
        self._db.write(f"INSERT OR REPLACE INTO arrivals ({columns}) VALUES (?, ?, ?, ?, ?, ?, ?, ?)", *arrival)

    def get(self, message_id: str, peer: str) -> Arrival | None:
        row = self._db.row(f"{_ARRIVALS} WHERE id = ? AND peer = ?", message_id, peer)
        return _arrival(row) if row else None

    def next_hop(self, message_id: str) -> int:
        """The number of the crossing by which a message leaves this node."""
        last = self._db.value("SELECT max(hop) FROM arrivals WHERE id = ? AND fate IS NULL", message_id)
        return 1 + int(last or 0)

    def sources(self, message_id: str) -> list[str]:
        """The peers from which a message was taken."""
        sql = "SELECT peer FROM arrivals WHERE id = ? AND fate IS NULL"
        return [peer for (peer,) in self._db.rows(sql, message_id)]

    def touch(self, message_id: str, peer: str) -> None:
        self._db.write("UPDATE arrivals SET unreported = unreported + 1 WHERE id = ? AND peer = ?", message_id, peer)

    def unreported(self, peer: str, limit: int) -> list[Arrival]:
        sql = f"{_ARRIVALS} WHERE peer = ? AND unreported > 0 LIMIT ?"
        return [_arrival(row) for row in self._db.rows(sql, peer, limit)]

    def reported(self, arrival: Arrival) -> None:
        """Unless it has changed again since it was read."""
        sql = "UPDATE arrivals SET unreported = 0, unacked = 0 WHERE (id, peer, hop, unreported) = (?, ?, ?, ?)"
        self._db.write(sql, arrival.id, arrival.peer, arrival.hop, arrival.unreported)

    def forget_before(self, moment: float) -> None:
        """By then a repeat is refused as expired."""
        stale = "FROM arrivals WHERE expires_at < ? AND id NOT IN (SELECT id FROM messages)"
        if self._db.row(f"SELECT 1 {stale}", moment):
            self._db.write(f"DELETE {stale}", moment)


def _departure(row: Row) -> Departure:
    message_id, peer, handed, stage, attempts = row
    return Departure(message_id, peer, bool(handed), Stage(stage), attempts)


def _arrival(row: Row) -> Arrival:
    message_id, peer, hop, expires_at, fate, reason, unacked, unreported = row
    return Arrival(message_id, peer, hop, expires_at, fate and State(fate), reason, bool(unacked), unreported)
