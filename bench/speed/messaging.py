"""Latency and throughput: each system as its agents use it."""

import json
import os
import select
import subprocess
import sys
import threading
import time
from pathlib import Path

from bench.speed.kit import TEXT, Row, machine, medians, ms
from tests.rig.node import Connection
from tests.rig.world import wait

SENDERS, SECONDS, ROUNDS = 8, 2, 7
SETTLE = 0.02  # for a receiver to be waiting again


class Agent:
    """An `xmsg mcp`, driven with no thread in between."""

    def __init__(self, node, name):
        self.process = node.world.adopt(spawn(node.world, "xmsg", "mcp", "--name", name))
        self.request(
            "initialize", protocolVersion="2025-11-25", capabilities={}, clientInfo={"name": "", "version": ""}
        )
        self.read()
        self._write(method="notifications/initialized")
        self._write(id=0, method="tools/list")
        assert self.read()["tools"]

    def request(self, method, **params):
        self._write(id=time.monotonic_ns(), method=method, params=params)

    def begin(self, tool, **arguments):
        self.request("tools/call", name=tool, arguments=arguments)

    def read(self):
        result = json.loads(self.process.stdout.readline())["result"]
        assert not result.get("isError"), result
        return result.get("structuredContent", result)

    def _write(self, **frame):
        self.process.stdin.write(json.dumps({"jsonrpc": "2.0", **frame}).encode() + b"\n")
        self.process.stdin.flush()


def spawn(world, *argv):
    return subprocess.Popen(argv, stdin=subprocess.PIPE, stdout=subprocess.PIPE, env=world.env, cwd=world.work)


def listen(node):
    listener = node.world.adopt(spawn(node.world, "xmsg", "listen", "bobo"))
    node.wait_status("bobo")
    return listener.stdout


def start_floor(world):
    """Returns its socket, and the connection of its one listener."""
    path = world.runtime / "floor.sock"
    world.spawn(
        sys.executable, str(Path(__file__).with_name("floor.py")), str(path), f"{world.env['BENCH_DISK']}/floor"
    )
    wait(path.exists)
    listener = Connection(path)
    listener.call("listen", name="bobo")
    return path, listener


def hcom_send(world, sender):
    return spawn(world, "hcom", "send", "--name", sender, "--json", "@bobo", "--", TEXT)


def hcom_listen(world):
    return spawn(world, "hcom", "listen", "--name", "bobo", "--json", "10")


def latency():
    with machine() as node:
        world = node.start().world
        alice, lines, other_agent = Agent(node, "alice"), listen(node), Agent(node, "carol")
        path, floor_listener = start_floor(world)
        floor_sender = Connection(path)
        for name in ("alice", "bobo"):
            world.run("hcom", "start", "--as", name)

        def until_received(send, receive, finish):
            time.sleep(SETTLE)
            began = time.perf_counter()
            sending = send()
            assert TEXT in str(receive())
            took = time.perf_counter() - began
            finish(sending)
            return took

        def xmsg():
            return until_received(
                lambda: alice.begin("send", to="bobo", text=TEXT), lines.readline, lambda _: alice.read()
            )

        def xmsg_to_agent():
            other_agent.begin("inbox", wait=10)
            return until_received(
                lambda: alice.begin("send", to="carol", text=TEXT), other_agent.read, lambda _: alice.read()
            )

        def hcom():
            with hcom_listen(world) as listener:
                time.sleep(5 * SETTLE)
                return until_received(
                    lambda: hcom_send(world, "alice"), listener.stdout.readline, subprocess.Popen.communicate
                )

        def floor():
            frame = {"action": "send", "to": "bobo", "text": TEXT}
            return until_received(lambda: floor_sender.write(frame), floor_listener.read, lambda _: floor_sender.read())

        ours, to_agent, theirs, least = medians([xmsg, xmsg_to_agent, hcom, floor], 150)
    measured = f"xmsg {ms(ours)}, hcom {ms(theirs)}, floor {ms(least)}"
    yield Row("An agent's send to a waiting `listen`, p50: faster than hcom", measured, theirs / ours, "×", at_least=2)
    yield Row("The same, to an agent waiting in `inbox`", f"xmsg {ms(to_agent)}", theirs / to_agent, "×", at_least=2)


def rate(senders, begin, finish, handle):
    """Sends a second, from senders that each wait for one answer before the next send."""
    for sender in senders:
        begin(sender)
    count, began = 0, time.perf_counter()
    while (took := time.perf_counter() - began) < SECONDS:
        by_handle = {handle(sender): sender for sender in senders}
        for ready in select.select(by_handle, [], [])[0]:
            finish(by_handle[ready])
            count += 1
            begin(by_handle[ready])
    for sender in senders:
        finish(sender)
    return count / took, count + len(senders)


class Drain(threading.Thread):
    """Counts the lines that a receiver gets."""

    def __init__(self, handle):
        super().__init__(daemon=True)
        self.handle, self.count = handle, 0
        self.start()

    def run(self):
        while data := os.read(self.handle, 1 << 20):
            self.count += data.count(b"\n")


def socket_rate(path, receiver):
    """An action that measures it."""
    senders = {Connection(path): f"sender{number}" for number in range(SENDERS)}

    def begin(sender):
        sender.write({"action": "send", "to": "bobo", "text": TEXT, "from": senders[sender]})

    def finish(sender):
        assert sender.read()["status"] == "ok"

    return lambda: delivered(receiver, lambda: rate(senders, begin, finish, lambda sender: sender.socket))


def delivered(receiver, run):
    """The rate, slowed by however long the last messages took to arrive."""
    before = receiver.count
    per_second, sent = run()
    began = time.perf_counter()
    wait(lambda: receiver.count - before >= sent)
    return per_second * SECONDS / (SECONDS + time.perf_counter() - began)


def hcom_rate(world):
    """An action that measures it."""
    names = [f"send{letter}" for letter in "abcdefgh"[:SENDERS]]
    for name in (*names, "bobo"):
        world.run("hcom", "start", "--as", name)
    world.spawn("sh", "-c", "while hcom listen --name bobo --json 10; do :; done", log=Path(os.devnull))
    running = {}

    def begin(name):
        running[name] = hcom_send(world, name)

    def finish(name):
        assert b"delivered_to" in running[name].communicate()[0]

    return lambda: rate(names, begin, finish, lambda name: running[name].stdout)[0]


def throughput():
    with machine() as node:
        receiver = Drain(listen(node.start()).fileno())
        agents = [Agent(node, f"agent{number}") for number in range(SENDERS)]

        def begin(agent):
            agent.begin("send", to="bobo", text=TEXT)

        def mcp_rate():
            return delivered(receiver, lambda: rate(agents, begin, Agent.read, lambda agent: agent.process.stdout))

        path, listener = start_floor(node.world)
        listener.socket.setblocking(True)
        floor_rate = socket_rate(path, Drain(listener.socket.fileno()))
        rates = [mcp_rate, socket_rate(node.socket, receiver), floor_rate, hcom_rate(node.world)]
        over_mcp, over_socket, floor, hcom = medians(rates, ROUNDS)
    what = f"Messages a second, {SENDERS} senders"
    yield Row(
        f"{what} over MCP, against hcom", f"xmsg {over_mcp:.0f}, hcom {hcom:.0f}", over_mcp / hcom, "×", at_least=2
    )
    yield Row("The same, against the floor", f"floor {floor:.0f}", over_mcp / floor, "×")
    yield Row(
        "On the socket, as the floor is driven", f"xmsg {over_socket:.0f}", over_socket / floor, "×", at_least=0.25
    )
