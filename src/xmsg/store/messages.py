"""Messages and their words."""

from collections.abc import Collection, Iterator

from xmsg.core.addresses import Address, parse
from xmsg.core.messages import Message
from xmsg.core.obstacles import ObstacleKind
from xmsg.store import message_rows
from xmsg.store.database import PAGE_SIZE, Database

_SELECT = f"SELECT {', '.join(message_rows.COLUMNS)} FROM messages"
_MOST_RECENT = 1024

# Spelt exactly as in the partial indexes, or SQLite will not use them.
OPEN = "delivery IN ('waiting', 'offered')"
FOLLOWED = "(turn NOT IN ('none', 'ended') OR (offer_via IS NOT NULL AND delivery = 'offered'))"
_PENDING = "outcome IS NULL AND (purpose = 'request' OR asks)"


class Messages:
    def __init__(self, database: Database) -> None:
        self._db = database
        self._recent: dict[str, Message] = database.new_cache()  # each is read often on its way, and never mutated
        self._newest_text: dict[str, str] = database.new_cache()  # by its message's id; its offer reads it at once

    def add(self, message: Message, text: str, *, erasable: bool, key: str = "") -> None:
        row = message_rows.columns(message) | {"seq": None, "idempotency_key": key or None}
        sql = f"INSERT INTO messages ({', '.join(row)}) VALUES ({', '.join('?' * len(row))})"
        message.seq = self._db.write(sql, *row.values()).lastrowid or 0
        self.put_text(message, text, erasable=erasable)
        self._newest_text.clear()
        self._newest_text[message.id] = text
        self._keep(message)

    def put_text(self, message: Message, text: str, *, erasable: bool) -> None:
        # When SQLite rebalances a table it leaves stale copies of rows, which secure_delete misses. It never copies
        # overflow pages, so a page of padding in front keeps the words where a delete is sure to zero them.
        self._db.write(
            "INSERT OR IGNORE INTO texts VALUES (?, zeroblob(?), ?)", message.seq, PAGE_SIZE * erasable, text
        )

    def save(self, after: Message, before: Message) -> None:
        """Sets only the columns that differ, since SQLite rewrites every index on a column that is set."""
        if changed := message_rows.columns(after, unless_as_in=before):
            self._db.write(
                f"UPDATE messages SET {' = ?, '.join(changed)} = ? WHERE seq = ?", *changed.values(), after.seq
            )
        self._keep(after)

    def erase(self, message: Message) -> None:
        self._newest_text.pop(message.id, None)
        self._db.write("DELETE FROM texts WHERE seq = ?", message.seq)
        self._db.must_empty_wal = True

    def drop(self, message: Message) -> None:
        self._recent.pop(message.id, None)
        self.erase(message)
        self._db.write("DELETE FROM messages WHERE seq = ?", message.seq)

    def shift_expiry(self, seconds: float) -> None:
        self._recent.clear()
        self._db.write("UPDATE messages SET expires_at = expires_at + ?", seconds)

    def get(self, message_id: str) -> Message | None:
        if recent := self._recent.get(message_id):
            return recent
        row = self._db.row(f"{_SELECT} WHERE id = ?", message_id) if message_id else None
        return message_rows.read(row) if row else None

    def text(self, message: Message) -> str | None:
        """All that its receiver is to read; None once that is erased."""
        body = self.body(message)
        return f"{message.heading}\n\n{body}" if body and message.heading else body

    def body(self, message: Message) -> str | None:
        """The same without its heading."""
        sql = "SELECT text FROM texts WHERE seq = ?"
        return self._newest_text.get(message.id) or self._db.value(sql, message.seq)

    def open_in(self, queue: str) -> Iterator[Message]:
        """Oldest first, and lazily: see `Database.rows`."""
        return self._find(f"queue = ? AND {OPEN} ORDER BY seq", queue)

    def urgent_in(self, queue: str) -> Iterator[Message]:
        return self._find("queue = ? AND urgent AND delivery = 'waiting' ORDER BY seq", queue)

    def notes_in(self, queue: str) -> Iterator[Message]:
        return self._find("queue = ? AND is_quiet AND delivery = 'waiting' ORDER BY seq", queue)

    def pending_from(self, sender: Address, limit: int) -> list[Message]:
        """The last requests of this sender's that have no outcome yet, oldest first."""
        return list(self._find(f"sender = ? AND {_PENDING} ORDER BY seq DESC LIMIT ?", str(sender), limit))[::-1]

    def pending_in(self, queue: str) -> list[Message]:
        """The requests that wait for this conversation, or on which it works."""
        return list(self._find(f"{_in_progress(f'queue = ?1 AND {_PENDING}')} ORDER BY seq", queue))

    def obstructed(self, kinds: Collection[ObstacleKind]) -> list[Message]:
        """All that have one of these obstacles."""
        has_one = f"obstacle IN ({', '.join(f'?{number + 1}' for number in range(len(kinds)))})"
        return list(self._find(f"{_in_progress(has_one)} ORDER BY queue, seq", *kinds))

    def is_first_told(self, request: Message, *, of_its_sender: bool) -> bool:
        """False if that obstacle has been told of for another request to the same receiver, or between the same two."""
        sql = "SELECT 1 FROM messages WHERE queue = ? AND +recipient = ? AND told = ? AND seq != ?"
        values = [request.recipient.address.queue, str(request.recipient.address), request.told, request.seq]
        if of_its_sender:
            sql += " AND +sender = ?"
            values.append(str(request.sender.address))
        return not any(self._db.row(f"{sql} AND +({_PENDING}) AND {place}", *values) for place in (OPEN, FOLLOWED))

    def sent_in(self, request: Message) -> list[Message]:
        """The requests that its receiver sent while it worked on this one."""
        return list(self._find("sent_in = ? AND sent_in != '' ORDER BY seq", request.id))

    def open_from(self, sender: Address, queue: str) -> Iterator[Message]:
        return self._find(f"queue = ? AND {OPEN} AND +sender = ? ORDER BY seq", queue, str(sender))

    def count_open(self, queue: str, *, with_notes: bool = True) -> int:
        sql = f"SELECT count(*) FROM messages WHERE queue = ? AND {OPEN}"
        return int(self._db.value(sql if with_notes else f"{sql} AND NOT is_quiet", queue))

    def waiting_by_recipient(self, queue: str) -> dict[Address, int]:
        sql = f"SELECT recipient, count(*) FROM messages WHERE queue = ? AND {OPEN} AND offer_via IS NULL GROUP BY 1"
        return {parse(recipient): count for recipient, count in self._db.rows(sql, queue)}

    def followed(self, queue: str) -> list[Message]:
        """Those handed over but not yet seen, and those whose turn is not quite over."""
        return list(self._find(f"queue = ? AND {FOLLOWED} ORDER BY seq", queue))

    def active_queues(self) -> set[str]:
        sql = f"SELECT queue FROM messages WHERE {OPEN} UNION SELECT queue FROM messages WHERE {FOLLOWED}"
        return {queue for (queue,) in self._db.rows(sql)}

    def replies(self, message: Message) -> list[Message]:
        """Leaves out what the sender itself added by replying to its own message."""
        replies = self._find("about = ? AND purpose = 'reply' ORDER BY seq", message.id)
        return [reply for reply in replies if reply.answers(message)]

    def notices(self, message: Message) -> list[Message]:
        return list(self._find("about = ? AND purpose = 'notice' ORDER BY seq", message.id))

    def with_key(self, sender: Address, key: str) -> list[Message]:
        return list(self._find("sender = ? AND idempotency_key = ? ORDER BY seq", str(sender), key))

    def overdue(self, now: float) -> list[Message]:
        """Open messages past their time."""
        return list(self._find(f"{OPEN} AND +expires_at <= ? ORDER BY queue, seq", now))

    def outdated(self, now: float, limit: int) -> list[Message]:
        """Records past their time."""
        return list(self._find(f"expires_at <= ? AND NOT {OPEN} ORDER BY expires_at LIMIT ?", now, limit))

    def _keep(self, message: Message) -> None:
        if len(self._recent) >= _MOST_RECENT:
            self._recent.clear()
        self._recent[message.id] = message

    def _find(self, where: str, *values: object) -> Iterator[Message]:
        for (message_id,) in self._db.rows(f"SELECT id FROM messages WHERE {where}", *values):
            if message := self.get(message_id):
                yield message


def _in_progress(condition: str) -> str:
    """The condition, for messages that are open or followed, so that each of the two indexes serves its part."""
    places = " UNION ".join(f"SELECT seq FROM messages WHERE {condition} AND {place}" for place in (OPEN, FOLLOWED))
    return f"seq IN ({places})"
