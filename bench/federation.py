"""Twenty nodes on one NATS server. As root from the top of the checkout, after scripts/test has run once:

    PATH=$PWD/.venv-test/bin:$PATH tests/rig/sandbox python3 bench/federation.py

Every node is a peer of every other. A node on its own, a pair on the direct link and a pair linked through a real sshd
run beside them, and the four take turns, so that the ratios hold even on a busy machine.
"""

import argparse
import random
import statistics
import sys
import time
from collections.abc import Callable
from contextlib import ExitStack
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[1]))

import psutil

from tests.federation.far_ends import Sshd
from tests.federation.net import Broker, Net, texts, wait_for_peers
from tests.rig.node import Node
from tests.rig.world import World

_TEXT = "Please review the change on this branch. " * 25  # about 1 kB
_REST = 0.05  # seconds between samples, in which the last one's reports flow back
_BURST = 500
_IDLE = 10.0  # seconds


def timed(action: Callable[..., object], *arguments: object) -> float:
    began = time.perf_counter()
    action(*arguments)
    return time.perf_counter() - began


def carry(sender: Node, receiver: Node, count: int = 1) -> None:
    """From the first send until a mailbox on the other node has taken the last."""
    for _ in range(count):
        sender.send(receiver.address("box"), _TEXT, from_="bench")
    assert texts(receiver, "box", count) == [_TEXT] * count


def cpu(nodes: list[Node]) -> float:
    """Seconds so far, for each node."""
    return statistics.mean(sum(psutil.Process(node.process.pid).cpu_times()[:2]) for node in nodes)


def megabytes(pid: int) -> float:
    return psutil.Process(pid).memory_info().rss / 1e6


def paired_over_ssh(near: Node, far: Node) -> list[Node]:
    sshd = Sshd(near.world, far.world)
    near.call("peer_add", via=sshd.command, variables=sshd.agent(near.world.root / "agent"), own=True)
    return [near, far]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--nodes", type=int, default=20)
    parser.add_argument("--samples", type=int, default=200)
    options = parser.parse_args()
    with ExitStack() as worlds:

        def new_node(name: str) -> Node:
            return Node(worlds.enter_context(World()), name, sends_per_minute=0, notify=False)

        net = Net(new_node, broker := Broker(worlds.enter_context(World())))
        team = [net.node(f"node{number}") for number in range(options.nodes)]
        net.pair(*team)
        for node in team:
            node.start()
        groups = {
            "alone": [new_node("alone").start()],
            "direct": Net(new_node, None).paired("a", "b"),
            "ssh": paired_over_ssh(new_node("near").start(), new_node("far").start()),
            "NATS": team,
        }
        for node in (node for nodes in groups.values() for node in nodes):
            wait_for_peers(node, lambda peer: peer["reachable"])
            node.call("inbox", from_="box")
        measure(groups, options.samples)
        listing = statistics.median(timed(team[0].call, "list") for _ in range(20))
        print(f"list across {len(team)} nodes: {listing * 1000:.0f} ms; server: {megabytes(broker.process.pid):.0f} MB")
        print(f"{psutil.cpu_count()} cores, load average {psutil.getloadavg()[0]:.1f}")


def measure(groups: dict[str, list[Node]], samples: int) -> None:
    choose = random.Random(0)

    def pair(nodes: list[Node]) -> list[Node]:
        return choose.sample(nodes, 2) if len(nodes) > 1 else nodes * 2

    latencies: dict[str, list[float]] = {name: [] for name in groups}
    for _ in range(samples):
        for name, nodes in groups.items():
            latencies[name].append(1000 * timed(carry, *pair(nodes)))
            time.sleep(_REST)
    before = {name: cpu(nodes) for name, nodes in groups.items()}
    time.sleep(_IDLE)
    idle = {name: 100 * (cpu(nodes) - before[name]) / _IDLE for name, nodes in groups.items()}
    rows = {
        "latency, median (ms)": {name: statistics.median(times) for name, times in latencies.items()},
        "latency, 95th (ms)": {name: statistics.quantiles(times, n=20)[-1] for name, times in latencies.items()},
        "memory per node (MB)": {
            name: statistics.mean(megabytes(node.process.pid) for node in nodes) for name, nodes in groups.items()
        },
        "idle CPU (% of a core)": idle,
        "one sender (messages/s)": {
            name: _BURST / timed(carry, *pair(nodes), _BURST) for name, nodes in groups.items()
        },
    }
    print(" " * 24, *(f"{f'{name} ({len(nodes)})':>18}" for name, nodes in groups.items()))
    for label, row in rows.items():
        ratios = {name: f"{value / row['alone']:.2f}x" if row["alone"] else "-" for name, value in row.items()}
        print(f"{label:24}", *(f"{value:10.1f} {ratios[name]:>7}" for name, value in row.items()))


if __name__ == "__main__":
    main()
