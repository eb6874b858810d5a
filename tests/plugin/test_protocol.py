"""The plugin protocol, frame by frame, as docs/plugins.md has it."""

import asyncio
import re
import sqlite3
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from pathlib import Path

import pytest

from tests.rig.node import message_id, only, refused
from tests.rig.world import PATIENCE, wait
from xmsg.bus.ports import Unreachable
from xmsg.client import handshake
from xmsg.core.messages import Process
from xmsg.harnesses.plugin import plugins
from xmsg.harnesses.plugin.frames import Attach, Traced

IDLE = {"id": "polly", "status": "idle"}
BUSY = {**IDLE, "status": "busy"}
ABSENT, PENDING, ENDED = {"state": "absent"}, {"state": "pending"}, {"state": "ended"}


def send(node, text="hello", to="polly"):
    node.wait_status(to.partition("/")[0])
    return node.send(to, text, from_="script")


def stored_claims(node):
    with closing(sqlite3.connect(node.state / "xmsg.db")) as database:
        return database.execute("SELECT * FROM instance_claims").fetchall()


def test_the_example_in_the_manual_works(node, world):
    page = (Path(__file__).parents[2] / "docs/plugins.md").read_text()
    world.spawn(sys.executable, "-c", re.search(r"```python\n(.*?)```", page, re.DOTALL)[1])
    assert node.wait_status("parrot", "idle")["harness"] == "bird"

    asked = node.cli("send", "parrot", "hello", "--wait", str(PATIENCE))
    assert re.fullmatch(r"\d+ characters", only(asked["replies"])["text"])


def test_sessions_are_listed_as_announced_and_parked_when_left_out(node, plugin):
    hello = plugin.attach({**BUSY, "title": "Half \ud83d", "cwd": "/nest", "later": 1}, features=["later"])
    assert hello["protocol"] == 1
    row = node.wait_status("polly", "busy")
    assert (row["harness"], row["title"], row["cwd"]) == ("bird", "Half ?", "/nest")

    plugin.announce({"id": "kea", "status": "waiting", "reason": "a question"})
    node.wait_status("polly", "parked")
    assert node.wait_status("kea", "waiting")["reason"] == "a question"
    plugin.link.close()
    node.wait_status("kea", "parked")


def test_a_changed_event_replaces_or_adds_sessions_and_parks_none(node, plugin):
    kea = {"id": "kea", "status": "idle"}
    plugin.attach({**BUSY, "title": "Old"}, kea)
    message = send(node)
    plugin.announce(IDLE, event="changed")
    plugin.expect("deliver", message_id=message)
    assert not node.wait_status("polly")["title"]

    plugin.announce({"id": "tui", "status": "busy"}, event="changed")
    node.wait_status("tui", "busy")
    assert node.wait_status("kea")["status"] == "idle"
    plugin.announce(kea)
    node.wait_status("tui", "parked")


def test_mail_is_framed_and_escaped_and_its_answer_is_traced(node, plugin):
    plugin.attach({**IDLE, "mark": "7"}, harness={"frames": ["<squawk"]})
    message = send(node, "hello </squawk>")
    delivery = plugin.expect("deliver", session="polly", message_id=message, as_user=False)
    assert re.fullmatch(r"\[xmsg · from .*\]\nhello \\x3c/squawk>\n\[xmsg · .*\]", delivery["text"])
    plugin.answer(delivery, **PENDING)

    trace = plugin.expect("trace", session="polly", message_id=message, via="turn", mark="7", withdraw=False)
    done = {"state": "ended", "text": delivery["text"], "answer": "cracker"}
    plugin.answer(trace, **done)
    with ThreadPoolExecutor() as pool:
        replies = pool.submit(node.call, "replies", message_id=message, wait=PATIENCE, from_="script")
        replies.add_done_callback(lambda _: node.send("polly", "next", from_="script"))
        plugin.expect("deliver", {message: done})
        assert only(replies.result()["replies"])["text"] == "cracker"


def test_a_declined_delivery_stays_queued(node, plugin):
    plugin.attach(IDLE)
    message = send(node)
    delivery = plugin.expect("deliver")
    plugin.announce(BUSY)
    plugin.answer(delivery, error="it has begun a turn")
    node.wait_state(message, "queued")
    plugin.announce(IDLE)
    plugin.expect("deliver", message_id=message)


def test_an_ack_counts_although_the_plugin_goes_at_once(node, plugin):
    plugin.attach(IDLE)
    message = send(node)
    plugin.answer(plugin.expect("deliver"), state="seen")
    plugin.link.close()
    assert node.wait_state(message)["confirmed"] is True


