"""A release's own code beside today's: its clients outlive an upgrade, and other machines upgrade later."""

import sys

import pytest

import xmsg
from tests.contract import releases
from tests.federation.net import LOOPBACK, Broker, free_port, wait_for_peers
from tests.rig import standin_claude
from tests.rig.mcp_client import unwrap
from tests.rig.model import say
from tests.rig.node import message_id, only
from tests.rig.world import PATIENCE, wait

CLIENT = """
import sys, xmsg
assert xmsg.__file__.startswith(sys.argv[1]), xmsg.__file__
with xmsg.Client("script") as script, xmsg.Client() as user:
    events = user.events()
    assert next(events)["event"] == "switches"
    asked = script.send("user", "a question")["messages"][0]["message_id"]
    assert any(event["event"] == "message" for event in events)
    assert user.inbox()["messages"][0]["message_id"] == asked
    user.reply(asked, "an answer")
    assert script.replies(asked, wait=60)["replies"][0]["text"] == "an answer"
    assert user.cancel(user.send(["script"], "never mind")["messages"][0]["message_id"])["state"] == "cancelled"
    user.send("script", "for the listener", fyi=True)
    assert next(script.listen("script"))["text"] == "for the listener"
    assert user.stop()["stopped"] and not user.resume()["stopped"]
    assert user.whoami()["address"] == user.list()["you"]
    assert user.log(text=True)["messages"] and user.status()["pid"]
    try:
        user.show("m-000000000000")
    except xmsg.Refused as refusal:
        print(user.show(asked)["state"], refusal.code)
"""


def test_its_client_works_with_todays_daemon(node, released_source):
    source = str(released_source)
    assert node.world.run(sys.executable, "-c", CLIENT, source, env={"PYTHONPATH": source}) == "answered not_found\n"


@pytest.mark.mcp
def test_its_relay_and_hook_work_with_todays_daemon(node, released_source):
    releases.install(node.world, released_source)
    asker, other = standin_claude.start(node), standin_claude.start(node, "Review")
    asked = asker.call("send", to="review", text=node.world.script(say("looks fine")), wait=PATIENCE)
    assert only(asked["replies"])["text"] == "looks fine"

    other.hook("SubagentStart", agent_id="a1", agent_type="Explore")
    assert node.wait_status(f"{other.id}/a1")["kind"] == "subagent"
    assert other.call("list", agent_id="a1")["you"] == node.address(f"{other.id}/a1")


@pytest.mark.mcp
def test_its_relay_outlives_the_upgrade(released_node):
    node = released_node.start()
    session = standin_claude.start(node)
    assert session.call("list")["you"] == session.address
    releases.install(node.world)
    node.restart()
    sent = message_id(session.call("send", to="user", text="still here"))
    assert node.show(sent)["from"] == session.address


@pytest.fixture(params=["direct", pytest.param("nats", marks=pytest.mark.needs("nats-server"))])
def pair(request, released_node, cold_node):
    nodes = released_node, cold_node
    broker = Broker(cold_node.world) if request.param == "nats" else None
    for node in nodes:
        node.configure(federation={"nats": broker.url} if broker else {"listen": f"{LOOPBACK}:{free_port()}"})
        node.start()
    for node, other in (nodes, nodes[::-1]):
        node.call("peer_add", card=other.cli("peer", "card")["card"], own=True)
    for node in nodes:
        wait_for_peers(node, lambda peer: peer["reachable"])
    return nodes


def test_its_node_and_todays_exchange_mail_both_ways(pair):
    for near, far in (pair, pair[::-1]):
        far.call("inbox", from_="box")
        assert far.address("box") in near.recipients()
        asked = near.send(far.address("box"), "a question", from_="script")
        question = only(far.call("inbox", wait=PATIENCE, from_="box")["messages"])
        assert (question["from"], question["text"]) == (near.address("script"), "a question")
        far.call("reply", message_id=asked, text="an answer", from_="box")
        answer = only(near.call("replies", message_id=asked, wait=PATIENCE, from_="script")["replies"])
        assert (answer["from"], answer["text"]) == (far.address("box"), "an answer")

        session = standin_claude.start(far, f"Review on {far.name}")
        text = far.world.script(say("looks fine"))
        read = near.call("send", to=session.address, text=text, wait=PATIENCE, from_="script")
        assert only(read["replies"])["text"] == "looks fine"
        assert read.get("outcome") == ("answered" if near is pair[1] else None)

        with session.busy():
            regretted = near.send(session.address, "never mind")
            wait(lambda far=far, wanted=regretted: wanted in str(far.call("log")), what="it to cross")
            assert near.call("cancel", message_id=regretted)["state"] == "cancelled"

        session.stop()
        far.wait_status(session.id, "parked")
        far.send(session.id, "handed over", from_="script")
        assert standin_claude.start(near, session_id=session.id).got("handed over")


@pytest.mark.mcp
def test_install_replaces_its_daemon_under_its_waiting_relay(released_node):
    node = released_node
    node.configure(autostart=True)
    session = standin_claude.StandIn(node)
    relay = node.mcp("--name", "editor")
    waiting = relay.begin_call("send", {"to": "user", "text": "a question", "wait": 100})
    asked = only(node.call("inbox", wait=PATIENCE)["messages"])["message_id"]
    assert session.call("list")["you"] == session.address

    releases.install(node.world)
    assert "is replaced" in node.cli("install", "claude")["daemon"]
    assert node.call("status")["version"] == xmsg.__version__
    node.call("reply", message_id=asked, text="an answer")
    assert only(unwrap(relay.finish(waiting)["result"])["replies"])["text"] == "an answer"
    assert session.call("list")["you"] == session.address
