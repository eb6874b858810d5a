"""Whole processes, against the start of Python itself."""

import json
import os
import subprocess
import sys
import threading
import time
from contextlib import suppress
from statistics import median

import psutil

from bench.speed.kit import TEXT, Row, machine, medians, ms, process, timed
from bench.speed.messaging import Agent
from tests.rig import standin_claude
from tests.rig.world import wait


def hook_call(session):
    fields = {"hook_event_name": "PreToolUse", "tool_name": "mcp__xmsg__send", "tool_input": {"to": "x", "text": TEXT}}
    return {"session_id": session.id, **fields}


def answer_everything(node, name):
    """A mailbox that replies at once, so that `xmsg ask` is timed and not its receiver."""

    def serve():
        with suppress(Exception), node.connect() as connection:  # until the daemon goes
            while True:
                for mail in connection.call("inbox", from_=name, wait=60)["messages"]:
                    connection.call("reply", from_=name, message_id=mail["message_id"], text=TEXT)

    threading.Thread(target=serve, daemon=True).start()
    node.wait_status(name)


def on_terminal(world, *argv):
    def action():
        screen, terminal = os.openpty()
        took = timed(lambda: subprocess.run(argv, stdout=terminal, env=world.env, cwd=world.work, check=True))
        assert b"\x1b[" in os.read(screen, 1 << 16)
        os.close(screen)
        os.close(terminal)
        return took

    return action


def cold_start():
    with machine(autostart=True) as node:

        def relay():
            began = time.perf_counter()
            agent = Agent(node, "alice")
            took = time.perf_counter() - began
            agent.begin("list")
            agent.read()
            until_answer.append(time.perf_counter() - began)
            subprocess.Popen.communicate(agent.process)
            node.run("shutdown")
            wait(lambda: not node.socket.exists())
            return took

        until_answer = []
        python, listed = medians([process(node.world, sys.executable, "-c", "pass"), relay], 10)
    measured = f"xmsg {ms(listed)}, Python {ms(python)}; a first call is answered after {median(until_answer):.2g} s"
    yield Row("`xmsg mcp`, spawn to tool list, when no daemon runs", measured, listed / python, "×", 10)


def whole_processes():
    with machine() as node:
        world = node.start().world
        session = standin_claude.start(node)
        payload = json.dumps(hook_call(session)).encode()
        of_subagent = json.dumps(hook_call(session) | {"agent_id": "a1"})  # only such a call is given a stamp
        assert "as_agent" in node.run("register", "claude", "--hook", stdin=of_subagent).stdout
        answer_everything(node, "oracle")
        memory = []

        def hcom(*args, stdin=b""):
            def action():
                for name in ("alice", "bobo"):  # it drops an agent that has not listened for a while
                    world.run("hcom", "start", "--as", name)
                return process(world, "hcom", *args, stdin=stdin)()

            return action

        def relay():
            began = time.perf_counter()
            agent = Agent(node, "alice")
            took = time.perf_counter() - began
            memory.append(psutil.Process(agent.process.pid).memory_info().rss / 1e6)
            subprocess.Popen.communicate(agent.process)
            return took

        python, hook, mcp, listing, drawn, asking, send, parsed, hcom_hook, hcom_list, hcom_send = medians(
            [
                process(world, sys.executable, "-c", "pass"),
                process(world, "xmsg", "register", "claude", "--hook", stdin=payload),
                relay,
                process(world, "xmsg", "list"),
                on_terminal(world, "xmsg", "list"),
                process(world, "xmsg", "ask", "oracle", TEXT),
                process(world, "xmsg", "send", "user", TEXT),
                process(world, "xmsg", "send", "user", TEXT, "--from", "script"),
                hcom("pre", stdin=payload),
                hcom("list", "--name", "alice"),
                hcom("send", "--name", "alice", "@bobo", "--", TEXT),
            ],
            60,
        )
    yield Row(
        "The hook, in starts of Python",
        f"xmsg {ms(hook)}, hcom {ms(hcom_hook)}, Python {ms(python)}",
        hook / python,
        "×",
        2.5,
    )
    yield Row("`xmsg mcp`, spawn to tool list", f"xmsg {ms(mcp)}", mcp / python, "×", 4)
    yield Row("`xmsg mcp`, memory", "resident", max(memory), " MB", 14)
    yield Row("`xmsg list`", f"xmsg {ms(listing)}, hcom {ms(hcom_list)}", listing / python, "×", 8)
    yield Row("`xmsg list` on a terminal", f"xmsg {ms(drawn)}", drawn / python, "×", 8)
    yield Row("`xmsg ask`, of a script that answers at once", f"xmsg {ms(asking)}", asking / python, "×", 8)
    yield Row("`xmsg send`", f"xmsg {ms(send)}, hcom {ms(hcom_send)}", send / python, "×", 8)
    yield Row("`xmsg send` with an option", f"xmsg {ms(parsed)}", parsed / python, "×", 8)
