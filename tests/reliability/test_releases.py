"""Every release's database opens, reads as it did then, and goes on working. releases/make.py makes the fixtures."""

import json
import shutil
import sqlite3
from contextlib import closing

import pytest

from tests.reliability.releases.make import FOLDER, HOLDER, LEAD, PARKED, RELEASED, REVIEWER, SETTINGS, SILENT
from tests.rig import standin_claude
from tests.rig.node import message_id, only, refused
from xmsg.core.messages import State
from xmsg.store import Database

# The sessions that these were offered to have ended since, and so they go back in the queue.
CHANGED_BY_A_START = {"held": {"state", "reason"}, "offered": {"state", "reason"}}


def layout(file):
    with closing(sqlite3.connect(file)) as database:
        assert database.execute("PRAGMA integrity_check").fetchall() == [("ok",)]
        return sorted(database.execute("SELECT name, sql FROM sqlite_schema"))


@pytest.mark.parametrize("version", RELEASED)
def test_it_migrates_to_the_layout_of_a_new_database(tmp_path, version):
    """So a change to a released migration fails here: make it in a new one."""
    old, new = shutil.copyfile(FOLDER / f"{version}.db", tmp_path / "old.db"), tmp_path / "new.db"
    for file in (old, new):
        Database(file).close()
    assert layout(old) == layout(new)


@pytest.fixture(params=RELEASED)
def then(request, cold_node):
    """The messages of a release, by id, as it showed them. `cold_node` is running on a copy of its database."""
    cold_node.state.mkdir()
    shutil.copyfile(FOLDER / f"{request.param}.db", cold_node.state / "xmsg.db")
    cold_node.configure(**SETTINGS)
    cold_node.start()
    return {one["message_id"]: one for one in json.loads((FOLDER / f"{request.param}.json").read_text())["messages"]}


def test_it_reads_as_it_did(then, cold_node):
    """But for a plain answer, which is in its session's record alone."""
    assert {one["state"] for one in then.values()} == set(State)
    log = cold_node.call("log", limit=1000, text=True)
    assert [one["message_id"] for one in log["messages"]] == list(then)
    for one in log["messages"]:
        before = then[one["message_id"]]
        kept = before.keys() - {"updated_at", "answer"} - CHANGED_BY_A_START.get(before["text"], set())
        if before["state"] == "queued" and not before["reason"]:  # it now says what a message waits for
            kept.remove("reason")
        assert {key: one[key] for key in kept} == {key: before[key] for key in kept}
    assert list(log["chains"].values()) == [2]
    recipients = cold_node.recipients()
    assert [recipients[f"{REVIEWER}@here"][key] for key in ("title", "status")] == ["Review café", "parked"]
    assert only(cold_node.call("peer_list")["peers"]).items() >= {"name": "desk", "own": True}.items()


def test_it_goes_on_working(then, cold_node):
    node, ids = cold_node, {one["text"]: key for key, one in then.items()}
    assert node.send(PARKED, "queued first", from_="script", idempotency_key="key") == ids["queued first"]
    with refused("conflict"):
        node.send(PARKED, "another text", from_="script", idempotency_key="key")
    assert only(node.call("inbox")["messages"])["text"] == "queued for the person"
    assert node.show(node.send(f"{LEAD}/scout", "by its name"))["to"] == f"{LEAD}/a1@here"
    assert node.show(node.send(f"{REVIEWER}~2", "by its number"))["to"] == f"{REVIEWER}~2@here"
    reply = node.call("reply", message_id=ids["from another node"], text="back", from_="script")
    assert node.show(message_id(reply))["to"] == "box@desk"
    assert node.show(ids["in the outbox"])["state"] == "queued"

    waiting = {PARKED: ["queued first", "queued second: Grüße\r\n😀"], HOLDER: ["held"], SILENT: ["offered"]}
    for conversation, texts in waiting.items():
        session = standin_claude.start(node, session_id=conversation)
        session.settle()
        assert all(f"[xmsg] {text}\n[" in mail for text, mail in zip(texts, session.mail()[:-1], strict=True))
