"""xmsg's command as the person types it. `Node.run` counts as a script of theirs, which may do less."""

import json
import shlex

from tests.rig.mcp_client import Refused
from tests.rig.model import Json
from tests.rig.node import Node
from tests.rig.world import PATIENCE, Env, wait


def typed(node: Node, *args: str, env: Env | None = None) -> str:
    """Run `xmsg ARGS` from an interactive shell in a terminal of its own, and return what it prints."""
    world = node.world
    name = world.unique("typed")
    script, printed = world.root / f"{name}.sh", world.root / f"{name}.out"
    script.write_text(f"xmsg {shlex.join(args)} >{printed}.draft 2>&1\nmv {printed}.draft {printed}\n")
    shell = ["bash", "--norc", "--noprofile", "-i", str(script)]
    world.run("tmux", "-f", "/dev/null", "-L", name, "new-session", "-d", *shell, env=env)
    wait(printed.exists, 3 * PATIENCE, "the person's command")
    return printed.read_text()


def cli(node: Node, *args: str, env: Env | None = None) -> Json:
    """As `Node.cli`."""
    result = json.loads(typed(node, *args, "--json", env=env))
    if result.get("status") == "error":
        raise Refused(result)
    return result
