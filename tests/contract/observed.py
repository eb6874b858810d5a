"""A node's public surface, as far as it shows from outside. Each function takes a node with no daemon yet.

What is asked is written down beside what is answered, so dropping a step or a field here fails too.
"""

import json
import sys
import threading
from contextlib import suppress
from pathlib import Path

from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey

from tests.contract.compare import Shapes, accepted
from tests.contract.releases import ROOT
from tests.federation.net import LOOPBACK, free_port
from tests.plugin.conftest import Plugin
from tests.rig.node import message_id
from tests.rig.world import PATIENCE, read_jsonl, wait


def give_key(node, number):
    """A key that follows from the number, and so is no secret."""
    form = serialization.Encoding.PEM, serialization.PrivateFormat.PKCS8, serialization.NoEncryption()
    file = node.world.root / "node.key"
    file.write_bytes(Ed25519PrivateKey.from_private_bytes(bytes([number]) * 32).private_bytes(*form))
    node.configure(federation={"key_file": str(file)})


def _card_of_nobody(node):
    """Also makes the node ready to pair."""
    give_key(node, 3)
    node.configure(node="desk", federation={"listen": f"{LOOPBACK}:{free_port()}"})
    card = node.cli("peer", "card")["card"]
    give_key(node, 4)
    node.configure(node=node.name, federation={"listen": f"{LOOPBACK}:{free_port()}"})
    return card


def declared(node, source=""):
    path = ":".join(str(folder) for folder in (source, ROOT) if folder)
    return json.loads(node.world.run(sys.executable, "-m", "tests.contract.declared", env={"PYTHONPATH": path}))


def mcp(node):
    node.start()
    clients = {"xmsg mcp": node.mcp("--name", "agent"), "xmsg mcp --reply-only": node.mcp("--reply-only")}
    found = {
        f"{command}: {name}": accepted(tool["inputSchema"])
        for command, client in clients.items()
        for name, tool in client.tools().items()
    }
    shapes = Shapes()

    def call(tool, subject="", **arguments):
        client = clients["xmsg mcp"]
        result = client.finish(client.begin_call(tool, arguments))["result"]
        shapes.note(subject or tool, {"isError": True} if result.get("isError") else {})
        return shapes.note(subject or tool, json.loads(result["content"][0]["text"]))

    node.call("inbox", from_="box")
    call("list")
    asked = message_id(call("send", to="box", text="a question"))
    node.call("reply", message_id=asked, text="an answer", from_="box")
    call("replies", message_id=asked, wait=PATIENCE)
    question = node.send(call("inbox")["address"], "another question", from_="box")
    call("inbox", wait=PATIENCE)
    call("reply", message_id=question, text="another answer")
    call("send", "a refusal", to="nobody-at-all", text="hello")
    return found | {f"result of {subject}": shape for subject, shape in shapes.items()}


def command_line(node):
    """What `--json` prints, and the exit status."""
    shapes, card = Shapes(), _card_of_nobody(node)
    env = {"PATH": f"{node.world.bin}:{Path(sys.executable).parent}"}  # no real harness, wherever this runs

    def run(command, *arguments, subject=""):
        done = node.run(*command.split(), *arguments, "--json", env=env)
        shapes.note(subject or command, {f"(exits with {done.returncode})": None})
        return shapes.note(subject or command, json.loads(done.stdout))

    def stream(command, *arguments):
        output = node.world.root / node.world.unique("output")
        node.world.spawn("xmsg", *command.split(), *arguments, "--json", log=output)
        shapes.note(command, wait(lambda: read_jsonl(output), what=output.read_text)[0])

    run("list", subject="with no daemon")
    node.start()
    run("install", "claude")
    run("doctor")
    run("uninstall", "claude")
    node.call("inbox", from_="box")
    asked = message_id(run("send", "box", "a question"))
    run("inbox", "--from", "box")
    run("reply", asked, "an answer", "--from", "box")
    run("replies", asked)
    run("show", asked)
    run("cancel", node.send("box", "never mind", from_="hasty"))
    run("send", "nobody-at-all", "hello", subject="a refusal")
    for command in ("list", "whoami", "log", "status", "stop", "resume", "peer card"):
        run(command)
    node.send("box", "for the listener")
    stream("listen", "box")
    stream("log --follow")
    stream("hud", "--no-open")
    run("peer add", card)
    run("peer list")
    run("peer remove", "desk")
    return shapes


