"""Costs that must not grow with what a busy machine has many of: sessions, waits, parked conversations, recipients."""

import json
import os
import signal
import socket
import sys
import time
import uuid
from contextlib import ExitStack, contextmanager
from functools import partial

from bench.speed.kit import TEXT, Row, machine, medians, ms, timed
from tests.federation.net import Net
from tests.plugin.conftest import Plugin
from tests.rig import standin_claude
from tests.rig.model import Gate, say
from tests.rig.node import Node, only, refused
from tests.rig.world import World, wait
from xmsg.system import processes

SETTLE = 0.25  # for the daemon to hear of a turn's last change
# Each child attaches as a plugin with one session, and then keeps that connection open as `sleep`.
PLUGINS = """
import json, os, socket, sys, time
for number in range(int(sys.argv[2])):
    if not os.fork():
        link = socket.socket(socket.AF_UNIX)
        link.connect(sys.argv[1])
        hello = {"harness": {"name": "bird"}, "sessions": [{"id": f"crowd-{number}", "status": "idle"}]}
        link.sendall(json.dumps({"action": "attach", "adapter": "plugin", **hello}).encode() + b"\\n")
        link.set_inheritable(True)
        os.execvp("sleep", ["sleep", "3600"])
time.sleep(3600)
"""


def cpu(node, action, settle=0.0):
    """An action that returns the CPU time which the daemon spent on `action`."""
    clock = ~node.process.pid << 3 | 2  # as clock_getcpuclockid(3) makes it

    def measure():
        before = time.clock_gettime(clock)
        action()
        time.sleep(settle)
        return time.clock_gettime(clock) - before

    return measure


def compared(setup, sizes, times):
    """For each action that `setup` yields by name, its median on a machine of each size."""
    with ExitStack() as stack:
        machines = [stack.enter_context(setup(stack.enter_context(machine()).start(), size)) for size in sizes]
        return {name: medians([actions[name] for actions in machines], times) for name in machines[0]}


def ratio(what, few, many, at_most):
    return Row(what, f"{ms(few)}, {ms(many)} of CPU", many / few, "×", at_most)


def wait_for_sessions(node, count):
    wait(lambda: sum(row["kind"] == "session" for row in node.call("list")["recipients"]) == count)


def ask(node, session):
    """The turn lasts long enough for the daemon to see the session busy."""
    gate = Gate(say("the answer"))
    with node.connect() as asker:
        asker.write({"action": "send", "to": session.id, "text": node.world.script(gate), "wait": 30, "from": "asker"})
        wait(gate.reached.is_set)
        time.sleep(SETTLE)
        gate.open()
        assert only(asker.read()["replies"])["text"] == "the answer"


@contextmanager
def claude_sessions(node, count):
    """One stand-in, and registry entries like its own, each for a live `sleep`."""
    receiver, registry = standin_claude.start(node), node.world.home / ".claude/sessions"
    entry = json.loads((registry / f"{receiver.pid}.json").read_text())
    with socket.socket(socket.AF_UNIX) as inbox:
        inbox.bind(path := f"{os.path.dirname(entry['messagingSocketPath'])}/crowd.sock")
        inbox.listen(4 * count)
        node.stop()
        for number in range(count - 1):
            pid, start = processes.find(node.world.spawn("sleep", "3600").pid)
            own = {"pid": pid, "procStart": start, "sessionId": str(uuid.uuid4()), "name": f"Task {number}"}
            (registry / f"{pid}.json").write_text(json.dumps(entry | own | {"messagingSocketPath": path}))
        wait_for_sessions(node.start(), count)
        yield {"Claude Code": cpu(node, partial(ask, node, receiver), SETTLE)}


@contextmanager
def plugin_sessions(node, count, *, in_one_process=False, event="sessions"):
    others = [{"id": f"crowd-{number}", "status": "idle"} for number in range(count - 1) if in_one_process]
    node.world.spawn(sys.executable, "-S", "-c", PLUGINS, str(node.socket), str(count - 1 - len(others)))
    plugin = Plugin(node)
    plugin.attach({"id": "receiver", "status": "idle"}, *others)
    wait_for_sessions(node, count)
    unchanged = others if event == "sessions" else []

    def deliver():
        with node.connect() as asker:
            asker.write({"action": "send", "to": "receiver", "text": TEXT, "wait": 30, "from": "asker"})
            offer = plugin.expect("deliver")
            plugin.announce({"id": "receiver", "status": "busy"}, *unchanged, event=event)
            plugin.answer(offer, state="seen")
            trace = plugin.expect("trace")
            plugin.announce({"id": "receiver", "status": "idle"}, *unchanged, event=event)
            plugin.answer(trace, state="ended", answer="the answer")
            plugin.answer(plugin.expect("trace"), state="ended", answer="the answer")  # a script gets no notice
            assert only(asker.read()["replies"])["text"] == "the answer"

    name = f"all in one plugin, which writes `{event}`" if in_one_process else "each with its plugin"
    yield {name: cpu(node, deliver, SETTLE)}