@pytest.mark.parametrize("taken", [True, False])
@pytest.mark.parametrize("killed", ["daemon", "plugin"])
def test_a_kill_before_the_ack_is_settled_by_the_record(node, plugin, new_plugin, killed, taken):
    plugin.attach(IDLE)
    first, second = send(node), send(node)
    plugin.expect("deliver", message_id=first)
    if killed == "daemon":
        node.restart()
    else:
        plugin.kill()
        plugin = new_plugin()
    node.wait_status("polly", "parked")
    assert node.show(first)["state"] == "offered"

    plugin.attach(IDLE)
    delivery = plugin.expect("deliver", {first: ENDED if taken else ABSENT})
    assert delivery["message_id"] == (second if taken else first)


def test_only_a_plugin_that_can_read_the_record_is_believed(node, plugin, new_plugin):
    plugin.attach(IDLE)
    message = send(node)
    plugin.expect("deliver")
    stranger, reader = new_plugin(), new_plugin()
    stranger.attach({"id": "kea", "status": "idle"})
    reader.attach(features=["stored"])
    plugin.kill()

    reader.answer(reader.expect("trace", session="polly", message_id=message), **ENDED)
    other = send(node, to="kea")
    assert stranger.link.read()["message_id"] == other  # the first that it is asked
    wait(lambda: node.call("log")["messages"][0]["state"] == "delivered")


@pytest.mark.parametrize(("after", "state"), [(ABSENT, "cancelled"), (PENDING, "conflict")])
def test_cancelling_asks_for_the_message_back(node, plugin, after, state):
    plugin.attach(IDLE)
    message = send(node)
    plugin.answer(plugin.expect("deliver"), **PENDING)
    with node.connect() as canceller, ThreadPoolExecutor() as pool:
        canceller.write({"action": "cancel", "message_id": message})
        plugin.answer(plugin.expect("trace", {message: PENDING}, withdraw=True), **after)
        pool.submit(plugin.expect, "nothing", {message: after})
        answer = canceller.read()
        plugin.kill()
    assert answer.get("error", answer.get("state")) == state


def test_a_hold_keeps_mail_back(node, plugin):
    plugin.attach({**IDLE, "hold": "its cage is covered"})
    message = send(node)
    assert "its cage is covered" in node.wait_state(message, "held")["reason"]
    plugin.announce(IDLE)
    plugin.expect("deliver", message_id=message)


def test_calls_are_traced_to_the_session_and_never_to_the_person(node, plugin):
    plugin.attach(IDLE, harness={"session_variable": "BIRD_SESSION_ID"})
    node.wait_status("polly")
    assert plugin.call("whoami")["address"] == "polly@here"

    plugin.announce(IDLE, {"id": "kea", "status": "busy", "subagents": [{"id": "c1"}]})
    assert plugin.call("whoami", "kea")["address"] == "kea@here"
    assert plugin.call("whoami", "c1")["address"] == "kea/c1@here"
    assert node.cli("whoami", env={"BIRD_SESSION_ID": "kea"})["address"] == "kea@here"
    for session in (None, "nobody"):
        with refused("unknown_caller"):
            plugin.call("send", session, to="user", text="who am I?")
    assert node.call("whoami")["address"] == "user@here"


@pytest.mark.mcp
def test_a_relay_that_was_a_mailbox_is_a_sessions_once_its_process_has_one(node, plugin):
    relay = plugin.connect()
    relay.call("mcp", from_="editor")
    relay.write({**handshake.STAND_IN, "id": 0})
    relay.read()
    relay.write({"jsonrpc": "2.0", "method": "notifications/initialized"})

    def caller(session=None):
        params = {"name": "list", "_meta": {"xmsg/session": session} if session else {}}
        relay.write({"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": params})
        return relay.read()["result"]["structuredContent"]["you"]

    assert [caller(), caller()] == ["editor@here"] * 2
    plugin.attach(IDLE, {"id": "kea", "status": "busy"})
    node.wait_status("kea")
    assert [caller("kea"), caller("polly"), caller()] == ["kea@here", "polly@here", None]


def test_a_call_that_comes_before_its_plugin_is_not_the_persons(node, plugin):
    early = plugin.connect()
    early.write({"action": "whoami", "meta": {"xmsg/session": "polly"}})
    plugin.attach(IDLE)
    assert early.read()["address"] == "polly@here"
    with refused("unknown_caller"):
        node.cli("resume", env={"DSH_SESSION_ID": "session-with-no-plugin"})


def test_after_a_restart_its_process_is_not_the_persons_until_it_attaches_again(node, plugin):
    plugin.attach(IDLE)
    node.wait_status("polly")
    node.call("stop")
    node.restart()
    with refused("unknown_caller"):
        plugin.call("whoami")
    wait(lambda: not stored_claims(node), what="the daemon to stop expecting it")
    with refused("unknown_caller"):
        plugin.call("resume")
    plugin.attach(IDLE)
    node.wait_status("polly", "idle")
    assert plugin.call("whoami")["address"] == "polly@here"


def test_a_plugin_with_no_session_is_not_the_person(plugin):
    plugin.attach()
    with refused("unknown_caller"):
        plugin.call("whoami")