def socket(node):
    """The actions, each with all its fields and with the fewest; the events; and what a plugin is asked."""
    shapes, card = Shapes(), _card_of_nobody(node)
    node.start()

    def call(action, subject="", over=node, **fields):
        frame = {name.rstrip("_"): value for name, value in fields.items()}
        shapes.note(f"{subject or action}: request", frame)
        with over.connect() as connection:
            connection.write({"action": action, **frame})
            answer = connection.read()
        assert subject or answer["status"] == "ok", (action, frame, answer)  # or its other calls would cover for it
        return shapes.note(f"{subject or action}: answer", answer)

    with node.connect() as events:
        shapes.note("events: answer", events.call("events"))
        _between_mailboxes(call, node, shapes)
        _with_a_plugin(call, node, shapes)
        call("peer_add", card=card)
        call("peer_add", card=card, name="desk", own=True, allow=["list", "send", "reply"])
        call("peer_list")
        call("list", "list with a peer away")
        call("peer_remove", name="desk")
        call("stop")
        call("stop", text="enough")
        call("send", "send while stopped", to="box", text="hello", from_="script")
        call("resume")
        last = node.send("box", "the last message")
        while (event := events.read()).get("message", {}).get("message_id") != last:
            if event["event"] == "recipient":
                event["recipient"]["status"] = "idle"  # which others show on the way depends on timing
            shapes.note(f"event {event['event']}", event)
    return shapes


def _between_mailboxes(call, node, shapes):
    call("whoami")
    for name in ("box", "other"):
        call("inbox", from_=name)
    header = {"idempotency_key": "key", "confirm": "write", "context": {"cwd": "/", "env": {"PATH": ""}}, "meta": {}}
    asked = message_id(call("send", to="box", text="a question", wait=0.01, fyi=False, as_agent="", **header))
    call("send", "send with a used key", to="box", text="another text", **header)
    call("log", waiting=True, from_="box")
    call("inbox", wait=1, from_="box")
    call("reply", message_id=asked, text="an answer", from_="box")
    call("replies", message_id=asked, wait=PATIENCE)
    call("replies", message_id=asked)
    call("reply", message_id=asked, text="and more", wait=0.01, from_="box")
    call("inbox")
    call("show", message_id=asked)
    call("cancel", message_id=node.send("box", "never mind", from_="hasty"))
    call("send", to=["box", "other"], text="for both", fyi=True)
    taken = call("listen", name="box", confirm="ack")["messages"]
    call("listen", name="box", wait=0.01, ack=[one["message_id"] for one in taken])
    call("ack", message_ids=[])
    call("ack", message_ids=[], name="box")
    for tool in call("tools")["tools"]:
        shapes[f"tools: {tool['name']}"] = accepted(tool["inputSchema"])
    call("tools", reply_only=True)
    call("send", "send to nobody", to="nobody-at-all", text="hello")
    call("send", "send with no text", to="box")


def _with_a_plugin(call, node, shapes):
    plugin, record = Plugin(node), {}
    polly = {"id": "polly", "status": "idle", "title": "Polly", "cwd": "/nest", "mark": "7", "prompted": "1"}
    kea = {"id": "kea", "status": "waiting", "reason": "a question"}

    def serve():
        with suppress(OSError, ValueError):
            while request := plugin.link.read():
                shapes.note(f"plugin request {request['request']}", request)
                if request["request"] == "start":
                    plugin.announce(polly, kea, {"id": "chick", "status": "busy"})
                    plugin.answer(request, session="chick", attach="bird open chick")
                    continue
                if request["request"] == "deliver":
                    record[request["message_id"]] = {"state": "ended", "text": request["text"], "answer": "cracker"}
                plugin.answer(request, **record.get(request["message_id"], {"state": "absent"}))

    shapes.note("attach: answer", plugin.attach(polly, kea, features=["start"]))
    (server := threading.Thread(target=serve, daemon=True)).start()
    node.wait_status("polly", "idle")
    asked = node.send("polly", "a question", from_="script")
    node.wait_state(asked, "answered")
    call("replies", message_id=asked, wait=PATIENCE, from_="script")
    call("send", over=plugin, to="kea", text="from a session", meta={"xmsg/session": "polly"})
    call("send", over=plugin, to="box", text="from a session", meta={"xmsg/session": "polly"})
    call("inbox", from_="box")
    call("whoami", over=plugin, meta={"xmsg/session": "polly"})
    call("resume", "resume by an agent", over=plugin, meta={"xmsg/session": "polly"})
    call("whoami", "whoami by no known session", over=plugin)
    call("log", limit=100, text=True)
    call("log")
    call("list")
    call("list", query="polly", harness="bird", node=node.name, parked=True)
    call("status")
    call("start", harness="bird", text="a task", cwd=str(node.world.work), title="Chick")
    call("start", harness="bird", text="another task", context={"cwd": str(node.world.work)})
    polly["prompted"] = "2"  # resets its chain
    plugin.announce(polly, kea)
    node.wait_status("chick", "parked")

    child = {"over": plugin, "meta": {"xmsg/session": "polly"}, "agent_id": "a1"}
    call("subagent", event="start", **child)
    call("subagent", event="bind", agent_type="Explore", name="scout", **child)
    call("subagent", "subagent send", event="send", text="for the child", **child)
    call("subagent", event="stop", **child)
    call("hook", harness="claude", payload={})
    call("hook", harness="claude", payload={}, event="")
    plugin.kill()
    server.join(PATIENCE)
    for connection in plugin.connections:
        connection.close()


OBSERVED = {"mcp": mcp, "json": command_line, "socket": socket}
