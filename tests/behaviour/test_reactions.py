"""What follows from a change comes in order, and what a restart cuts off does not happen twice."""

from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.plugin.conftest import Plugin
from tests.rig.node import only, refused


def test_events_tell_of_a_new_message_before_a_waiting_call_takes_it(node):
    with node.connect() as events, node.connect() as listener:
        events.call("events")
        listener.write({"action": "listen", "name": "box", "wait": 60})
        assert events.read()["recipient"]["address"] == "box@here"
        node.send("box", "hello")
        assert only(listener.read()["messages"])["text"] == "hello"
        told = []
        while len(told) < 3:
            if (event := events.read())["event"] == "message":
                told.append((event["message"]["state"], event["new"]))
    assert told == [("queued", True), ("offered", False), ("delivered", False)]


def test_a_start_that_is_repeated_after_a_restart_launches_no_second_session(node, world):
    start = {"harness": "bird", "text": "sing", "cwd": str(world.work), "idempotency_key": "once"}
    plugin = Plugin(node)
    plugin.attach(features=["start"])
    with ThreadPoolExecutor() as pool:
        first = pool.submit(node.call, "start", **start)
        plugin.expect("start")
        node.restart()
        with pytest.raises(ConnectionError):
            first.result()
    plugin.attach({"id": "polly", "status": "busy"}, features=["start"])
    with refused("conflict") as caught:
        node.call("start", **start)
    assert str(world.work) in caught.value.error["detail"]
    for connection in plugin.connections:
        connection.close()
