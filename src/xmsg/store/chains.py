"""Chains of passes, and what began each agent's turn. The rule is in core/passes.py."""

from typing import NamedTuple

from xmsg.core.addresses import Address, parse
from xmsg.core.passes import Pass
from xmsg.store.database import Database


class Cause(NamedTuple):
    """What began an agent's present turn."""

    chain: Pass
    message_id: str = ""  # the last message that began a turn of it
    prompted: str = ""  # the last prompt that the person typed in it
    is_typed: bool = False  # that prompt came after the message


class Chains:
    def __init__(self, database: Database) -> None:
        self._db = database

    def cause(self, address: Address) -> Cause | None:
        sql = "SELECT chain, epoch, pass, message_id, prompted, typed FROM turns WHERE address = ?"
        row = self._db.row(sql, str(address))
        return Cause(Pass(*row[:3]), row[3], row[4], bool(row[5])) if row else None

    def set_cause(self, address: Address, cause: Cause) -> None:
        sql = "INSERT OR REPLACE INTO turns VALUES (?, ?, ?, ?, ?, ?, ?, ?)"
        self._db.write(sql, str(address), address.name, cause.prompted, cause.message_id, *cause.chain, cause.is_typed)

    def standing(self, chain: str) -> Pass | None:
        """The chain's epoch, and its highest pass in that epoch."""
        row = self._db.row("SELECT id, epoch, passes FROM chains WHERE id = ?", chain)
        return Pass(*row) if row else None

    def between(self, chain: str, one: Address, other: Address) -> Pass | None:
        sql = "SELECT chain, epoch, pass FROM chain_pairs WHERE chain = ? AND one = ? AND other = ?"
        return Pass(*row) if (row := self._db.row(sql, chain, *_pair(one, other))) else None

    def record(self, passed: Pass, one: Address, other: Address, now: float) -> None:
        """Passes from other nodes may come out of order, so the later epoch and then the higher number wins."""
        self._db.write(
            """INSERT INTO chains VALUES (?1, ?2, ?3, ?4) ON CONFLICT DO UPDATE SET
               passes = iif((?2, ?3) > (epoch, passes), ?3, passes), epoch = max(epoch, ?2), used_at = ?4""",
            *(*passed, now),
        )
        self._db.write(
            """INSERT INTO chain_pairs VALUES (?1, ?4, ?5, ?2, ?3)
               ON CONFLICT DO UPDATE SET epoch = ?2, pass = ?3 WHERE (?2, ?3) > (epoch, pass)""",
            *(*passed, *_pair(one, other)),
        )
        self._db.write("INSERT OR IGNORE INTO chain_members VALUES (?1, ?2), (?1, ?3)", passed.chain, one[0], other[0])

    def reset(self, member: str | None) -> list[Pass]:
        """Start a new epoch in every chain that this conversation took part in, or in all of them."""
        among = "" if member is None else "AND id IN (SELECT chain FROM chain_members WHERE name = ?)"
        sql = f"UPDATE chains SET epoch = epoch + 1, passes = 0 WHERE passes > 0 {among} RETURNING id, epoch"
        return [Pass(*row) for row in self._db.write(sql, *filter(None, [member])).fetchall()]

    def refuse(self, chain: str, address: Address) -> None:
        sql = "INSERT OR IGNORE INTO refusals SELECT id, epoch, ? FROM chains WHERE id = ?"
        self._db.write(sql, str(address), chain)

    def refused(self) -> list[tuple[str, Address]]:
        """Each chain that is at its limit now, with each agent that it has refused."""
        sql = "SELECT chain, address FROM refusals JOIN chains ON (id, chains.epoch) = (chain, refusals.epoch)"
        return [(chain, parse(address)) for chain, address in self._db.rows(sql)]

    def has_member(self, chain: str, name: str) -> bool:
        return bool(self._db.row("SELECT 1 FROM chain_members WHERE chain = ? AND name = ?", chain, name))

    def allowance(self, chain: str, epoch: int) -> int:
        return int(self._db.value("SELECT passes FROM allowances WHERE chain = ? AND epoch = ?", chain, epoch) or 0)

    def allow(self, chain: str, passes: int) -> None:
        self._db.write("DELETE FROM refusals WHERE chain = ?", chain)
        self._db.write(
            """INSERT INTO allowances SELECT id, epoch, ?2 FROM chains WHERE id = ?1
               ON CONFLICT DO UPDATE SET passes = passes + ?2""",
            *(chain, passes),
        )

    def budget(self, owner: str) -> int:
        """`owner` is a chain, or the address of a session whose next prompt will open one."""
        return int(self._db.value("SELECT passes FROM budgets WHERE owner = ?", owner) or 0)

    def set_budget(self, owner: str, passes: int, now: float) -> None:
        self._db.write("INSERT OR REPLACE INTO budgets VALUES (?, ?, ?)", owner, passes, now)

    def move_budget(self, owner: str, chain: str) -> None:
        if self.budget(owner):
            self._db.write("UPDATE budgets SET owner = ? WHERE owner = ?", chain, owner)

    def shift_times(self, seconds: float) -> None:
        self._db.write("UPDATE budgets SET given_at = given_at + ?", seconds)
        self._db.write("UPDATE chains SET used_at = used_at + ?", seconds)

    def forget_before(self, moment: float) -> None:
        if self._db.row("SELECT 1 FROM chains WHERE used_at < ?", moment):
            self._db.write("DELETE FROM chains WHERE used_at < ?", moment)
        unused = "FROM budgets WHERE given_at < ? AND owner NOT IN (SELECT id FROM chains)"
        if self._db.row(f"SELECT 1 {unused}", moment):
            self._db.write(f"DELETE {unused}", moment)


def _pair(one: Address, other: Address) -> list[str]:
    return sorted((str(one), str(other)))
