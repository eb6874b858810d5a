import asyncio
import random
import re
import shutil
import sqlite3
from contextlib import closing

import pytest

from xmsg.core.addresses import USER, Address
from xmsg.core.errors import StorageError
from xmsg.core.messages import Message, Purpose
from xmsg.store import Store, schema
from xmsg.store.database import Database

NEXT_VERSION = max(schema.steps()) + 1


@pytest.fixture
def file(tmp_path):
    return tmp_path / "xmsg.db"


@pytest.fixture
def run(file):
    """Run a coroutine function on an open Store."""

    async def with_store(test):
        store = Store(file)
        with closing(store.database):
            await store.batch.stored()
            return await test(store)

    return lambda test: asyncio.run(with_store(test))


def message(number):
    times = {"sent_at": 0, "expires_at": 0}
    return Message(id=f"m-{number}", purpose=Purpose.FYI, sender=USER, recipient=USER, fingerprint="", **times)


def outside(file, sql):
    with closing(sqlite3.connect(file)) as connection:
        return connection.execute(sql).fetchall()


def test_one_turn_s_writes_are_one_batch(run, file):
    async def test(store):
        store.set_fact("a", "1")
        batch = store.batch
        store.set_fact("b", "2")
        assert store.batch is batch
        assert outside(file, "SELECT 1 FROM facts WHERE name IN ('a', 'b')") == []
        await batch.stored()
        assert len(outside(file, "SELECT 1 FROM facts WHERE name IN ('a', 'b')")) == 2
        assert store.database.value("PRAGMA synchronous") == 2  # FULL

    run(test)


class Time:
    """Stands in for the running loop's clock, so that it moves only when the test says so."""

    def __init__(self, monkeypatch):
        self.now = asyncio.get_running_loop().time()
        monkeypatch.setattr(asyncio.get_running_loop(), "time", lambda: self.now)

    async def passes(self, seconds):
        self.now += seconds
        for _ in range(2):  # one turn of the loop finds the timers that are due, and they run after this task
            await asyncio.sleep(0)


@pytest.mark.parametrize("has_offer", [False, True])
def test_a_batch_stays_open_for_an_offer_unless_it_has_one(run, monkeypatch, has_offer):
    async def test(store):
        await Time(monkeypatch).passes(1)  # or it would also wait for other calls, as just after a commit
        store.set_fact("a", "1")
        batch = store.batch
        batch.has_offer = has_offer
        await asyncio.sleep(0)
        return store.batch is batch

    assert run(test) is not has_offer


def test_the_newest_text_is_gone_once_it_is_erased_or_rolled_back(run):
    async def test(store):
        store.messages.add(erased := message(1), "one", erasable=True)
        assert store.messages.text(erased) == "one"
        store.messages.erase(erased)
        assert store.messages.text(erased) is None
        store.messages.add(undone := message(2), "two", erasable=True)
        with pytest.raises(StorageError):
            store.database.write("INSERT INTO facts VALUES ('b', NULL)")
        assert store.messages.text(undone) is None

    run(test)


def test_a_failed_write_fails_its_whole_batch_and_no_other(run):
    async def test(store):
        told = []
        store.set_fact("a", "1")
        batch = store.batch
        batch.then(lambda: told.append("a"))
        with pytest.raises(StorageError):
            store.database.write("INSERT INTO facts VALUES ('b', NULL)")
        store.set_fact("c", "3")
        store.batch.then(lambda: told.append("c"))
        await store.batch.stored()
        with pytest.raises(StorageError):
            await batch.stored()
        assert (told, store.fact("a"), store.fact("c")) == (["c"], "", "3")

    run(test)


def test_erased_words_leave_no_copy_however_the_table_is_rebalanced(run, file):
    """Without the padding, this mix of sizes and order leaves dozens behind."""

    async def test(store):
        chance, kept = random.Random(1), {}
        for number in range(6000):
            kept[number] = message(number)
            store.messages.add(kept[number], f"<{number:06}>" * chance.choice([1, 5, 30, 100, 700]), erasable=True)
            while len(kept) > 300 and chance.random() < 0.6:
                store.messages.erase(kept.pop(chance.choice(list(kept))))
        return set(kept)

    kept = run(test)
    assert {int(found) for found in re.findall(rb"<(\d{6})>", file.read_bytes())} == kept


