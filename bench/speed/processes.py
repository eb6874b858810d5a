"""Whole processes, against the start of Python itself."""

import json
import subprocess
import sys
import time

import psutil

from bench.speed.kit import TEXT, Row, machine, medians, ms, process
from bench.speed.messaging import Agent
from tests.rig import standin_claude


def hook_call(session):
    fields = {"hook_event_name": "PreToolUse", "tool_name": "mcp__xmsg__send", "tool_input": {"to": "x", "text": TEXT}}
    return {"session_id": session.id, **fields}


def whole_processes():
    with machine() as node:
        world = node.start().world
        session = standin_claude.start(node)
        payload = json.dumps(hook_call(session)).encode()
        assert "as_agent" in node.run("register", "claude", "--hook", stdin=payload).stdout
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

        python, hook, mcp, listing, send, parsed, hcom_hook, hcom_list, hcom_send = medians(
            [
                process(world, sys.executable, "-c", "pass"),
                process(world, "xmsg", "register", "claude", "--hook", stdin=payload),
                relay,
                process(world, "xmsg", "list"),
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
    yield Row("`xmsg send`", f"xmsg {ms(send)}, hcom {ms(hcom_send)}", send / python, "×", 8)
    yield Row("`xmsg send` with an option", f"xmsg {ms(parsed)}", parsed / python, "×", 8)
