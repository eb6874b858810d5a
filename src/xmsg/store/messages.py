"""Messages and their words."""

import json
from collections.abc import Iterator
from operator import attrgetter

from xmsg.core.addresses import Address, Kind, Party, parse
from xmsg.core.messages import Message, Offer, Process, Purpose, State, Turn, Via
from xmsg.core.outcomes import Outcome
from xmsg.core.passes import Pass
from xmsg.store.database import PAGE_SIZE, Database, Row

_FIXED = (
    "id, purpose, sender, sender_kind, sender_harness, sender_title, fingerprint, sent_at, about, audience,"
    " chain, epoch, pass, asks, urgent"
)
_RECIPIENT = ("recipient", "recipient_kind", "recipient_harness", "recipient_title")
_PROGRESS = (  # each is also the name of a field
    *("as_user", "state", "reason", "confirmed", "attempts", "turn", "parked_elsewhere"),
    *("outcome", "joins", "stalled", "updated_at", "expires_at"),
)
_OFFER = [f"offer_{one}" for one in ("via", "holder", "adapter", "pid", "start", "mark", "call", "urgent", "lead")]
_COLUMNS = ", ".join((_FIXED, *_RECIPIENT, *_PROGRESS))
_SELECT = f"SELECT seq, {_COLUMNS}, {', '.join(_OFFER)} FROM messages"
_INSERT = f"INSERT INTO messages (queue, idempotency_key, {_COLUMNS}) VALUES ({', '.join('?' * 33)})"
_MOST_RECENT = 1024

# Spelt exactly as in the partial indexes, or SQLite will not use them.
OPEN = "(state IN ('queued', 'held') OR state = 'offered')"
_FOLLOWED = "(turn = 'running' OR (offer_via IS NOT NULL AND state IN ('held', 'offered')))"
_PENDING = "outcome IS NULL AND (purpose = 'request' OR asks)"


class Messages:
    def __init__(self, database: Database) -> None:
        self._db = database
        self._recent: dict[str, Message] = database.new_cache()  # each is read often on its way, and never mutated
        self._newest_text: dict[str, str] = database.new_cache()  # by its message's id; its offer reads it at once

    def add(self, message: Message, text: str, *, erasable: bool, key: str = "") -> None:
        """It has no offer yet."""
        row = *_fixed(message), *_party(message.recipient), *_progress(message)
        message.seq = self._db.write(_INSERT, message.recipient.address.queue, key or None, *row).lastrowid or 0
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
        progress = zip(_PROGRESS, _progress(before), _progress(after), strict=True)
        changed = {column: value for column, was, value in progress if value != was}
        if after.recipient != before.recipient:
            changed.update(zip(_RECIPIENT, _party(after.recipient), strict=True), queue=after.recipient.address.queue)
        if after.offer != before.offer:
            changed.update(zip(_OFFER, _offer_row(after.offer), strict=True))
        if changed:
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
        return _message(row) if (row := self._db.row(f"{_SELECT} WHERE id = ?", message_id)) else None

    def text(self, message: Message) -> str | None:
        sql = "SELECT text FROM texts WHERE seq = ?"
        return self._newest_text.get(message.id) or self._db.value(sql, message.seq)

    def open_in(self, queue: str) -> Iterator[Message]:
        """Oldest first, and lazily: see `Database.rows`."""
        return self._find(f"queue = ? AND {OPEN} ORDER BY seq", queue)

    def urgent_in(self, queue: str) -> Iterator[Message]:
        return self._find("queue = ? AND urgent AND state = 'queued' ORDER BY seq", queue)

    def pending_from(self, sender: Address, limit: int) -> list[Message]:
        """The last requests of this sender's that have no outcome yet, oldest first."""
        return list(self._find(f"sender = ? AND {_PENDING} ORDER BY seq DESC LIMIT ?", str(sender), limit))[::-1]

    def pending_in(self, queue: str, *, only_stalled: bool = False) -> list[Message]:
        """The requests that wait for this conversation, or whose turn runs in it."""
        ours = f"queue = ?1 AND {_PENDING}" + " AND stalled != ''" * only_stalled
        places = " UNION ".join(f"SELECT seq FROM messages WHERE {ours} AND {one}" for one in (OPEN, _FOLLOWED))
        return list(self._find(f"seq IN ({places}) ORDER BY seq", queue))

    def is_first_stalled(self, request: Message) -> bool:
        """False if the same thing holds up another request between the same two."""
        sql = f"SELECT 1 FROM messages WHERE sender = ? AND {_PENDING} AND recipient = ? AND stalled = ? AND seq != ?"
        ends = str(request.sender.address), str(request.recipient.address)
        return not self._db.row(sql, *ends, request.stalled, request.seq)

    def open_from(self, sender: Address, queue: str) -> Iterator[Message]:
        return self._find(f"queue = ? AND {OPEN} AND +sender = ? ORDER BY seq", queue, str(sender))

    def count_open(self, queue: str) -> int:
        return int(self._db.value(f"SELECT count(*) FROM messages WHERE queue = ? AND {OPEN}", queue))

    def waiting_by_recipient(self, queue: str) -> dict[Address, int]:
        sql = f"SELECT recipient, count(*) FROM messages WHERE queue = ? AND {OPEN} AND offer_via IS NULL GROUP BY 1"
        return {parse(recipient): count for recipient, count in self._db.rows(sql, queue)}

    def followed(self, queue: str) -> list[Message]:
        """Those handed over but not yet seen, and those whose turn still runs."""
        return list(self._find(f"queue = ? AND {_FOLLOWED} ORDER BY seq", queue))

    def active_queues(self) -> set[str]:
        sql = f"SELECT queue FROM messages WHERE {OPEN} UNION SELECT queue FROM messages WHERE {_FOLLOWED}"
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


