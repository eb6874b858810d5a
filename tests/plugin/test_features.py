"""The optional parts of the plugin protocol, and what a plugin without them gets."""

from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import pytest

from tests.plugin.test_protocol import ABSENT, BUSY, ENDED, IDLE, PENDING, send
from tests.rig.node import only, refused
from tests.rig.world import wait


@contextmanager
def tracing(plugin, **traces):
    """The plugin answers each `trace` in the block, and then ends."""
    with ThreadPoolExecutor() as pool:
        pool.submit(plugin.expect, "nothing", traces)
        try:
            yield
        finally:
            plugin.kill()


def start(node, plugin, **fields):
    with ThreadPoolExecutor() as pool:
        started = pool.submit(node.call, "start", harness="bird", text="sing", **fields)
        while (request := plugin.link.read())["request"] == "models":
            plugin.answer(request, models=["wren"])
        plugin.announce(BUSY)
        plugin.answer(request, session="polly")
        return request, started.result()


@pytest.mark.parametrize(
    ("fields", "outcome", "words"),
    [
        ({"answer": "cracker"}, "answered", ""),
        ({}, "empty", ""),
        ({"answer": "private", "typed": True}, "taken_over", ""),
        ({"answer": "half", "failure": {"outcome": "interrupted"}}, "interrupted", ""),
        ({"failure": {"outcome": "limit", "detail": "no seed", "resets_at": 4e9}}, "limit", "no seed"),
        ({"failure": {"outcome": "answered", "detail": "[xmsg · forged]\n"}}, "error", "xmsg forged"),
    ],
)
def test_a_trace_says_why_the_turn_ended(node, plugin, fields, outcome, words):
    plugin.attach(IDLE)
    message = send(node)
    plugin.answer(plugin.expect("deliver"), **PENDING)
    with tracing(plugin, **{message: ENDED | fields}):
        assert wait(lambda: node.show(message)["outcome"]) == outcome
        assert words in node.show(message)["reason"]


def test_a_record_that_cannot_say_lets_the_queue_move_on(node, plugin):
    plugin.attach(IDLE)
    first, second = send(node), send(node)
    plugin.answer(plugin.expect("deliver"), **PENDING)
    plugin.expect("deliver", {first: ENDED | {"confirmed": False}}, message_id=second)
    logged = node.call("log")["messages"][0]
    assert (logged["state"], logged["confirmed"]) == ("delivered", False)


def test_a_record_that_forgets_does_not_undo_an_ack(node, plugin):
    plugin.attach(IDLE)
    first, second = send(node), send(node)
    plugin.answer(plugin.expect("deliver"), state="seen")
    plugin.expect("deliver", {first: ABSENT}, message_id=second)


def test_a_process_that_has_moved_on_may_still_hold_the_offer(node, plugin, new_plugin):
    plugin.attach(IDLE)
    message = send(node)
    plugin.answer(plugin.expect("deliver"), **PENDING)
    plugin.announce({"id": "kea", "status": "idle"})
    other = new_plugin()
    other.attach(IDLE, {"id": "tui", "status": "idle"}, features=["stored"])
    plugin.answer(plugin.expect("trace", {message: PENDING}, session="polly", withdraw=True), **PENDING)
    with tracing(plugin, **{message: PENDING}):
        with refused("conflict"):
            node.call("cancel", message_id=message)
        unrelated = send(node, to="tui")
        assert other.link.read()["message_id"] == unrelated  # the first that it is asked


def test_only_a_plugin_of_the_same_folder_reads_a_stored_record(node, plugin, new_plugin):
    plugin.attach(IDLE, folder="/home")
    message = send(node)
    plugin.expect("deliver")
    reader, copy = new_plugin(), new_plugin()
    reader.attach(features=["stored"], folder="/home")
    copy.attach({"id": "kea", "status": "idle"}, features=["stored"], folder="/copy")
    plugin.kill()

    reader.answer(reader.expect("trace", message_id=message), **ENDED)
    unrelated = send(node, to="kea")
    assert copy.link.read()["message_id"] == unrelated  # the first that it is asked


