"""A disk that is full, and a database that is read-only or damaged."""

import os
import random
import sqlite3
from contextlib import closing, contextmanager, suppress

import pytest

from tests.rig import standin_claude
from tests.rig.mcp_client import Refused
from tests.rig.node import only, refused
from tests.rig.world import read_jsonl, wait

PAGE = 4096


@pytest.fixture
def disk_full(cold_node):
    """The state folder is a small tmpfs, which is full for as long as a `with disk_full():` block lasts."""
    state, run = cold_node.state, cold_node.world.run

    @contextmanager
    def full():
        with closing(sqlite3.connect(state / "xmsg.db")) as reader:
            reader.execute("PRAGMA wal_checkpoint(TRUNCATE)")
            reader.execute("BEGIN")
            reader.execute("SELECT * FROM facts")  # keeps the daemon from making room by emptying its WAL
            with suppress(OSError), (state / "ballast").open("wb", buffering=0) as ballast:
                while True:
                    ballast.write(bytes(PAGE))
            yield
        (state / "ballast").unlink()

    state.mkdir()
    run("mount", "-n", "-t", "tmpfs", "-o", "size=4m,mode=700", "tmpfs", str(state))
    yield full
    run("umount", "-n", "-l", str(state))


@pytest.mark.root
def test_on_a_full_disk_writes_are_refused_and_reads_are_served(disk_full, node):
    session = standin_claude.start(node, "Review")
    with session.busy():
        accepted = [node.send("review", text) for text in ("first", "second")]
        with disk_full():
            for call in (
                lambda: node.cli("send", "review", "no room"),
                lambda: node.call("send", to=["review", "user"], text="no room"),
                lambda: session.call("send", to="user", text="no room"),
                lambda: node.call("cancel", message_id=accepted[0]),
                lambda: node.call("stop"),
            ):
                with refused("unavailable") as caught:
                    call()
                assert "disk space" in caught.value.remedy
            assert only(node.cli("list")["recipients"])["title"] == "Review"
            assert node.show(accepted[0])["text"] == "first"
    session.settle()
    assert [len(session.mail(text)) for text in ("first", "second", "no room")] == [1, 1, 0]


@pytest.mark.root
def test_a_message_that_arrives_while_the_disk_is_full_is_not_sent_again(disk_full, node):
    session = standin_claude.start(node)
    session.inbound("hold")
    first, second = (node.send(session.id, text) for text in ("first", "second"))
    node.wait_state(first, "held")
    with disk_full():
        session.release()
        session.got("first")
        wait(lambda: "cannot be written" in node.log, what="the daemon to try to note the arrival")
        node.restart()
        assert node.show(first)["state"] == "held"
    node.wait_state(second)
    assert len(session.mail()) == 2
    assert node.log.count("cannot be written") < 500, "it spins"


@pytest.mark.root
@pytest.mark.settings(reply_ttl=40)  # a sweep every ten seconds
def test_a_session_that_opened_on_a_full_disk_parks_like_any_other(disk_full, node):
    with disk_full():
        session = standin_claude.start(node)
    with closing(sqlite3.connect(node.state / "xmsg.db")) as database:
        wait(lambda: database.execute("SELECT * FROM instance_claims").fetchall(), what="its claim to be stored")
    session.stop()
    node.wait_status(session.id, "parked")
    node.send(session.id, "welcome back")
    session.resume().got("welcome back")


@pytest.mark.root
def test_a_listener_outlives_a_full_disk(disk_full, node):
    heard = node.world.work / "heard"
    listener = node.world.spawn("sh", "-c", f"exec xmsg listen box > {heard}", log=node.log_path)
    node.wait_status("box")
    node.wait_state(node.send("box", "before"))
    with disk_full(), refused("unavailable"):
        node.send("box", "no room")
    node.send("box", "after")
    wait(lambda: len(read_jsonl(heard)) == 2 or listener.poll(), what="the second message")
    assert [mail["text"] for mail in read_jsonl(heard)] == ["before", "after"]


@pytest.fixture
def used(cold_node):
    """A node whose daemon has stopped, with mail for `user` waiting in its database."""
    node = cold_node.start()
    for number in range(60):
        node.send("user", f"letter {number}", from_="script")
    node.stop()
    return node


def test_a_read_only_database_is_named_and_works_once_writable(used):
    file = used.state / "xmsg.db"
    before = file.read_bytes()
    file.chmod(0o400)
    as_plain_user = ("setpriv", "--bounding-set=-dac_override") if os.geteuid() == 0 else ()
    assert used.world.spawn(*as_plain_user, "xmsg", "serve", log=used.log_path).wait(60) == 1
    assert str(file) in used.log
    assert "writable" in used.log
    assert file.read_bytes() == before

    file.chmod(0o600)
    assert len(used.start().call("inbox")["messages"]) == 60


def root_page(file, name):
    with closing(sqlite3.connect(file)) as database:
        return database.execute("SELECT rootpage FROM sqlite_schema WHERE name = ?", [name]).fetchone()[0]


@pytest.mark.parametrize("part", ["the end", "facts", "messages", "messages_open", "texts", "names", "instance_claims"])
def test_a_damaged_database_is_named_and_kept(used, part):
    """Whether the daemon finds out as it starts or only in a call, it must say so and not start afresh."""
    file = used.state / "xmsg.db"
    sound = file.read_bytes()
    if part == "the end":
        damaged = sound[: len(sound) // 2]
    else:
        start = (root_page(file, part) - 1) * PAGE
        damaged = sound[:start] + random.Random(0).randbytes(PAGE) + sound[start + PAGE :]
    file.write_bytes(damaged)

    daemon = used.process = used.world.spawn("xmsg", "serve", log=used.log_path)
    wait(lambda: daemon.poll() is not None or used.answers(), what="the daemon to start or refuse")
    if daemon.poll() is None:
        with refused("unavailable") as caught:
            used.call("send", to="user", text="more", from_="script")
        said = caught.value.detail + caught.value.remedy
        assert used.stop() == 0
    else:
        said = used.log
    assert f"{file} is damaged" in said
    assert "backup" in said
    assert file.read_bytes() == damaged

    file.write_bytes(sound)
    assert len(used.start().call("inbox")["messages"]) == 60


def test_a_deleted_wal_loses_nothing_that_was_accepted(node):
    node.send("user", "before", from_="script")
    (node.state / "xmsg.db-wal").unlink()
    with pytest.raises((Refused, ConnectionError)):
        node.send("user", "after", from_="script")
    node.restart()
    assert [one["text"] for one in node.call("inbox")["messages"]] == ["before"]
