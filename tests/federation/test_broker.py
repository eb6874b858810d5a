"""What only the NATS link does."""

import asyncio
import base64
import json
import os
import re
import signal
import sqlite3
import time
import zlib
from contextlib import closing, suppress
from functools import partial
from pathlib import Path

import nats
import pytest

from tests.federation.net import Broker, Net, bodies, park, texts, wait_for_peers
from tests.federation.scripted_peer import ScriptedPeer, letter
from tests.rig import standin_claude
from tests.rig.node import only
from tests.rig.world import PATIENCE, wait

pytestmark = pytest.mark.needs("nats-server")

NOISE = base64.b64encode(b"".join(zlib.crc32(bytes(n)).to_bytes(4) for n in range(3000))).decode()  # does not compress


@pytest.fixture
def link():
    return "nats"


def rows(node, sql):
    """With its peer away, nothing else shows how far a node has got."""
    with closing(sqlite3.connect(f"file:{node.state}/xmsg.db?mode=ro", uri=True)) as database:
        return database.execute(sql).fetchall()


def flush(node):
    """Wait until all that a node has to say is with the broker. A handoff is asked for before any later mail goes."""
    due = "SELECT 1 FROM departures WHERE stage = 'unsent' UNION SELECT 1 FROM arrivals WHERE unreported"
    wait(lambda: not rows(node, due), what="the outbox to be posted")


def test_nodes_that_are_never_up_together_and_a_broker_restart(net):
    laptop, desk = net.node("laptop"), net.node("desk")
    net.pair(laptop, desk, own=True)

    park(laptop.start(), session := standin_claude.start(laptop))
    laptop.send(session.id, "parked on laptop")
    words = [f"a very private word, number {n}" for n in range(3)]
    sent = [laptop.send("user@desk", word, from_="script") for word in words]
    flush(laptop)
    laptop.kill()
    net.broker.stop()
    assert b"xmsg.mail." in net.broker.files()
    assert b"private word" not in net.broker.files()
    net.broker.start()

    desk.start()
    assert texts(desk, "", 3) == words
    there = standin_claude.start(desk, session_id=session.id)
    desk.call("reply", message_id=sent[0], text="got it")
    flush(desk)
    desk.kill()

    laptop.start()
    assert only(laptop.call("replies", message_id=sent[0], from_="script", wait=60)["replies"])["text"] == "got it"
    wait(lambda: laptop.call("log")["messages"][0]["to"] == there.address, what="the handoff")
    flush(laptop)
    laptop.kill()

    desk.start()
    there.got("parked on laptop")
    assert bodies(there) == ["parked on laptop"]
    assert desk.call("inbox")["messages"] == []


def test_a_broker_that_loses_its_store_loses_no_mail(net):
    laptop, desk = net.paired("laptop", "desk")
    desk.kill()
    sent = [laptop.send("user@desk", "before")]
    flush(laptop)
    net.broker.stop()
    wait(lambda: "NATS server" in laptop.call("status")["faults"].get("federation", ""))
    sent.append(laptop.send("user@desk", "meanwhile"))
    net.broker.wipe()
    net.broker.start()
    desk.start()
    assert texts(desk, "", 2) == ["before", "meanwhile"]
    for message in sent:
        laptop.wait_state(message)
    assert laptop.call("status")["faults"] == {}


def make_stream(broker, *, delete_first=False, **limits):
    """As whoever runs the server would."""

    async def make():
        async with await nats.connect(broker.url, connect_timeout=PATIENCE) as client:
            jetstream = client.jetstream(timeout=PATIENCE)
            if delete_first:
                await jetstream.delete_stream("XMSG")
            await jetstream.add_stream(name="XMSG", subjects=["xmsg.mail.>"], retention="workqueue", **limits)

    asyncio.run(make())


def test_a_stream_that_is_deleted_and_made_again_loses_no_mail(net):
    laptop, desk = net.paired("laptop", "desk")
    desk.call("inbox", from_="box")
    laptop.wait_status("box@desk")
    desk.process.send_signal(signal.SIGSTOP)
    sent = [laptop.send("box@desk", "in the old stream", fyi=True)]
    flush(laptop)
    laptop.process.send_signal(signal.SIGSTOP)  # or it might make the stream first
    make_stream(net.broker, delete_first=True)
    for node in (laptop, desk):
        node.process.send_signal(signal.SIGCONT)
    sent.append(laptop.send("box@desk", "in the new one", fyi=True))
    assert texts(desk, "box", 2) == ["in the old stream", "in the new one"]
    for message in sent:
        laptop.wait_state(message)


def test_a_message_over_the_streams_limit_fails_alone(net):
    make_stream(net.broker, max_msg_size=4096)
    laptop, desk = net.paired("laptop", "desk")
    sent = [laptop.send("user@desk", text, from_="script") for text in ("before", NOISE, "after")]
    assert texts(desk, "", 2) == ["before", "after"]
    assert "too_large" in laptop.wait_state(sent[1], "failed")["reason"]


