"""Who can be written to: conversations and mailboxes, with their claims, subagents and starts."""

import json
from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

from xmsg.core.addresses import Address, Kind, Party, parse
from xmsg.core.grants import Grant
from xmsg.core.messages import Process
from xmsg.core.targets import SHORTEST_PREFIX, fold
from xmsg.store.database import Database, Row
from xmsg.store.messages import OPEN

_MOST_ALIASES = 1024  # that are remembered, whether or not anyone has them
_SELECT = "SELECT name, kind, harness, title, cwd, seen_at, highest_fork, cleared, alias FROM names"


class Known(NamedTuple):
    party: Party
    cwd: str
    seen_at: float
    highest_fork: int
    is_cleared: bool  # it is parked because its process went on with another conversation
    alias: str


class Start(NamedTuple):
    """A session that xmsg opened."""

    conversation: str
    starter: Address
    attach: str
    handle: Mapping[str, Any]
    process: Process | None
    is_closed: bool = False
    access: Grant = Grant.DEFAULT
    terminal: tuple[str, str] | None = None  # its tmux server's socket, and its session there
    blocked: str = ""  # the dialog that it met, until it has come up
    is_taken: bool = False  # the person has opened it again, so it is theirs, and counts as closed
    task: str = ""  # its first request
    unfinished: str = ""  # an agent's request whose turn was cut short
    is_helped: bool = False  # the person has typed in it since
    declined: str = ""  # as in `Started`
    path: str = ""  # the starter's PATH, on which tmux is

    @property
    def is_at_dialog(self) -> bool:
        """Its process runs, but it has yet to come up as a session."""
        return bool(self.blocked and self.process and not self.is_closed)


class Limit(NamedTuple):
    """A usage or rate limit that a conversation has run into."""

    since: float
    until: float
    failures: int  # in a row
    reason: str

    def holds_at(self, moment: float) -> bool:
        """Not before it began either: the clock has then been set back, and its end means nothing."""
        return self.since <= moment < self.until


class Claim(NamedTuple):
    address: Address
    adapter: str
    process: Process


class Child(NamedTuple):
    address: Address  # under its id, and under the fork that it last ran in
    name: str
    agent_type: str
    active: bool