def test_a_wal_in_use_is_emptied_only_of_erased_words_and_an_idle_one_always(run, file, monkeypatch):
    wal = file.with_name("xmsg.db-wal")

    async def test(store):
        time = Time(monkeypatch)

        async def size_after_scrub(is_in_use=True):
            """A scrub comes 3 s after a commit, or after the last scrub."""
            await store.batch.stored()
            await time.passes(2.9)
            if is_in_use:
                store.set_fact("a", str(time.now))
                await store.batch.stored()
            await time.passes(0.2)
            return wal.stat().st_size

        store.messages.add(secret := message(1), "a secret", erasable=True)
        assert await size_after_scrub()
        assert b"a secret" in file.read_bytes()  # so the WAL is not its only place
        store.messages.erase(secret)
        assert not await size_after_scrub()
        assert b"a secret" not in file.read_bytes()
        store.set_fact("a", "1")
        assert await size_after_scrub()
        assert not await size_after_scrub(is_in_use=False)

    run(test)


@pytest.mark.parametrize(
    "query",
    [
        lambda messages: list(messages.open_in("q")),
        lambda messages: list(messages.open_from(Address("a"), "q")),
        lambda messages: (messages.count_open("q"), messages.waiting_by_recipient("q")),
        lambda messages: (messages.followed("q"), messages.active_queues()),
        lambda messages: (messages.replies(message(1)), messages.notices(message(1))),
        lambda messages: (messages.get("m-1"), messages.with_key(Address("a"), "k")),
        lambda messages: (messages.overdue(0), messages.outdated(0, 1)),
    ],
)
def test_no_query_on_a_message_s_way_reads_the_history(run, file, query, monkeypatch):
    statements, connect = [], sqlite3.connect

    def traced(*arguments, **options):
        connection = connect(*arguments, **options)
        connection.set_trace_callback(statements.append)
        return connection

    monkeypatch.setattr(sqlite3, "connect", traced)

    async def test(store):
        statements.clear()
        query(store.messages)
        return list(statements)

    steps = [step for sql in run(test) for *_, step in outside(file, f"EXPLAIN QUERY PLAN {sql}")]
    assert steps
    assert [step for step in steps if step.startswith("SCAN") and not re.search("_open|_followed", step)] == []


@pytest.fixture
def later_release(tmp_path, run):
    """Makes the migrations of the next release, for a database that this release has written to."""

    async def write(store):
        store.set_fact("kept", "yes")

    def with_step(sql):
        folder = shutil.copytree(schema.MIGRATIONS, tmp_path / "migrations")
        (folder / f"{NEXT_VERSION:03}-test.sql").write_text(sql)
        return folder

    run(write)
    return with_step


def test_a_later_release_migrates_it_and_this_one_then_leaves_it_alone(file, later_release):
    Database(file, later_release("ALTER TABLE facts ADD COLUMN note TEXT DEFAULT 'new';")).close()
    assert outside(file, "SELECT value, note FROM facts WHERE name = 'kept'") == [("yes", "new")]

    before = file.read_bytes()
    with pytest.raises(StorageError, match=f"xmsg.db has schema version {NEXT_VERSION}, from a newer xmsg"):
        Database(file)
    assert file.read_bytes() == before


def test_a_migration_that_fails_changes_nothing(file, later_release):
    with pytest.raises(StorageError):
        Database(file, later_release("DELETE FROM facts; SELECT * FROM nothing_there;"))
    assert outside(file, "SELECT value FROM facts WHERE name = 'kept'") == [("yes",)]
    assert outside(file, "PRAGMA user_version") == [(NEXT_VERSION - 1,)]


def test_another_program_s_database_is_left_alone(file):
    outside(file, "CREATE TABLE recipes (name)")
    before = file.read_bytes()
    with pytest.raises(StorageError, match="another program's"):
        Database(file)
    assert file.read_bytes() == before


def test_nothing_is_accepted_into_a_file_that_has_been_deleted(run, file):
    async def test(store):
        told = asyncio.Event()
        store.database.on_vanish = told.set
        file.unlink()
        with pytest.raises(StorageError, match="removed or replaced"):
            store.set_fact("a", "1")
        assert told.is_set()

    run(test)


@pytest.mark.parametrize(("fails", "found"), [(False, "new"), (True, "")])
def test_a_read_once_stored_finds_only_what_reached_the_disk(run, file, fails, found):
    async def test(store):
        store.set_fact("a", "new")
        reading = asyncio.create_task(store.database.once_stored(lambda: store.fact("a")))
        await asyncio.sleep(0)
        assert not reading.done()
        if fails:
            with pytest.raises(StorageError):
                store.database.write("INSERT INTO facts VALUES ('a', 'twice')")
        assert await reading == found
        assert outside(file, "SELECT value FROM facts WHERE name = 'a'") == ([(found,)] if found else [])

    run(test)
