"""The SQLite connection, with group commit.

Everything written in one turn of the event loop is in one transaction, a `Batch`, which a later turn commits.
So code that writes without awaiting in between is atomic, and many senders share one fsync. To know that its writes
are on disk, code takes `Database.batch` before it next awaits, and awaits `stored()`.
"""

import asyncio
import logging
import os
import sqlite3
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any, TypeVar

from xmsg.core.errors import StorageError
from xmsg.store import schema

log = logging.getLogger(__name__)

T = TypeVar("T")
Row = Sequence[Any]
PAGE_SIZE = 4096
_SCRUB_AFTER = 3.0  # seconds; gathers many commits into one checkpoint
_BUSY_TIMEOUT = 0.25  # only an outside reader can keep us waiting, and the whole daemon waits meanwhile
# An idle turn takes microseconds, and an fsync far more. So a batch stays open for a few turns: until the offer of a
# message can share its commit, and soon after another commit, for the calls that came in meanwhile.
_TURNS_FOR_OFFER, _TURNS_IF_BUSY = 2, 6
_BUSY_WITHIN = 0.005  # seconds
_PRAGMAS = f"""
    PRAGMA page_size = {PAGE_SIZE}; PRAGMA journal_mode = WAL; PRAGMA synchronous = FULL; PRAGMA fullfsync = ON;
    PRAGMA secure_delete = ON; PRAGMA foreign_keys = ON; PRAGMA temp_store = MEMORY;
"""


class Batch:
    def __init__(self) -> None:
        self.has_offer = False
        self._over = asyncio.Event()
        self._failure: StorageError | None = None
        self._callbacks: list[Callable[[], None]] = []

    async def stored(self) -> None:
        """Raises StorageError if the batch was rolled back."""
        await self._over.wait()
        if self._failure:
            raise self._failure

    def then(self, callback: Callable[[], None]) -> None:
        """Call back once the batch is on disk, and never if it fails."""
        if not self._over.is_set():
            self._callbacks.append(callback)
        elif not self._failure:
            callback()

    def end(self, failure: StorageError | None = None) -> None:
        self._failure = failure
        self._over.set()
        for callback in self._callbacks:
            self.then(callback)