class Names:
    def __init__(self, database: Database) -> None:
        self._db = database
        self._found: dict[str, Known] = database.new_cache()  # each send looks up both of its ends
        self._aliases: dict[str, Known | None] = database.new_cache()  # and whether a mailbox's name is taken

    def get(self, name: str) -> Known | None:
        """Ignores case."""
        if name not in self._found and (row := self._db.row(f"{_SELECT} WHERE name = ?", name)):
            self._found[name] = _known(row)
        return self._found.get(name)

    def with_alias(self, alias: str) -> Known | None:
        if alias not in self._aliases:
            if len(self._aliases) >= _MOST_ALIASES:
                self._aliases.clear()
            row = self._db.row(f"{_SELECT} WHERE alias = ?", alias)
            self._aliases[alias] = _known(row) if row else None
        return self._aliases[alias]

    def set_alias(self, conversation: str, alias: str) -> None:
        """It moves from whoever had it. An empty one takes this conversation's away."""
        self._change("UPDATE names SET alias = NULL WHERE alias = ?", alias)
        self._change("UPDATE names SET alias = ? WHERE name = ?", alias or None, conversation)

    def of_kind(self, kind: Kind) -> list[Known]:
        return [_known(row) for row in self._db.rows(f"{_SELECT} WHERE kind = ? ORDER BY seen_at DESC", kind)]

    def started(self) -> list[Known]:
        """The conversations that xmsg opened. Most recent first."""
        sql = f"{_SELECT} WHERE name IN (SELECT conversation FROM starts) ORDER BY +seen_at DESC"
        return [_known(row) for row in self._db.rows(sql)]

    def parked_with_mail(self, harness: str) -> list[str]:
        sql = f"""SELECT name FROM (SELECT DISTINCT queue FROM messages WHERE {OPEN})
                 CROSS JOIN names ON name = queue
                 WHERE harness = ? AND queue NOT IN (SELECT conversation FROM instance_claims)"""
        return [name for (name,) in self._db.rows(sql, harness)]

    def called(self, word: str) -> list[Known]:
        """The conversations with this title, or whose id begins so. Most recent first."""
        has_prefix = " OR (name >= ?1 AND name < ?1 || '~')" * (len(fold(word)) >= SHORTEST_PREFIX)
        sql = f"{_SELECT} WHERE +kind = 'session' AND (folded_title = ?1{has_prefix}) ORDER BY +seen_at DESC"
        return [_known(row) for row in self._db.rows(sql, fold(word))]

    def latest(self) -> Iterator[Row]:
        """The id, title and harness of each conversation. Most recent first, and lazily: see `Database.rows`."""
        return self._db.rows("SELECT name, title, harness FROM names WHERE kind = 'session' ORDER BY seen_at DESC")

    def folders_of(self, harness: str) -> list[str]:
        """Those in which it has had a conversation."""
        sql = "SELECT DISTINCT cwd FROM names WHERE +kind = 'session' AND harness = ?"
        return [cwd for (cwd,) in self._db.rows(sql, harness)]

    def remember(self, party: Party, cwd: str, now: float) -> None:
        columns, values = "kind, harness, title, folded_title, cwd, seen_at", "?2, ?3, ?4, ?5, ?6, ?7"
        self._change(
            f"""INSERT INTO names (name, {columns}, highest_fork) VALUES (?1, {values}, ?8)
                ON CONFLICT DO UPDATE SET ({columns}, highest_fork, cleared) = ({values}, max(highest_fork, ?8), 0)""",
            *(party.address.name, party.kind, party.harness, party.title, fold(party.title)),
            *(cwd, now, party.address.fork),
        )

    def set_cleared(self, conversation: str) -> None:
        self._change("UPDATE names SET cleared = 1 WHERE name = ?", conversation)

    def limit(self, conversation: str) -> Limit | None:
        row = self._db.row("SELECT since, until, failures, reason FROM limits WHERE conversation = ?", conversation)
        return Limit(*row) if row else None

    def limits_at(self, moment: float) -> dict[str, Limit]:
        """By conversation, those that hold then."""
        sql = "SELECT conversation, since, until, failures, reason FROM limits WHERE since <= ?1 AND until > ?1"
        return {conversation: Limit(*limit) for conversation, *limit in self._db.rows(sql, moment)}

    def set_limit(self, conversation: str, limit: Limit | None) -> None:
        if limit:
            self._db.write("INSERT OR REPLACE INTO limits VALUES (?, ?, ?, ?, ?)", conversation, *limit)
        else:
            self._db.write("DELETE FROM limits WHERE conversation = ?", conversation)

    def shift_times(self, seconds: float) -> None:
        self._change("UPDATE names SET seen_at = seen_at + ?", seconds)

    def forget_before(self, moment: float) -> None:
        """Drop every name last seen before then, unless it is live."""
        stale = """SELECT name FROM names WHERE kind IN ('session', 'mailbox') AND seen_at < ?
                   AND name NOT IN (SELECT conversation FROM instance_claims)"""
        if self._db.row(stale, moment):
            for table in ("subagents", "starts", "limits"):
                self._db.write(f"DELETE FROM {table} WHERE conversation IN ({stale})", moment)
            self._db.write(f"DELETE FROM turns WHERE name IN ({stale})", moment)
            self._change(f"DELETE FROM names WHERE name IN ({stale})", moment)

    def claims(self) -> list[Claim]:
        rows = self._db.rows("SELECT conversation, fork, adapter, pid, start FROM instance_claims")
        return [Claim(Address(name, fork), adapter, Process(pid, start)) for name, fork, adapter, pid, start in rows]

    def claim(self, claim: Claim) -> None:
        sql = "INSERT OR REPLACE INTO instance_claims VALUES (?, ?, ?, ?, ?)"
        self._db.write(sql, claim.address.name, claim.address.fork, claim.adapter, *claim.process)

    def release(self, address: Address, now: float) -> None:
        where = "WHERE conversation = ? AND fork = ?"
        self._db.write(f"DELETE FROM instance_claims {where}", address.name, address.fork)
        self._db.write(f"UPDATE subagents SET active = 0 {where}", address.name, address.fork)
        self._change("UPDATE names SET seen_at = ? WHERE name = ?", now, address.name)

    def child(self, conversation: str, id_or_name: str) -> Child | None:
        where = "conversation = ?1 AND (id = ?2 COLLATE NOCASE OR name = ?2 COLLATE NOCASE) ORDER BY id != ?2"
        return next(iter(self._children(where, conversation, id_or_name)), None)

    def children(self, parent: Address) -> list[Child]:
        return self._children("conversation = ? AND fork = ?", parent.name, parent.fork)

    def save_child(self, child: Child) -> None:
        """A name belongs to the last subagent that was given it."""
        name, fork, agent_id, _ = child.address
        if child.name:
            sql = "UPDATE subagents SET name = '' WHERE conversation = ? AND name = ? COLLATE NOCASE"
            self._db.write(sql, name, child.name)
        self._db.write("INSERT OR REPLACE INTO subagents VALUES (?, ?, ?, ?, ?, ?)", name, agent_id, fork, *child[1:])

    def save_start(self, start: Start) -> None:
        self._db.write(
            "INSERT OR REPLACE INTO starts VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?)",
            *(start.conversation, start.attach, *(start.process or (None, None))),
            *(str(start.starter), json.dumps(dict(start.handle)), start.is_closed),
            *(start.access, *(start.terminal or (None, None)), start.blocked, start.is_taken),
            *(start.task, start.unfinished, start.is_helped, start.declined, start.path),
        )

    def start(self, conversation: str) -> Start | None:
        row = self._db.row("SELECT * FROM starts WHERE conversation = ?", conversation)
        return _start(row) if row else None

    def open_starts(self) -> list[Start]:
        return [_start(row) for row in self._db.rows("SELECT * FROM starts WHERE NOT closed")]

    def _change(self, sql: str, *values: object) -> None:
        """For every write to `names`."""
        self._found.clear()
        self._aliases.clear()
        self._db.write(sql, *values)

    def _children(self, where: str, *values: object) -> list[Child]:
        sql = f"SELECT conversation, fork, id, name, agent_type, active FROM subagents WHERE {where}"
        return [Child(Address(*row[:3]), row[3], row[4], bool(row[5])) for row in self._db.rows(sql, *values)]


def _start(row: Row) -> Start:
    conversation, attach, pid, start, starter, handle, closed, access, socket, session, blocked, taken = row[:12]
    task, unfinished, helped, declined, path = row[12:]
    process = Process(pid, start) if pid else None
    return Start(
        conversation,
        parse(starter),
        attach,
        json.loads(handle),
        process,
        is_closed=bool(closed),
        access=Grant(access),
        terminal=(socket, session) if socket else None,
        blocked=blocked,
        is_taken=bool(taken),
        task=task,
        unfinished=unfinished,
        is_helped=bool(helped),
        declined=declined,
        path=path,
    )


def _known(row: Row) -> Known:
    name, kind, harness, title, cwd, seen_at, highest_fork, cleared, alias = row
    return Known(
        Party(Address(name), Kind(kind), harness, title), cwd, seen_at, highest_fork, bool(cleared), alias or ""
    )
