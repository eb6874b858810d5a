"""What the rows share: scratch machines with a real disk, timing, and the table's rows."""

import statistics
import subprocess
import tempfile
import time
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

from tests.rig.node import Node
from tests.rig.world import World

TEXT = "x" * 200


class Row(NamedTuple):
    what: str
    measured: str
    value: float
    unit: str
    at_most: float | None = None
    at_least: float | None = None

    def __str__(self):
        target, met = "", ""
        if self.at_most is not None:
            target, met = f"at most {self.at_most:g}{self.unit}", "yes" if self.value <= self.at_most else "**no**"
        if self.at_least is not None:
            target, met = f"at least {self.at_least:g}{self.unit}", "yes" if self.value >= self.at_least else "**no**"
        return f"| {self.what} | {self.measured} | {self.value:.3g}{self.unit} | {target} | {met} |"


@contextmanager
def machine(**settings):
    """A Node with no daemon yet. Its databases are on disk: the sandbox's /tmp is memory, where fsync is free."""
    with tempfile.TemporaryDirectory(dir="/var/tmp") as disk, World() as world:
        node = Node(world, passes=0, sends_per_minute=0, max_queue=0, notify=False, **settings)
        node.state = Path(disk, "xmsg")
        world.env |= {"XMSG_STATE_DIR": str(node.state), "HCOM_DIR": f"{disk}/hcom", "BENCH_DISK": disk}
        yield node


def timed(action):
    began = time.perf_counter()
    action()
    return time.perf_counter() - began


def medians(actions, times):
    """Of what each action returns. They take turns, so that a noisy moment falls on all alike."""
    rounds = [[action() for action in actions] for _ in range(times + times // 10)][times // 10 :]
    return [statistics.median(column) for column in zip(*rounds, strict=True)]


def process(world, *argv, stdin=b""):
    """An action that runs a command, and returns how long that took."""
    options = {"input": stdin, "env": world.env, "cwd": world.work, "capture_output": True, "check": True}
    return lambda: timed(lambda: subprocess.run(argv, **options))


def ms(seconds):
    return f"{seconds * 1000:.3g} ms"
