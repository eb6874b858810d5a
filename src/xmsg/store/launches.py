"""The starts that are under way, each with all that it has made so far."""

import json
from typing import NamedTuple

from xmsg.core.errors import Json
from xmsg.store.database import Database


class Unfinished(NamedTuple):
    id: str
    harness: str
    path: str  # the caller's PATH, on which git and the harness are
    worktree: Json | None = None
    started: Json | None = None


class Launches:
    def __init__(self, database: Database) -> None:
        self._db = database

    def save(self, launch: Unfinished) -> None:
        made = json.dumps(launch.worktree), json.dumps(launch.started)
        sql = "INSERT OR REPLACE INTO launches VALUES (?, ?, ?, ?, ?)"
        self._db.write(sql, launch.id, launch.harness, launch.path, *made)

    def forget(self, launch: Unfinished) -> None:
        self._db.write("DELETE FROM launches WHERE id = ?", launch.id)

    def all(self) -> list[Unfinished]:
        rows = self._db.rows("SELECT id, harness, path, worktree, started FROM launches")
        return [Unfinished(row[0], row[1], row[2], json.loads(row[3]), json.loads(row[4])) for row in rows]