def test_the_documented_permissions_are_enough_and_each_that_is_missing_is_named(new_node, new_world):
    manual = (Path(__file__).parents[2] / "docs/machines.md").read_text()
    needed = {verb: json.loads(re.search(rf"  {verb}: (\[.*\])", manual)[1]) for verb in ("publish", "subscribe")}
    lacking = [(verb, subject) for verb, subjects in needed.items() for subject in subjects]
    users = [{"user": "all", "password": "x", "permissions": needed}]
    for number, (verb, subject) in enumerate(lacking):
        permissions = needed | {verb: [other for other in needed[verb] if other != subject]}
        users.append({"user": f"user{number}", "password": "x", "permissions": permissions})
    world = new_world()
    (config := world.root / "nats.conf").write_text(json.dumps({"authorization": {"users": users}}, indent=1))
    net = Net(new_node, Broker(world, "127.0.0.1", "-c", str(config)))
    url, net.broker.url = net.broker.url, net.broker.url.replace("//", "//all:x@")
    laptop, desk = net.paired("laptop", "desk")

    def is_named(verb, subject):
        desk.call("peer_list")  # a question for laptop to answer
        return f"{verb} to `{subject}`" in " ".join(laptop.call("peer_list")["faults"])

    for number, (verb, subject) in enumerate(lacking):
        laptop.configure(federation={"nats": url.replace("//", f"//user{number}:x@")})
        wait(lambda: laptop.log.count("new settings") > number)  # noqa: B023 (it is called at once)
        desk.send("user@laptop", f"number {number}")  # a post for it to ack
        wait(partial(is_named, verb, subject), what=lambda: laptop.log)
    laptop.configure(federation={"nats": net.broker.url})
    sent = laptop.send("user@desk", "at last")
    assert texts(desk, "", 1) == ["at last"]
    laptop.wait_state(sent)
    assert texts(laptop, "", len(lacking)) == [f"number {number}" for number in range(len(lacking))]
    assert laptop.call("status")["faults"] == desk.call("status")["faults"] == {}


def test_mail_that_a_stop_was_too_late_for_is_not_shown_as_held(net):
    laptop, _ = net.node("laptop"), net.node("desk")
    net.trust(laptop, "desk")
    laptop.start()
    for text in ("so that the link is up", "and the greeting which that calls for is out"):
        laptop.send("user@desk", text)
        flush(laptop)
    net.broker.process.send_signal(signal.SIGSTOP)
    sent = laptop.send("user@desk", "on its way")
    wait(lambda: rows(laptop, "SELECT 1 FROM departures WHERE stage = 'unsent' AND attempts"))
    laptop.call("stop")
    net.broker.process.send_signal(signal.SIGCONT)
    flush(laptop)
    assert laptop.show(sent)["state"] == "queued"


def test_a_post_that_is_replayed_altered_or_signed_by_another_key_is_refused(net):
    node = net.node("here")
    team, other = ScriptedPeer(net, "team", node), ScriptedPeer(net, "other", node)
    net.trust(node, "team")
    net.trust(node, "other")
    node.start()
    wait(lambda: b"xmsg.mail." in net.broker.files(), what="the stream")
    subject = team.subject("mail")
    held_back, first = (team.sealed({"letters": [letter(text)]}, subject) for text in ("held back", "first"))
    team.publish(subject, first)
    assert texts(node, "", 1) == ["first"]
    node.wait_state(only(node.call("log")["messages"])["message_id"])
    node.restart()

    altered = bytearray(team.sealed({"letters": [letter("altered")]}, subject))
    altered[-20] ^= 1
    for data in (first, held_back, bytes(altered), other.sealed({"letters": [letter("forged")]}, subject), b""):
        team.publish(subject, data)
    team.publish(other.subject("mail"), team.sealed({"letters": [letter("moved")]}, subject))
    team.publish(subject, team.sealed({"letters": [letter("last")]}, subject))
    assert texts(node, "", 1) == ["last"]
    assert "it is a repeat" in node.log
    assert "not signed with that node's key" in node.log


def test_one_node_on_both_links(net, new_node):
    direct = Net(new_node, None)
    direct.cards = net.cards
    laptop, desk, team = direct.node("laptop"), direct.node("desk"), net.node("team")
    desk.configure(federation={"nats": net.broker.url})
    net.pair(desk, laptop)
    net.pair(desk, team)
    net.start(laptop, desk, team)
    for node in (laptop, team):
        asked = desk.send(f"user@{node.name}", "there?", from_="script")
        assert texts(node, "", 1) == ["there?"]
        node.call("reply", message_id=asked, text=node.name)
        assert only(desk.call("replies", message_id=asked, from_="script", wait=60)["replies"])["text"] == node.name