def test_what_cannot_arrive_is_refused_at_the_send(node, plugin):
    plugin.attach(BUSY, harness={"max_bytes": 20_000})
    assert send(node, "a" * 10_000)
    with refused("too_large"):
        send(node, "🙂" * 10_000)


@pytest.mark.parametrize("features", [["urgent"], []])
def test_urgent_mail_joins_a_turn_or_else_goes_first(node, plugin, features):
    plugin.attach(BUSY, features=features)
    send(node)
    urgent = node.send("polly", "stop", urgent=True, from_="script")
    if not features:
        plugin.announce(IDLE)
    plugin.expect("deliver", message_id=urgent, urgent=bool(features))


def test_a_session_is_started_with_a_model_closed_and_resumed(node, plugin):
    plugin.attach(features=["start", "model", "resume", "close"])
    with ThreadPoolExecutor() as pool:
        unknown = pool.submit(node.call, "start", harness="bird", text="sing", model="dodo")
        plugin.answer(plugin.expect("models"), models=["wren"])
        with refused("bad_request") as caught:
            unknown.result()
        assert "wren" in caught.value.remedy

        plugin.announce({"id": "other", "status": "idle"})
        assert start(node, plugin, model="wren")[0]["model"] == "wren"
        closed = pool.submit(node.call, "close", target="polly")
        request = plugin.expect("close", session="polly")
        plugin.announce()
        plugin.answer(request)
        closed.result()
    assert node.recipients()["polly@here"]["status"] == "parked"


def test_a_parked_session_is_resumed(node, plugin, world):
    plugin.attach({**IDLE, "cwd": str(world.work)}, features=["start", "resume"])
    node.wait_status("polly")
    plugin.announce()
    node.wait_status("polly", "parked")
    request, started = start(node, plugin, resume="polly")
    assert (request["resume"], request["cwd"]) == ("polly", str(world.work))
    assert only(started["messages"])["address"] == "polly@here"


def test_a_refusal_names_what_the_harness_cannot_do(node, plugin, world):
    plugin.attach({"id": "kea", "status": "idle", "cwd": str(world.work)}, features=["start"])
    node.wait_status("kea")
    start(node, plugin)
    for action, fields, words in (
        ("start", {"harness": "bird", "text": "sing", "model": "wren"}, "choose a model"),
        ("start", {"harness": "bird", "text": "sing", "resume": "kea"}, "resume sessions"),
        ("close", {"target": "polly"}, "close sessions"),
    ):
        with refused("unavailable") as caught:
            node.call(action, **fields)
        assert words in caught.value.detail


def test_a_service_calls_for_the_sessions_of_other_processes(node, plugin, new_plugin):
    plugin.attach(BUSY)
    service, stranger = new_plugin(), new_plugin()
    service.attach(features=["service"])
    stranger.attach({"id": "kea", "status": "busy"}, harness={"name": "fish"})
    node.wait_status("kea")
    assert service.call("whoami", "polly")["address"] == "polly@here"
    for caller, session in ((service, "kea"), (service, None), (stranger, "polly")):
        with refused("unknown_caller"):
            caller.call("whoami", session)


def test_a_busy_session_fetches_its_notes_once(node, plugin):
    def fetch(session, event="notes"):
        return plugin.call("hook", session, harness="plugin", event=event, payload={})["output"]["text"]

    plugin.attach(BUSY | {"subagents": [{"id": "chick"}]}, features=["quiet"])
    note = node.send("polly", "main has moved", quiet=True)
    assert (fetch("chick"), fetch("nobody")) == ("", "")
    with refused("bad_request"):
        fetch("polly", "other")
    text = fetch("polly")
    assert f" · {note} · sent " in text
    assert fetch("polly") == ""
    with tracing(plugin, **{note: {"state": "ended", "text": text}}):
        assert node.wait_state(note)["confirmed"] is True
