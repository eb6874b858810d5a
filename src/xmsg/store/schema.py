"""The database's format, and the way from each released version to the next.

Version N is what the files `migrations/00N-*.sql` make of version N-1. A released file never changes.
"""

import sqlite3
from contextlib import closing, suppress
from pathlib import Path

from xmsg.core.targets import fold

APPLICATION_ID = 0x786D7367  # "xmsg"
MIGRATIONS = Path(__file__).with_name("migrations")


class WrongFormat(Exception):
    """The file is sound, but not for this release to touch."""


def is_supported() -> bool:
    """Whether this SQLite has RETURNING, and the JSON functions that were optional before 3.38."""
    with suppress(sqlite3.Error), closing(sqlite3.connect(":memory:")) as probe:
        probe.execute("SELECT json(1)")
        return sqlite3.sqlite_version_info >= (3, 35)
    return False


def steps(folder: Path = MIGRATIONS) -> dict[int, str]:
    scripts: dict[int, str] = {}
    for file in sorted(folder.glob("*.sql")):
        version = int(file.name.partition("-")[0])
        scripts[version] = scripts.get(version, "") + file.read_text(encoding="utf-8")
    return scripts


def check(connection: sqlite3.Connection, newest: int) -> int:
    """The database's version. Only reads, so a database that is refused stays as it was."""
    ((version,),) = connection.execute("PRAGMA user_version")
    ((application,),) = connection.execute("PRAGMA application_id")
    ((tables,),) = connection.execute("SELECT count(*) FROM sqlite_schema")
    if version > newest:
        raise WrongFormat(f"has schema version {version}, from a newer xmsg; this one reads up to version {newest}")
    if tables and application != APPLICATION_ID:
        raise WrongFormat("is another program's database")
    return int(version)


def migrate(connection: sqlite3.Connection, version: int, scripts: dict[int, str]) -> None:
    """Each step happens whole or not at all."""
    connection.create_function("fold", 1, fold)
    for step in range(version + 1, max(scripts) + 1):
        stamp = f"PRAGMA user_version = {step}; PRAGMA application_id = {APPLICATION_ID};"
        connection.executescript(f"BEGIN IMMEDIATE; {scripts[step]}\n{stamp} COMMIT;")
