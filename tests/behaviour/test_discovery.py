"""Which Claude Code sessions are listed, under which address, and what happens to their mail when they go."""

import json
import sqlite3
import uuid
from contextlib import closing

import pytest

from tests.rig.node import message_id, only
from tests.rig.standin_claude import StandIn
from tests.rig.world import alive, wait


def entry_of(session):
    return json.loads((session.world.home / f".claude/sessions/{session.pid}.json").read_text())


def test_a_row_follows_its_session(node, claude):
    node.world.run("git", "init", "-q", "-b", "fix/login")
    a = claude("Fix login")
    expected = {"kind": "session", "harness": "claude", "title": "Fix login", "branch": "fix/login", "cwd": str(a.cwd)}
    assert expected.items() <= node.wait_status(a.id, "idle").items()

    a.register(name="Renamed")
    wait(lambda: node.wait_status(a.id)["title"] == "Renamed")
    a.stop()
    node.wait_status(a.id, "parked")
    assert a.address not in [row["address"] for row in node.call("list")["recipients"]]


def test_list_filters(node, a, b):
    def listed(**filters):
        return {row["address"] for row in node.call("list", **filters)["recipients"] if row["kind"] == "session"}

    assert listed() == listed(harness="claude") == listed(node="here") == {a.address, b.address}
    assert listed(query="LOGIN") == {a.address}
    assert listed(harness="codex") == set()


@pytest.mark.parametrize("way", ["flags", "colons", "variable", "config dir"])
def test_other_session_folders(cold_node, way):
    homes = [cold_node.world.root / name for name in ("work-account", "own-account")]
    one, two = (str(home / "sessions") for home in homes)
    args, env = {
        "flags": (["--sessions-dir", one, "--sessions-dir", two], {"XMSG_SESSIONS_DIR": "/nowhere"}),
        "colons": (["--sessions-dir", f"{one}:{two}"], {}),
        "variable": ([], {"XMSG_SESSIONS_DIR": f"{one}:{two}"}),
        "config dir": ([], {"CLAUDE_CONFIG_DIR": str(homes[0])}),
    }[way]
    node = cold_node.start(*args, env=env)  # before the folders exist
    for home in homes[:1] if way == "config dir" else homes:
        session = StandIn(node, env={"CLAUDE_CONFIG_DIR": str(home)})
        node.wait_status(session.id, "idle")
        node.wait_state(node.send(session.id, "hello"), "answered")


@pytest.mark.parametrize("zone", ["UTC", "Asia/Kathmandu"])
def test_a_reused_pid_or_another_machines_entry_is_not_live(cold_node, zone):
    node = cold_node.start(env={"TZ": zone})
    impostors = [
        StandIn(node, mcp_args=None, entry={"procStart": "12345"}),
        StandIn(node, mcp_args=None, entry={"pidDomain": f"linux:{'0' * 32}:pid:[4026531000]"}),
    ]
    node.wait_status(StandIn(node).id, "idle")
    assert not {impostor.address for impostor in impostors} & node.recipients().keys()


def test_broken_entries_are_ignored_and_a_half_written_one_is_read_again(node, a, claude):
    folder = node.world.home / ".claude/sessions"
    whole = entry_of(a)
    broken = ["", "{", "[]", "null", '{"pid": "x"}', json.dumps({**whole, "pid": -1, "sessionId": 5}), "[" * 100_000]
    for number, text in enumerate(broken):
        (folder / f"{4_000_000 + number}.json").write_text(text)
    (folder / "4000100.json").write_bytes(b"\xff\xfe\x00")
    (folder / "4000101.json").mkdir()
    (folder / f"{a.pid}.json").write_text(json.dumps(whole)[:50])

    b = claude("Later")  # the daemon has read the folder since

    rows = node.recipients()
    assert {address for address, row in rows.items() if row["kind"] == "session"} == {a.address, b.address}
    assert rows[a.address]["status"] == "idle"
    node.wait_state(node.send(a.id, "still there"))


def test_a_ghost_is_parked_and_its_relay_exits(node, a):
    a.kill()
    assert entry_of(a)
    node.wait_status(a.id, "parked")
    wait(lambda: not alive(a.mcp_pid), what="the relay to exit")


def test_a_session_without_a_socket_is_unreachable_and_its_mail_waits(node, claude):
    bare = claude(entry={"messagingSocketPath": None})
    assert node.wait_status(bare.id, "unreachable")["reason"]

    sent = node.call("send", to=bare.id, text="when you can")
    assert (only(sent["messages"])["state"], only(sent["messages"])["recipient_status"]) == ("queued", "unreachable")
    bare.stop()
    bare.resume(entry={}).got("when you can")


