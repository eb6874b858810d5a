"""Two nodes in network namespaces of their own, joined by a virtual cable."""

import secrets
import subprocess

import pytest

from tests.federation.net import Broker, Net, bodies, texts, wait_for_peers
from tests.rig import standin_claude

pytestmark = [pytest.mark.root, pytest.mark.needs("ip", "nft", "nsenter")]

HOSTS = "10.77.0.1", "10.77.0.2"


def run(*argv):
    subprocess.run(argv, check=True)


@pytest.fixture
def machines():
    """For each of the two, the prefix that runs a command on it."""
    one, other = names = [f"xmsg-{secrets.token_hex(4)}" for _ in HOSTS]
    for name in names:
        run("ip", "netns", "add", name)
    run("ip", "link", "add", "eth0", "netns", one, "type", "veth", "peer", "name", "eth0", "netns", other)
    for name, host in zip(names, HOSTS, strict=True):
        run("ip", "-n", name, "address", "add", f"{host}/24", "dev", "eth0")
        for device in ("lo", "eth0"):
            run("ip", "-n", name, "link", "set", device, "up")
    yield [("nsenter", f"--net=/run/netns/{name}") for name in names]
    for name in names:
        run("ip", "netns", "delete", name)


def test_a_cut_heals_with_nothing_lost_or_doubled(link, machines, new_node, new_world):
    net = Net(new_node, Broker(new_world(), HOSTS[0], prefix=machines[0]) if link == "nats" else None)
    laptop, desk = nodes = net.node("laptop", HOSTS[0]), net.node("desk", HOSTS[1])
    net.prefixes = {"laptop": machines[0], "desk": machines[1]}
    net.pair(*nodes)
    net.start(*nodes)
    receiver, sent = standin_claude.start(desk), []

    def exchange(word):
        sent.append((laptop, laptop.send(receiver.address, word, fyi=True)))
        sent.append((desk, desk.send("user@laptop", word)))

    exchange("before")
    # Packets vanish, as when a tunnel drops: no connection is reset, and what was sent may yet arrive.
    rule = "add table inet cut; add chain inet cut in { type filter hook input priority 0; policy drop; }"
    run(*machines[1], "nft", rule)
    wait_for_peers(laptop, lambda peer: not peer["reachable"])
    exchange("during")
    laptop.send("user", "local mail goes on", from_="script")
    assert not receiver.mail("during")
    run(*machines[1], "nft", "delete table inet cut")
    exchange("after")

    got = texts(laptop, "", 4)
    got.remove("local mail goes on")
    for node, message in sent:
        node.wait_state(message)
    assert bodies(receiver) == got == ["before", "during", "after"]
    assert laptop.call("inbox")["messages"] == []


def test_pairing_takes_one_command_on_each_machine(machines, new_node):
    """With no settings for it, and a config.toml that cannot be written."""
    laptop, desk = nodes = new_node("laptop"), new_node("desk")
    cards = []
    for node, machine in zip(nodes, machines, strict=True):
        stored = node.config.rename(node.world.root / "stored.toml")
        stored.chmod(0o444)
        node.config.symlink_to(stored)
        named = "unshare", "--uts", "sh", "-c", 'hostname localhost && exec "$@"', "sh"
        cards.append(node.world.run(*machine, *named, "xmsg", "peer", "card").strip())
        node.start(prefix=machine)
    assert [card.split("/")[2] for card in cards] == [f"{host}:7777,localhost:7777" for host in HOSTS]
    before = laptop.config.read_text()

    assert "does not answer yet" in laptop.run("peer", "add", cards[1], "--own").stdout
    assert "the two are paired" in desk.run("peer", "add", cards[0], "--own").stdout
    laptop.send("user@desk", "there")
    desk.send("user@laptop", "and back")
    assert (texts(desk, "", 1), texts(laptop, "", 1)) == (["there"], ["and back"])
    assert laptop.config.read_text() == before
