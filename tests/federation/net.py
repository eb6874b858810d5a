"""Several nodes, each with a home and a daemon of its own, joined by one of the links."""

from __future__ import annotations

import json
import os
import re
import shlex
import shutil
import socket
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from itertools import cycle, islice, permutations
from pathlib import Path

from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey

from tests.rig.node import Node
from tests.rig.world import PATIENCE, World, contents, wait
from xmsg.federation import keys
from xmsg.settings.cards import Card, Endpoint

LOOPBACK = "127.0.0.1"

# Each xdist worker has ports of its own, below those that the kernel hands out. So nothing else in the run can take
# one while its node is down.
_FIRST_PORT = 10000 + 1000 * int(os.environ.get("PYTEST_XDIST_WORKER", "gw0").removeprefix("gw"))
_ports = cycle(range(_FIRST_PORT, _FIRST_PORT + 1000))


def free_port() -> int:
    for port in islice(_ports, 1000):
        with suppress(OSError), socket.create_server((LOOPBACK, port)):
            return port
    raise OSError("this worker's ports are all in use")


def new_key(file: Path) -> keys.NodeKey:
    form = serialization.Encoding.PEM, serialization.PrivateFormat.PKCS8, serialization.NoEncryption()
    file.write_bytes(Ed25519PrivateKey.generate().private_bytes(*form))
    return keys.load(str(file))


class Broker:
    """A real `nats-server -js`."""

    def __init__(self, world: World, host: str = LOOPBACK, *args: str, prefix: tuple[str, ...] = ()) -> None:
        self.world, self.port, self.folder = world, free_port(), world.root / "jetstream"
        self.url = f"nats://{host}:{self.port}"
        self._argv = *prefix, "nats-server", "-js", "-a", host, "-p", str(self.port), "-sd", str(self.folder), *args
        self.start()

    def start(self) -> None:
        log = self.world.root / self.world.unique("nats.log")
        self.process = self.world.spawn(*self._argv, log=log)
        wait(lambda: "Server is ready" in log.read_text(), what=log.read_text)

    def stop(self) -> None:
        self.process.terminate()
        self.process.wait(PATIENCE)

    def wipe(self) -> None:
        shutil.rmtree(self.folder)

    def files(self) -> bytes:
        return b"".join(contents(self.folder).values())


class Net:
    def __init__(self, new_node, broker: Broker | None) -> None:
        self.broker, self._new_node = broker, new_node
        self.cards: dict[str, Card] = {}
        self.prefixes: dict[str, tuple[str, ...]] = {}

    def node(self, name: str, host: str = LOOPBACK, **settings) -> Node:
        """With no daemon and no peers yet."""
        node = self._new_node(name, **settings)
        key = new_key(node.world.root / "node.key")
        addresses = () if self.broker else (Endpoint(host, free_port()),)
        link = {"nats": self.broker.url} if self.broker else {"listen": str(addresses[0])}
        node.configure(federation={"key_file": str(key.file), **link})
        self.cards[name] = Card(name, addresses, key.certificate)
        return node

    def trust(self, node: Node, other: str, **fields) -> None:
        """It may list, send and reply, unless `allow` says otherwise. test_strangers.py has a peer's own default."""
        if not fields.get("own"):
            fields = {"allow": ["list", "send", "reply"], **fields}
        peers = node.settings["federation"].get("peers", [])
        node.configure(federation={"peers": [*peers, {**self.way(node, other), **fields}]})

    def way(self, node: Node, other: str) -> dict[str, str]:
        return {"card": str(self.cards[other])}

    def pair(self, *nodes: Node, own: bool = False) -> None:
        for one, other in permutations(nodes, 2):
            self.trust(one, other.name, own=own)

    def paired(self, *names: str, own: bool = False, **settings) -> list[Node]:
        """Running, and each a peer of all the others."""
        nodes = [self.node(name, **settings) for name in names]
        self.pair(*nodes, own=own)
        self.start(*nodes)
        return nodes

    def start(self, *nodes: Node) -> None:
        """Returns once they reach those of their peers that are among them."""
        with ThreadPoolExecutor() as pool:
            list(pool.map(lambda node: node.start(prefix=self.prefixes.get(node.name, ())), nodes))
        names = {node.name for node in nodes}
        for node in nodes:
            wait_for_peers(node, lambda peer: peer["reachable"] or peer["name"] not in names)

    def fuse(self, node: Node) -> Fuse:
        """Call before the node starts."""
        fuse = Fuse(self, node)
        self.prefixes[node.name] = sys.executable, str(Path(__file__).with_name("fused.py")), str(fuse.file)
        return fuse


class PipedNet(Net):
    """Of each two nodes, the one that was made first runs a command that leads to the other."""

    def __init__(self, new_node) -> None:
        super().__init__(new_node, None)
        self._nodes: dict[str, Node] = {}

    def node(self, name: str, **settings) -> Node:
        self._nodes[name] = node = self._new_node(name, **settings)
        key = new_key(node.world.root / "node.key")
        node.configure(federation={"key_file": str(key.file)})
        self.cards[name] = Card(name, (), key.certificate, is_piped=True)
        return node

    def way(self, node: Node, other: str) -> dict[str, str]:
        order = list(self._nodes)
        if order.index(node.name) < order.index(other):
            return {"via": command_to(self._nodes[other].world), "name": other}
        return super().way(node, other)


def command_to(world: World) -> str:
    """The simplest command that leads to another machine."""
    return shlex.join(["env", "-i", *(f"{name}={value}" for name, value in world.env.items())])


class Fuse:
    """Kills a node's daemon at a chosen step. See fused.py."""

    def __init__(self, net: Net, node: Node) -> None:
        self._net, self._node, self.file = net, node, node.world.root / "fuse"

    def arm(self, *step: str) -> None:
        draft = self.file.with_suffix(".draft")
        draft.write_text(json.dumps(step))
        draft.replace(self.file)

    def wait_and_restart(self) -> None:
        assert self._node.process.wait(PATIENCE) == -9
        assert not self.file.exists()
        self._node.start(prefix=self._net.prefixes[self._node.name])


def wait_for_peers(node: Node, check) -> None:
    wait(lambda: all(map(check, node.call("peer_list")["peers"])), what=lambda: str(node.call("peer_list")))


def texts(node: Node, mailbox: str, count: int) -> list[str]:
    """Wait for this many messages in a mailbox. More than that fails the caller's comparison."""
    got: list[str] = []

    def enough() -> bool:
        got.extend(one["text"] for one in node.call("inbox", from_=mailbox, wait=1)["messages"])
        return len(got) >= count

    wait(enough, what=lambda: f"{count} messages for {mailbox}, not {got}")
    return got


def bodies(session) -> list[str]:
    """The texts that a stand-in has been given, without their frames."""
    return [re.search(r"^\[xmsg\] (.*)", mail, re.MULTILINE)[1] for mail in session.mail()]


def park(node: Node, session) -> None:
    session.stop()
    node.wait_status(session.id, "parked")
