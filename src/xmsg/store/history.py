"""Finding messages for the person. These queries give ids, and only the send path's own indexes serve them."""

from typing import NamedTuple

from xmsg.core.addresses import Address
from xmsg.store.database import Database

# Up the replies to the first message, across to all between the same two in its chain, and down to what followed.
_THREAD = """seq IN (
    WITH RECURSIVE
        above(id, about) AS (
            SELECT id, about FROM messages WHERE id = ?
            UNION SELECT m.id, m.about FROM messages m JOIN above ON m.id = above.about),
        first(id, chain, one, other) AS (
            SELECT id, chain, min(sender, recipient), max(sender, recipient) FROM messages
            WHERE id IN (SELECT id FROM above) ORDER BY seq LIMIT 1),
        thread(seq, id) AS (
            SELECT m.seq, m.id FROM first CROSS JOIN messages m WHERE m.id = first.id
                OR (m.chain, min(sender, recipient), max(sender, recipient)) = (first.chain, one, other)
            UNION SELECT m.seq, m.id FROM messages m JOIN thread ON m.about = thread.id)
    SELECT seq FROM thread)"""


class Filter(NamedTuple):
    parties: tuple[Address, ...] = ()  # each is at one end. A conversation stands for its forks and subagents too
    since: float = 0
    thread: str = ""  # any message of the exchange
    before: int = 0  # a `seq`


class History:
    def __init__(self, database: Database) -> None:
        self._db = database

    def latest(self, wanted: Filter, limit: int) -> list[str]:
        """The newest first."""
        tests: list[tuple[object, ...]] = [("sent_at >= ?", wanted.since)]
        for party in wanted.parties:
            whole, parts = str(party), f"{party._replace(node='')}[~/]*{party.node and '@'}{party.node}"
            tests.append(("(? IN (sender, recipient) OR sender GLOB ? OR recipient GLOB ?)", whole, parts, parts))
        if wanted.thread:
            tests.append((_THREAD, wanted.thread))
        if wanted.before:
            tests.append(("seq < ?", wanted.before))
        sql = f"SELECT id FROM messages WHERE {' AND '.join(str(test[0]) for test in tests)} ORDER BY seq DESC LIMIT ?"
        return [found for (found,) in self._db.rows(sql, *(value for test in tests for value in test[1:]), limit)]

    def unread(self, reader: Address, limit: int) -> list[str]:
        """The newest first."""
        sql = "SELECT id FROM unread_outcomes CROSS JOIN messages USING (id) WHERE reader = ? ORDER BY seq DESC LIMIT ?"
        return [found for (found,) in self._db.rows(sql, str(reader), limit)]

    def unread_at(self, queue: str, reader: Address) -> list[str]:
        """Those that went to this conversation."""
        sql = "SELECT id FROM unread_outcomes CROSS JOIN messages USING (id) WHERE reader = ? AND queue = ?"
        return [found for (found,) in self._db.rows(sql, str(reader), queue)]

    def set_unread(self, message_id: str, reader: Address) -> None:
        self._db.write("INSERT OR IGNORE INTO unread_outcomes VALUES (?, ?)", message_id, str(reader))

    def set_read(self, message_id: str, reader: Address) -> bool:
        """False if it was not unread."""
        where = "unread_outcomes WHERE id = ? AND reader = ?"
        if not self._db.row(f"SELECT 1 FROM {where}", message_id, str(reader)):
            return False
        self._db.write(f"DELETE FROM {where}", message_id, str(reader))
        return True