def test_a_socket_that_nobody_listens_on_is_unreachable(node, claude):
    deaf = claude(entry={"messagingSocketPath": str(node.world.runtime / "cc-socks/gone.sock")})
    message = node.send(deaf.id, "anyone?")
    assert node.wait_status(deaf.id, "unreachable")["reason"]
    node.wait_state(message, "queued")

    deaf.register(messagingSocketPath=str(node.world.runtime / f"cc-socks/{deaf.pid}.sock"))
    deaf.got("anyone?")


def test_a_one_shot_run_may_send_but_gets_nothing(node, claude, b):
    once = claude(entry={"entrypoint": "sdk-cli"})
    node.wait_status(once.id, "unreachable")
    message = node.send(once.id, "this would spoil its result")
    once.call("send", to=b.id, text="from a one-shot run", fyi=True)
    assert once.address in b.got("from a one-shot run")
    assert node.show(message)["state"] == "queued"
    assert once.frames() == []


# Parking


def test_parked_mail_survives_restarts_and_drains_in_order(node, a):
    a.kill()
    node.wait_status(a.id, "parked")
    sent = [node.send("fix login", f"parked {number}") for number in range(3)]
    node.restart()  # which also runs the sweep
    assert node.wait_status(a.id, "parked")["title"] == "Fix login"

    a = a.resume()
    a.settle()

    assert [f"{message} · sent " in mail for message, mail in zip(sent, a.mail("parked"), strict=True)] == [True] * 3


def test_nothing_lands_in_the_conversation_after_clear(node, a):
    old = a.id
    with a.busy():
        queued = node.send(old, "for the old conversation")
        a.clear()
    node.wait_status(old, "parked")
    node.wait_status(a.id, "idle")
    a.settle()
    assert a.mail("for the old") == []
    assert node.show(queued)["state"] == "queued"

    a.clear(old)
    a.settle()
    assert len(a.mail("for the old")) == 1


def test_an_offer_names_its_conversation_so_that_clear_cannot_race_it(node, a):
    node.wait_state(node.send(a.id, "hello"))
    frame = only(a.frames())
    assert (frame["session_id"], frame["priority"]) == (a.id, "later")
    assert uuid.UUID(frame["msg_id"])
    assert "from-mode" not in frame["message"]["content"]


def test_after_clear_the_same_mcp_server_sends_as_the_new_id(node, a, b):
    a.call("list")
    a.clear()  # and at once, before the daemon can have noticed
    assert node.show(message_id(a.call("send", to=b.id, text="hello")))["from"] == a.address
    assert json.loads(a.shell("xmsg whoami --json").stdout)["address"] == a.address


# One conversation in several processes


def notices(session):
    return [frame for frame in session.frames() if f"{session.id}~" in frame["message"]["content"]]


def test_a_second_window_is_a_fork_with_one_notice_each(node, a):
    second = a.resume()
    node.wait_status(f"{a.id}~2")
    wait(lambda: notices(a) and notices(second), what="the notices")
    assert second.call("list")["you"] == f"{a.id}~2@here"

    node.restart()
    for address in (a.id, f"{a.id}~2"):
        node.wait_status(address)
        node.wait_state(node.send(address, "are you there?"))

    assert (a.call("list")["you"], second.call("list")["you"]) == (a.address, f"{a.id}~2@here")
    for session in (a, second):
        assert len([frame for frame in session.frames() if "are you there?" in frame["message"]["content"]]) == 1
        assert len([frame for frame in session.frames() if "are you there?" not in frame["message"]["content"]]) == 1
    with closing(sqlite3.connect(f"file:{node.state}/xmsg.db?mode=ro", uri=True)) as database:
        assert database.execute("SELECT count(*) FROM instance_claims").fetchone()[0] >= 2


def test_suffixes_only_rise_and_mail_goes_to_the_lowest_live_one(node, a):
    second = a.resume()
    node.wait_status(f"{a.id}~2")
    third = a.resume()
    node.wait_status(f"{a.id}~3")
    second.stop()
    fourth = a.resume()
    node.wait_status(f"{a.id}~4")

    a.kill()
    wait(lambda: node.recipients().get(a.address, {}).get("status") in (None, "parked"))
    node.wait_state(node.send(a.address, "for whoever is left"))

    assert third.call("list")["you"] == f"{a.id}~3@here"
    assert "for whoever is left" in json.dumps(third.frames())
    assert "for whoever is left" not in json.dumps(fourth.frames())


def test_a_forks_mail_parks_under_the_conversation_with_its_first_address(node, a):
    second = a.resume()
    node.wait_status(f"{a.id}~2")
    second.inbound(then="swallow")
    node.send(f"{a.id}~2", "for the second window")
    a.kill()
    node.wait_status(f"{a.id}~2")
    second.kill()
    node.wait_status(a.id, "parked")

    assert f"{a.id}~2" in a.resume().got("for the second window")