def sessions():
    in_one = [partial(plugin_sessions, in_one_process=True, event=event) for event in ("changed", "sessions")]
    for setup in (claude_sessions, plugin_sessions, *in_one):
        for name, times in compared(setup, (10, 1000), 10).items():
            yield ratio(f"One delivery and its answer, with 10 and 1,000 live sessions: {name}", *times, 1.5)


@contextmanager
def open_waits(node, count):
    """Half of them are between the same two as the one that is measured, and each of the others has its own asker."""
    session = standin_claude.start(node)
    with ExitStack() as stack:
        asker, worker = (stack.enter_context(node.connect()) for _ in range(2))
        worker.call("inbox", from_="worker")
        for number in range(count):
            sender = f"asker{number}" if number % 2 else "asker"
            request = {"action": "send", "to": "worker", "text": TEXT, "wait": 600, "from": sender}
            stack.enter_context(node.connect()).write(request)
            worker.call("inbox", from_="worker", wait=30)

        def reply():
            asker.write({"action": "send", "to": "worker", "text": TEXT, "wait": 30, "from": "asker"})
            request = only(worker.call("inbox", from_="worker", wait=30)["messages"])
            worker.call("reply", message_id=request["message_id"], text="the reply", from_="worker")
            assert only(asker.read()["replies"])["text"] == "the reply"

        yield {
            "a mailbox": cpu(node, reply, SETTLE),
            "a session": cpu(node, partial(ask, node, session), SETTLE),
        }


def waits():
    for name, times in compared(open_waits, (50, 500), 10).items():
        yield ratio(f"One wait and its reply from {name}, with 50 and 500 open", *times, 1.5)


@contextmanager
def parked_conversations(node, count):
    """Ten to a git repository. The oldest is the one that is written to."""
    conversations = []
    for number in range(count):
        git = node.world.work / f"project{number // 10}/.git"
        git.mkdir(parents=True, exist_ok=True)
        (git / "HEAD").write_text(f"ref: refs/heads/feature-{number // 10}\n")
        title = f"Review the parser, part {number}"
        conversations.append({"id": str(uuid.uuid4()), "status": "idle", "title": title, "cwd": str(git.parent)})
    plugin = Plugin(node)
    plugin.attach(conversations[0])
    for first in range(1, count, 200):
        plugin.announce(*conversations[first : first + 200])
    plugin.announce({"id": "last", "status": "idle"})
    wait(lambda: [row for row in node.call("list")["recipients"] if row["address"] == node.address("last")])
    plugin.kill()
    wait_for_sessions(node, 0)
    with node.connect() as connection:

        def send(word):
            result = connection.call("send", to=word, text=TEXT, fyi=True, from_="script")
            assert only(result["messages"])["address"] == node.address(conversations[0]["id"])

        def mistype():
            with refused("not_found") as refusal:
                send(f"Reveiw the parser, part {count - 1}")
            assert refusal.value.error["candidates"][0] == node.address(conversations[-1]["id"])

        yield {
            "id": cpu(node, partial(send, conversations[0]["id"]), 0.01),
            "A send by title": cpu(node, partial(send, conversations[0]["title"]), 0.01),
            "A typo": cpu(node, mistype, 0.01),
        }


def parked():
    times = compared(parked_conversations, (10, 10_000), 30)
    _, by_id = times.pop("id")
    for name, (few, many) in times.items():
        yield ratio(f"{name}, with 10 and 10,000 parked conversations", few, many, 2)
        yield ratio("A send by id and the same, both with 10,000", by_id, many, 2)


def frozen_peer():
    def send(count):
        with ExitStack() as stack:
            net = Net(lambda name: Node(stack.enter_context(World()), name), None)
            here, there = net.paired("here", "there")
            there.process.send_signal(signal.SIGSTOP)
            stack.callback(there.process.send_signal, signal.SIGCONT)
            return timed(lambda: here.call("send", to=[f"box{number}@there" for number in range(count)], text=TEXT))

    one, eight = send(1), send(8)
    yield Row("A send to 1 and to 8 recipients on a frozen peer", f"{one:.3g} s, {eight:.3g} s", eight / one, "×", 1.1)
