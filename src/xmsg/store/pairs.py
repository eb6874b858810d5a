"""The pairs that the person has allowed to talk, either way. A conversation stands for its forks and subagents."""

from xmsg.core.addresses import Address, parse
from xmsg.store.database import Database


class Pairs:
    def __init__(self, database: Database) -> None:
        self._db = database

    def add(self, one: Address, other: Address) -> None:
        self._db.write("INSERT OR IGNORE INTO allowed_pairs VALUES (?, ?)", *_row(one, other))

    def has(self, one: Address, other: Address) -> bool:
        return bool(self._db.row("SELECT 1 FROM allowed_pairs WHERE one = ? AND other = ?", *_row(one, other)))

    def partners(self, one: Address) -> list[Address]:
        sql = "SELECT other FROM allowed_pairs WHERE one = ?1 UNION SELECT one FROM allowed_pairs WHERE other = ?1"
        return [parse(partner) for (partner,) in self._db.rows(sql, str(one.conversation))]

    def remove(self, one: Address, other: Address) -> None:
        self._db.write("DELETE FROM allowed_pairs WHERE one = ? AND other = ?", *_row(one, other))

    def forget_node(self, node: str) -> None:
        """So that another machine, which is later given the same name, inherits nothing."""
        self._db.write("DELETE FROM allowed_pairs WHERE one GLOB ?1 OR other GLOB ?1", f"*@{node}")


def _row(one: Address, other: Address) -> list[str]:
    return sorted(str(address.conversation) for address in (one, other))