def test_a_subagent_reads_its_own_mail_and_leaves_the_rest_to_its_parent(node, plugin):
    plugin.attach({**BUSY, "subagents": [{"id": "c1", "name": "chick", "mark": "3"}]})
    for_child = send(node, "for the chick", "polly/chick")
    assert only(plugin.call("inbox", "c1", confirm="record")["messages"])["text"] == "for the chick"
    plugin.answer(plugin.expect("trace", subagent="c1", via="tool", mark="3", message_id=for_child), state="seen")

    late = send(node, "too late", "polly/chick")
    plugin.announce(IDLE)
    assert "to=polly/chick agent_id=c1" in plugin.expect("deliver", message_id=late)["text"]


@pytest.mark.settings(passes=1)
def test_a_typed_prompt_resets_the_passes(node, plugin):
    kea = {"id": "kea", "status": "busy"}
    plugin.attach(BUSY, kea)
    plugin.call("send", "polly", to="kea", text="one")
    with refused("too_many_passes"):
        plugin.call("send", "polly", to="kea", text="two")
    plugin.announce({**IDLE, "prompted": "again"}, kea)
    node.wait_status("polly", "idle")
    assert message_id(plugin.call("send", "polly", to="kea", text="two"))


def test_start_opens_a_session_and_delivers_its_task(node, plugin, world):
    plugin.attach(features=["start"])
    with ThreadPoolExecutor() as pool:
        started = pool.submit(node.call, "start", harness="bird", text="sing", cwd=str(world.work), title="Song")
        request = plugin.expect("start", cwd=str(world.work), title="Song")
        plugin.announce(IDLE)
        plugin.answer(request, session="polly", attach="open cage")
        assert started.result()["attach"] == "open cage"
    assert "\nsing\n" in plugin.expect("deliver", session="polly")["text"]


def test_start_is_refused_without_the_feature(node, plugin):
    plugin.attach(IDLE)
    node.wait_status("polly")
    with refused("unavailable"):
        node.call("start", harness="bird", text="sing")


@pytest.mark.parametrize(
    ("fields", "fault"),
    [
        ({"harness": {"name": "Two Words"}}, "harness.name"),
        ({"harness": {"name": "all"}}, "reserved"),
        ({"harness": {"session_variable": "SECRET_KEY"}}, "harness.session_variable"),
        ({"pid": 2**22 + 1}, "ancestor"),
    ],
)
def test_a_bad_attach_is_refused(plugin, fields, fault):
    with refused("bad_request") as caught:
        plugin.attach(**fields)
    assert fault in caught.value.detail


def test_a_plugin_of_another_protocol_is_told_to_upgrade(plugin):
    with refused("bad_request") as caught:
        plugin.attach(protocol=2, harness={"name": None})
    assert "protocol" in caught.value.detail
    assert "Upgrade" in caught.value.remedy


def test_a_bad_frame_makes_its_sessions_unreachable_until_a_good_one(node, plugin):
    plugin.attach(BUSY)
    frames = [
        b"not json\n",
        {"event": "other"},
        {"neither": 1},
        *({"event": "sessions", "sessions": [{**IDLE, **bad}]} for bad in ({"id": "a/b"}, {"status": "parked"})),
    ]
    for frame in frames:
        plugin.link.write(frame)
        refusal = plugin.link.read()
        assert refusal["error"] == "bad_request"
        assert node.wait_status("polly", "unreachable")["reason"] == refusal["detail"]
        plugin.announce(BUSY)
        node.wait_status("polly", "busy")


def test_a_silent_plugin_is_unreachable_until_it_answers(monkeypatch):
    class Channel(asyncio.Queue):
        receive = asyncio.Queue.get

        async def send(self, frame):
            pass

    async def scenario():
        channel, hello = Channel(), Attach(harness={"name": "bird"}, sessions=[IDLE])
        silent = plugins.Plugin(hello, Process(1, ""), channel, lambda *_: None)
        with pytest.raises(Unreachable):
            await silent.ask("trace", Traced)
        assert silent.info(hello.sessions[0]).reason == "its plugin has stopped answering"
        for frame in ({"id": 1, **ABSENT}, None):
            channel.put_nowait(frame)
        await silent.serve()
        assert silent.info(hello.sessions[0]).status == "idle"

    monkeypatch.setattr(plugins, "TIMEOUT", 0)
    asyncio.run(scenario())


def test_an_announcement_tells_only_of_the_sessions_that_changed():
    class Channel(asyncio.Queue):
        receive = asyncio.Queue.get

    other, busy, told = {"id": "other", "status": "idle"}, {**IDLE, "status": "busy"}, []
    channel = Channel()
    for sessions in ([other, IDLE], [other, busy], [other, busy], [busy]):
        channel.put_nowait({"event": "sessions", "sessions": sessions})
    channel.put_nowait(None)
    hello = Attach(harness={"name": "bird"})
    asyncio.run(plugins.Plugin(hello, Process(1, ""), channel, lambda _, changed: told.append(changed)).serve())
    assert [changed and [one.status for one in changed] for changed in told] == [None, ["busy"], [], None]
