"""For tests of consultants: a repository with uncommitted work, and a program that stands in for a harness."""

from __future__ import annotations

import json
from pathlib import Path
from typing import Any, NamedTuple

import psutil

from tests.rig.model import Json
from tests.rig.node import Node
from tests.rig.world import Env, World, wait

COMMITTED, ON_THE_BRANCH, UNCOMMITTED = "price = 1\n", "tax = 2\n", "discount = 3\n"
RULE = "Every price is in cents."


def git(world: World, *args: str, cwd: Path | None = None) -> str:
    return world.run("git", "-c", "user.name=Test", "-c", "user.email=test@example.org", *args, cwd=cwd)


def make_project(world: World) -> None:
    """Make `world.work` a repository, on a branch with one commit and one uncommitted change."""
    shop = world.work / "shop.py"
    git(world, "init", "--quiet", "--initial-branch=main")
    (world.work / "AGENTS.md").write_text(RULE)
    shop.write_text(COMMITTED)
    git(world, "add", ".")
    git(world, "commit", "--quiet", "--message=Open the shop")
    git(world, "switch", "--quiet", "--create", "taxes")
    shop.write_text(COMMITTED + ON_THE_BRANCH)
    git(world, "commit", "--quiet", "--all", "--message=Add a tax")
    shop.write_text(COMMITTED + ON_THE_BRANCH + UNCOMMITTED)


def leftovers(world: World, *spared: int) -> list[str]:
    """The command lines of all that runs in this World, but for these processes and their descendants."""
    found = []
    for process in world.processes():
        try:
            if not {process.pid, *(parent.pid for parent in process.parents())} & {*spared}:
                found.append(" ".join(process.cmdline()))
        except psutil.NoSuchProcess:
            continue
    return found


def call_from_project(node: Node, action: str, env: Env | None = None, **fields: Any) -> Json:
    """A call on the socket that says where it comes from, as the command line does."""
    context = {"cwd": str(node.world.work), "environ": node.world.environ(env)}
    return node.call(action, context=context, **fields)


_PI = """\
run=$(mktemp -d {root}/runs/XXXXXX)
printf '%s\\n' "$@" > "$run/arguments"
printf %s "$SECRET" > "$run/secret"
printf %s "$PI_CODING_AGENT_DIR" > "$run/account"
cat > "$run/prompt"
echo "$run" >> {root}/runs/order
while [ -e {root}/runs/hold ]; do sleep 0.05; done
echo '{{"type": "session", "id": "pi-conversation"}}'
cat {root}/runs/answer
"""


class Run(NamedTuple):
    arguments: list[str]
    secret: str  # the variable SECRET
    account: str
    prompt: str


class StandInPi:
    """A `pi` that notes how it was run, and prints what the real one would."""

    def __init__(self, world: World) -> None:
        self._folder = world.root / "runs"
        self._folder.mkdir()
        (self._folder / "order").touch()
        self.says("Looks fine.")
        world.program("pi", _PI.format(root=world.root))

    def says(self, text: str = "", *, error: str = "") -> None:
        message = {
            "role": "assistant",
            "content": [{"type": "text", "text": text}],
            "usage": {"input": 700, "cacheRead": 300, "output": 20},
            **({"stopReason": "error", "errorMessage": error} if error else {"stopReason": "stop"}),
        }
        (self._folder / "answer").write_text(json.dumps({"type": "message_end", "message": message}) + "\n")

    def hold(self) -> None:
        """Runs do not answer until `release`."""
        (self._folder / "hold").touch()

    def release(self) -> None:
        (self._folder / "hold").unlink()

    @property
    def runs(self) -> list[Run]:
        found = []
        for folder in map(Path, (self._folder / "order").read_text().splitlines()):
            arguments, *others = ((folder / name).read_text() for name in Run._fields)
            found.append(Run(arguments.splitlines(), *others))
        return found

    def wait_for_runs(self, count: int) -> None:
        wait(lambda: len(self.runs) >= count, what=f"{count} runs of pi")
