"""Cards, keys, settings and `xmsg peer`."""

import json
import socket
import stat
from itertools import product
from pathlib import Path

import psutil
import pytest
from pydantic import ValidationError

from tests.federation.net import LOOPBACK, free_port, new_key, texts, wait_for_peers
from tests.rig import standin_claude
from tests.rig.node import only, refused
from tests.rig.world import wait
from xmsg.core.errors import Refusal
from xmsg.federation import keys
from xmsg.settings import Settings
from xmsg.settings.cards import Card, Endpoint, read_card


@pytest.fixture
def link():
    return "direct"


@pytest.fixture
def card(tmp_path):
    return Card("desk", (Endpoint(LOOPBACK, free_port()),), new_key(tmp_path / "key").certificate)


def ports(node):
    return [one.laddr.port for one in psutil.Process(node.process.pid).net_connections("tcp") if not one.raddr]


def test_a_card_survives_being_wrapped_and_depends_on_the_key_alone(card, tmp_path):
    card = card._replace(addresses=(Endpoint("::1", 1), Endpoint("desk.example", 65535)))
    line = str(card)
    assert read_card(f"  {line[:70]}\r\n{line[70:]}\n") == card
    assert keys.load(str(tmp_path / "key")).certificate == card.certificate


@pytest.mark.filterwarnings("ignore:Parsed a serial number")
def test_no_card_that_is_cut_or_altered_is_believed(card, tmp_path):
    while card.certificate[-1]:  # with a signature that ends in zeros, it still parses if they are called unused
        card = card._replace(certificate=new_key(tmp_path / "key").certificate)
    line = str(card)
    for length in range(len(line)):
        with pytest.raises(ValueError, match="card"):
            read_card(line[:length])
    for index, bit in product(range(len(card.certificate)), range(8)):
        altered = bytearray(card.certificate)
        altered[index] ^= 1 << bit
        with pytest.raises(Refusal, match="damaged"):
            keys.of_card(card._replace(certificate=bytes(altered)))


@pytest.mark.parametrize(
    "table",
    [
        {"listen": "7777"},
        {"listen": "host:0"},
        {"listen": "host:70000"},
        {"address": "0.0.0.0:7777"},
        {"nats": "example.org"},
        {"nats": "nats://example.org:port"},
        {"key_file": "relative"},
        {"peers": [{"card": "desk"}]},
    ],
)
def test_bad_settings_name_their_key(table):
    with pytest.raises(ValidationError) as caught:
        Settings(federation=table)
    assert only(caught.value.errors())["loc"][:2] == ("federation", *table)


def test_a_node_on_its_own_opens_no_port_and_loads_no_link(cold_node):
    node = cold_node.start(env={"PYTHONPROFILEIMPORTTIME": "1"})
    card = node.cli("peer", "card")
    node.send("user", "hello", from_="script")
    assert node.cli("peer", "list")["peers"] == ports(node) == []
    imported = {line.rpartition("|")[2].strip() for line in node.log.splitlines()}
    assert "xmsg.federation.service" in imported
    assert not imported & {"aiohttp", "cryptography", "nats"}
    assert stat.S_IMODE((node.state / "node.key").stat().st_mode) == 0o600
    assert node.run("peer", "card").stdout == card["card"] + "\n"


def test_adding_changing_and_removing_need_no_restart(net, card):
    laptop, desk = net.node("laptop"), net.node("desk")
    net.trust(desk, "laptop")
    net.start(laptop)
    desk.start()
    line = str(net.cards["desk"])

    agent = standin_claude.start(laptop)
    for command in (f"add {line} --own", "remove desk"):
        assert json.loads(agent.shell(f"xmsg peer {command} --json").stdout)["error"] == "denied"
    assert laptop.cli("peer", "add", "-", "--allow", "reply,list", stdin=line)["peer"]["allow"] == ["list", "reply"]
    with refused("denied"):
        desk.send("user@laptop", "not allowed")
    assert laptop.call("peer_add", card=line, own=True)["peer"]["own"]
    allowed = desk.send("user@laptop", "allowed")
    assert texts(laptop, "", 1) == ["allowed"]
    desk.wait_state(allowed)
    laptop.kill()
    net.start(laptop)
    wait_for_peers(laptop, lambda peer: peer["reachable"])
    assert laptop.run("peer", "list").stdout.splitlines()[1].split()[:4] == ["desk", "up", "yes", "list,send,reply"]

    for code, fields in (
        ("bad_request", {"card": line[:-9]}),
        ("bad_request", {"card": str(net.cards["laptop"])}),
        ("bad_request", {"card": line, "allow": ["start"]}),
        ("bad_request", {"card": line, "name": "my desk"}),
        ("conflict", {"card": str(card)}),
        ("conflict", {"card": str(card), "name": "laptop"}),
        ("conflict", {"card": line, "name": "tower"}),
    ):
        with refused(code):
            laptop.call("peer_add", **fields)
    with refused("conflict"):
        desk.call("peer_remove", name="laptop")

    asked = desk.send("user@laptop", "before the removal")
    assert texts(laptop, "", 1)
    assert laptop.cli("peer", "remove", "DESK")["peer"]["name"] == "desk"
    for action, fields in (("send", {"to": "user@desk"}), ("reply", {"message_id": asked})):
        with refused("not_found"):
            laptop.call(action, text="too late", **fields)

    assert laptop.call("peer_add", card=line, name="tower")["peer"]["reachable"]
    desk.send("user@laptop", "under another name")
    assert only(laptop.call("inbox", wait=60)["messages"])["from"] == "user@tower"


def test_a_taken_port_or_a_missing_key_stops_only_federation(net):
    node = net.node("here")
    key, port = Path(node.settings["federation"]["key_file"]), only(net.cards["here"].addresses).port
    aside = key.rename(key.with_name("aside"))

    def fault():
        return node.call("status")["faults"].get("federation", "")

    with socket.create_server((LOOPBACK, port)):
        node.start()
        wait(lambda: str(key) in fault())
        with refused("unavailable"):
            node.cli("peer", "card")
        aside.rename(key)
        wait(lambda: "address already in use" in fault())
        node.send("user", "local mail", from_="script")
    wait(lambda: not fault())
    assert ports(node) == [port]
    node.configure(federation={"listen": ""})
    wait(lambda: not ports(node))