class Database:
    def __init__(self, file: Path, migrations: Path = schema.MIGRATIONS) -> None:
        """Opens or makes the file. Raises StorageError, and leaves the file as it is, if it cannot be used."""
        if not schema.is_supported():
            detail = f"This Python has SQLite {sqlite3.sqlite_version}, and xmsg needs 3.35 or later, with JSON."
            raise StorageError(detail, "Install xmsg with a newer Python, such as one from `uv python install`.")
        self.file = file
        self.rollbacks = 0
        self._caches: list[dict[str, Any]] = []
        self._committed_at = -_BUSY_WITHIN
        self.on_vanish: Callable[[], None] = lambda: None
        self._settled = self.batch = Batch()
        self._settled.end()
        self._scrubbing: asyncio.TimerHandle | None = None
        try:
            os.close(os.open(file, os.O_RDWR | os.O_CREAT, 0o600))
            self._connection = sqlite3.connect(file, isolation_level=None, timeout=_BUSY_TIMEOUT)
        except (OSError, sqlite3.Error) as error:
            raise self._failure(error) from error
        try:
            scripts = schema.steps(migrations)
            version = schema.check(self._connection, max(scripts))
            self._connection.executescript(_PRAGMAS)
            schema.migrate(self._connection, version, scripts)
        except (sqlite3.Error, schema.WrongFormat) as error:
            self._connection.close()
            raise self._failure(error) from error
        self.must_empty_wal = not self._scrub()  # it may hold erased words, as a killed daemon's does
        self._identities = {one: os.stat(one) for one in (f"{file}", f"{file}-wal") if os.path.exists(one)}

    def new_cache(self) -> dict[str, Any]:
        """A place for what has been written, so that it need not be read back. A rollback empties it."""
        self._caches.append({})
        return self._caches[-1]

    def rows(self, sql: str, *values: object) -> Iterator[Row]:
        """Reads lazily, so finish or drop the iterator before writing to the same table."""
        try:
            yield from self._connection.execute(sql, values)  # which also closes the cursor with this generator
        except sqlite3.Error as error:
            raise self._failure(error) from error

    def row(self, sql: str, *values: object) -> Row | None:
        try:
            found: Row | None = self._connection.execute(sql, values).fetchone()
        except sqlite3.Error as error:
            raise self._failure(error) from error
        return found

    def value(self, sql: str, *values: object) -> Any:
        return found[0] if (found := self.row(sql, *values)) else None

    async def once_stored(self, read: Callable[[], T]) -> T:
        """What `read` finds, but nothing that a crash could still undo, or that a full disk has undone."""
        while True:
            found = read()
            with suppress(StorageError):
                await self.batch.stored()
                return found

    def write(self, sql: str, *values: object) -> sqlite3.Cursor:
        """A write that fails takes its whole batch with it, since SQLite may have rolled that back already."""
        try:
            if self.batch is self._settled:
                self.check_files()
                self._connection.execute("BEGIN IMMEDIATE")
                self.batch = Batch()
                loop = asyncio.get_running_loop()
                loop.call_soon(self._commit_when_due, self.batch, loop.time() - self._committed_at < _BUSY_WITHIN)
            return self._connection.execute(sql, values)
        except sqlite3.Error as error:
            raise self._roll_back(error) from error

    def close(self) -> None:
        self._commit()
        if self._scrubbing:
            self._scrubbing.cancel()
        self._scrub()
        self._connection.close()

    def check_files(self) -> None:
        """SQLite would go on writing to a file that has been deleted, and nothing there is stored."""
        for file, identity in self._identities.items():
            with suppress(FileNotFoundError, NotADirectoryError):
                if os.path.samestat(identity, os.stat(file)):
                    continue
            log.error("%s was removed or replaced", file)
            self._scrub()  # which saves all that only a deleted WAL holds
            self.on_vanish()
            raise StorageError(f"{file} was removed or replaced.", "Try again: the daemon starts afresh.")

    def _commit_when_due(self, batch: Batch, is_busy: bool, turns: int = 0) -> None:
        if batch is not self.batch:
            return
        if (is_busy and turns < _TURNS_IF_BUSY) or (not batch.has_offer and turns < _TURNS_FOR_OFFER):
            asyncio.get_running_loop().call_soon(self._commit_when_due, batch, is_busy, turns + 1)
        else:
            self._commit()
            self._committed_at = asyncio.get_running_loop().time()
            self._scrub_soon()

    def _commit(self) -> None:
        if (batch := self.batch) is self._settled:
            return
        try:
            self._connection.execute("COMMIT")
        except sqlite3.Error as error:
            self._roll_back(error)
        else:
            self.batch = self._settled
            batch.end()

    def _roll_back(self, error: sqlite3.Error) -> StorageError:
        failure = self._failure(error)
        log.error("%s", failure)
        self.rollbacks += 1
        for cache in self._caches:
            cache.clear()
        with suppress(sqlite3.Error):
            self._connection.rollback()
        if (batch := self.batch) is not self._settled:
            self.batch = self._settled
            batch.end(failure)
        self.must_empty_wal = True  # on a full disk, that may make room
        self._scrub_soon()
        return failure

    def _scrub_soon(self) -> None:
        """Empty the WAL, so that it keeps no erased words, and is not for long the only place of any mail."""
        if not self._scrubbing:
            self._scrubbing = asyncio.get_running_loop().call_later(_SCRUB_AFTER, self._scrub_until_done)

    def _scrub_until_done(self) -> None:
        self._scrubbing = None
        self._commit()
        is_in_use = asyncio.get_running_loop().time() - self._committed_at < _SCRUB_AFTER / 2
        if is_in_use and not self.must_empty_wal:
            self._scrub("RESTART")  # which keeps its size, since a file that grows is slower to sync
        elif self._scrub():
            self.must_empty_wal = False
            return
        self._scrub_soon()

    def _scrub(self, mode: str = "TRUNCATE") -> bool:
        with suppress(sqlite3.Error):
            ((busy, _, _),) = self._connection.execute(f"PRAGMA wal_checkpoint({mode})")
            return not busy
        return False

    def _failure(self, error: Exception) -> StorageError:
        aside = "stop xmsg and move the file aside; xmsg then starts a new one"
        if isinstance(error, schema.WrongFormat):
            return StorageError(f"{self.file} {error}.", f"Upgrade xmsg, or {aside}.")
        code = getattr(error, "sqlite_errorcode", 0) & 0xFF
        if code in (sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_NOTADB):
            remedy = f"It is kept as it is. Restore it from a backup, or {aside}."
            return StorageError(f"{self.file} is damaged: {error}.", remedy)
        remedy = (
            "Free some disk space, or make the file and its folder writable, then try again. Accepted mail is safe."
        )
        return StorageError(f"{self.file} cannot be written: {error}.", remedy)