def test_a_server_with_a_password_and_a_small_limit(new_node, new_world):
    world = new_world()
    (config := world.root / "nats.conf").write_text("max_payload: 4096\nauthorization { user: team, password: s3cret }")
    net = Net(new_node, Broker(world, "127.0.0.1", "-c", str(config)))
    laptop, desk = net.node("laptop"), net.node("desk")
    net.pair(laptop, desk)
    (secret := world.root / "secret").write_text("team:s3cret\n")
    desk.configure(federation={"nats_secret_file": str(secret)})
    laptop.configure(federation={"nats": net.broker.url.replace("//", "//team:wr0ng@")})
    desk.start()
    laptop.start()
    wait(lambda: "Authorization Violation" in laptop.call("status")["faults"].get("federation", ""))
    assert "wr0ng" not in laptop.log + str(laptop.call("peer_list"))

    sent = [laptop.send("user@desk", text, from_="script") for text in ("before", NOISE, "after")]
    laptop.configure(federation={"nats": net.broker.url.replace("//", "//team:s3cret@")})
    wait_for_peers(laptop, lambda peer: peer["reachable"])
    assert texts(desk, "", 2) == ["before", "after"]
    assert "too_large" in laptop.wait_state(sent[1], "failed")["reason"]


@pytest.mark.needs("openssl")
def test_a_server_with_tls_is_used_only_if_its_certificate_is_trusted(new_node, new_world):
    world = new_world()
    certificate, key = str(world.root / "nats.pem"), str(world.root / "nats.key")
    world.run(
        *("openssl", "req", "-x509", "-newkey", "ed25519", "-nodes", "-out", certificate, "-keyout", key),
        *("-subj", "/CN=broker", "-addext", "subjectAltName=IP:127.0.0.1"),
    )
    net = Net(new_node, Broker(world, "127.0.0.1", "--tls", "--tlscert", certificate, "--tlskey", key))
    net.broker.url = net.broker.url.replace("nats:", "tls:")
    laptop, desk = net.node("laptop"), net.node("desk")
    net.pair(laptop, desk)
    trusting = {"SSL_CERT_FILE": certificate}
    desk.start(env=trusting)
    laptop.start()
    laptop.send("user@desk", "over TLS")
    wait(lambda: "certificate" in laptop.call("status")["faults"].get("federation", ""), what=lambda: laptop.log)
    laptop.restart(env=trusting)
    assert texts(desk, "", 1) == ["over TLS"]


def test_a_server_without_tls_is_refused_if_the_url_asks_for_it(net):
    net.broker.url = net.broker.url.replace("nats:", "tls:")
    laptop, desk = net.node("laptop"), net.node("desk")
    net.pair(laptop, desk)
    laptop.start()
    wait(lambda: "secure connection" in laptop.call("status")["faults"].get("federation", ""), what=lambda: laptop.log)


def test_a_connection_that_cannot_be_begun_or_made_is_explained_and_tried_again(net):
    laptop, desk = net.node("laptop"), net.node("desk")
    net.pair(laptop, desk)
    laptop.configure(federation={"nats_secret_file": str(secret := laptop.world.root / "secret")})
    net.broker.stop()

    def says(words):
        wait(lambda: words in laptop.call("status")["faults"].get("federation", ""), what=lambda: laptop.log)

    laptop.start()
    says(f"Cannot read {secret}")
    secret.write_text("a token that the server does not ask for")
    says("Cannot use the NATS server")
    net.broker.start()
    wait(lambda: not laptop.call("status")["faults"])


@pytest.mark.parametrize("end", ["closed", "reset"])
def test_a_connection_that_ends_with_frames_unsent_is_known_to_be_lost(net, end):
    from nats import errors

    from xmsg.federation.links.nats_client import MendedClient

    async def scene():
        client = MendedClient(needs_tls=False)
        await client.connect(net.broker.url, allow_reconnect=False)
        await client.subscribe("quiet", cb=asyncio.Queue().put)
        await client.flush()
        if end == "reset":
            net.broker.process.send_signal(signal.SIGSTOP)
            await asyncio.to_thread(os.waitpid, net.broker.process.pid, os.WUNTRACED)
            await client.publish("unread", b"so that its end is a reset")
            await asyncio.sleep(0)
        net.broker.process.kill()
        net.broker.process.wait()
        async with asyncio.timeout(PATIENCE):
            with suppress(errors.Error, OSError):
                while True:
                    await client.publish("unsent", b"")
                    await asyncio.sleep(0)
            await client.ended.wait()
            # A link that reconnects for months must leave nothing running.
            await asyncio.gather(*asyncio.all_tasks() - {asyncio.current_task()}, return_exceptions=True)
        assert client.is_closed

    asyncio.run(scene())


@pytest.mark.parametrize("step", ["connect", "request"])
def test_a_task_that_is_cancelled_as_its_answer_comes_does_not_run_on(net, step):
    """New settings wait for the old links' tasks to end, so one that ran on would leave the node with no link."""
    from xmsg.federation.links.nats_client import MendedClient

    async def cancel_after(turns):
        client = MendedClient(needs_tls=False)
        if step == "request":
            await client.connect(net.broker.url, allow_reconnect=False)
        call = client.jetstream().account_info() if step == "request" else client.connect(net.broker.url)
        task = asyncio.create_task(call)
        for _ in range(turns):
            await asyncio.sleep(0)
            time.sleep(0.002)  # noqa: ASYNC251 (lets the server answer within one turn of the loop)
        was_running = task.cancel()
        await asyncio.wait([task])
        assert task.cancelled() is was_running, turns
        await client.close()

    for turns in range(1, 30):
        asyncio.run(cancel_after(turns))
