"""Records a release: `tests/rig/sandbox python -m tests.contract.record COMMIT`, with the tests' Python on PATH.

First add what is new in it to observed.py and examples.json. A folder that is there already is never written to.
"""

import asyncio
import json
import subprocess
import sys
import tempfile
from contextlib import ExitStack
from pathlib import Path

import nats

from tests.contract import observed, releases
from tests.federation.net import Broker
from tests.rig.node import Node
from tests.rig.world import PATIENCE, World


def wire(new_node):
    """Two cards, and what the one node posts to a broker for the other."""
    sender, receiver = new_node("old"), new_node("new")
    broker, cards, text = Broker(sender.world), {}, "Grüße from the release 😀"
    for number, node in enumerate((sender, receiver), 1):
        observed.give_key(node, number)
        node.configure(federation={"nats": broker.url})
        cards[node.name] = node.cli("peer", "card")
    for node, other in ((sender, receiver), (receiver, sender)):
        node.configure(reply_ttl="36500d", federation={"peers": [{"card": cards[other.name]["card"]}]})

    async def listen():
        async with await nats.connect(broker.url) as client:
            posts = await client.subscribe(f"xmsg.mail.{cards['new']['key']}.*")
            await client.flush()
            message = sender.start().send("user@new", text, from_="script")
            assert receiver.start().call("inbox", wait=PATIENCE)["messages"]
            await client.flush()
            return message, [await posts.next_msg() for _ in range(posts.pending_msgs)]

    message, frames = asyncio.run(listen())
    receiver.stop()
    receiver.configure(federation={"listen": "0.0.0.0:7777", "address": "new.example.org:7777"})
    direct = receiver.cli("peer", "card")
    return {
        "cards": cards | {"new, with an address": direct},
        "frames": [{"subject": frame.subject, "hex": frame.data.hex()} for frame in frames],
        "mail": {"message_id": message, "from": "script@old", "text": text, "purpose": "request"},
    }


def main(commit):
    git = ["git", "-C", releases.ROOT, "rev-parse", "--verify", f"{commit}^{{commit}}"]
    commit = subprocess.check_output(git, text=True).strip()
    with ExitStack() as stack:
        source = releases.export(commit, stack.enter_context(tempfile.TemporaryDirectory()))

        def new_node(name="here"):
            node = Node(stack.enter_context(World()), name)
            releases.install(node.world, source)
            return node

        folder = releases.FOLDER / new_node().run("--version").stdout.split()[-1]
        if folder.exists():
            sys.exit(f"{folder} is recorded already.")
        parts = {name: observe(new_node()) for name, observe in observed.OBSERVED.items()}
        parts |= {"release": {"commit": commit}, "declared": observed.declared(new_node(), source)}
        parts["wire"] = wire(new_node)
        examples = parts["examples"] = json.loads(Path(__file__).with_name("examples.json").read_text())
        examples["settings"]["federation"]["peers"][0]["card"] = parts["wire"]["cards"]["old"]["card"]
        for name, harness in examples["programs.xmsg"]["harnesses"].items():
            harness["skip"] = sorted({one["piece"] for one in new_node().cli("install", name, "--dry-run")["changes"]})
    folder.mkdir(parents=True)
    for name, part in parts.items():
        (folder / f"{name}.json").write_text(dumps(part) + "\n")


def dumps(value, indent=""):
    """JSON in which whatever fits on a line is on one."""
    line = json.dumps(value, sort_keys=True, ensure_ascii=False)
    if len(line) < 90 or not isinstance(value, dict):
        return line
    rows = (f"{indent}  {json.dumps(key)}: {dumps(value[key], indent + '  ')}" for key in sorted(value))
    return "{\n" + ",\n".join(rows) + f"\n{indent}}}"


if __name__ == "__main__":
    main(*sys.argv[1:])