def _party(party: Party) -> Row:
    return str(party.address), party.kind, party.harness, party.title


def _fixed(m: Message) -> Row:
    chain = m.chain or (None, None, None)
    what = m.fingerprint, m.sent_at, m.about or None, m.audience
    return m.id, m.purpose, *_party(m.sender), *what, *chain, m.asks, m.is_urgent


_progress = attrgetter(*_PROGRESS)


def _offer_row(o: Offer | None) -> Row:
    if not o:
        return (None,) * len(_OFFER)
    process, mark = o.process or (None, None), json.dumps(dict(o.mark)) if o.mark else "{}"
    return o.via, str(o.holder), o.adapter, *process, mark, o.call, o.is_urgent, o.lead


def _offer(row: Row) -> Offer | None:
    via, holder, adapter, pid, start, mark, call, is_urgent, lead = row
    if not via:
        return None
    process = Process(pid, start) if pid else None
    return Offer(Via(via), parse(holder), adapter, process, json.loads(mark), call, bool(is_urgent), lead or "")


def _message(row: Row) -> Message:
    seq, message_id, purpose, sender, sender_kind, *sender_names, fingerprint, sent_at, about, audience = row[:11]
    chain, epoch, number, asks, is_urgent, recipient, recipient_kind, *recipient_names = row[11:20]
    as_user, state, reason, confirmed, attempts, turn, parked_elsewhere = row[20:27]
    outcome, joins, stalled, updated_at, expires_at = row[27:32]
    return Message(
        seq=seq,
        id=message_id,
        purpose=Purpose(purpose),
        sender=Party(parse(sender), Kind(sender_kind), *sender_names),
        recipient=Party(parse(recipient), Kind(recipient_kind), *recipient_names),
        fingerprint=fingerprint,
        sent_at=sent_at,
        updated_at=updated_at,
        expires_at=expires_at,
        about=about or "",
        audience=audience,
        chain=Pass(chain, epoch, number) if chain else None,
        as_user=bool(as_user),
        state=State(state),
        reason=reason,
        confirmed=bool(confirmed),
        attempts=attempts,
        turn=Turn(turn),
        parked_elsewhere=bool(parked_elsewhere),
        asks=bool(asks),
        is_urgent=bool(is_urgent),
        outcome=outcome and Outcome(outcome),
        joins=joins,
        stalled=stalled,
        offer=_offer(row[32:]),
    )
