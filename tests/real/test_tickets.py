"""A lead works through eight tickets while its person is away: one prompt, and no dialog."""

import json
import os
import signal

import pytest

from tests.rig import claude, codex, workers
from tests.rig.model import Gate, call, say
from tests.rig.steps import tool
from tests.rig.workers import git
from tests.rig.world import PATIENCE, wait

pytestmark = [pytest.mark.real, pytest.mark.needs("bwrap", "socat")]
TICKETS = range(1, 9)
WITH_SUBAGENT, KILLED = 3, 6  # odd tickets go to Claude Code, and even ones to Codex


def task(world, ticket):
    commit = f"echo fixed > {ticket}.txt && git add {ticket}.txt && git commit -m 'Close ticket {ticket}'"
    shell = call("Bash", {"command": commit}) if ticket % 2 else codex.shell(commit)
    if ticket != WITH_SUBAGENT:
        return world.script(shell, say(f"ticket {ticket} is committed"))
    helper = {"description": "Fix it", "prompt": world.script(shell, say("fixed")), "subagent_type": "general-purpose"}
    return world.script(call("Agent", helper), say("A helper is on it."), say(f"ticket {ticket} is committed"))


def leading(world, stuck, heard):
    """The lead's model: it is sent each request, and yields its next step."""
    yield
    for ticket in TICKETS:
        harness, branch = "claude" if ticket % 2 else "codex", f"ticket/{ticket}"
        text = world.script(stuck) if ticket == KILLED else task(world, ticket)
        request = yield tool("start", harness=harness, text=text, worktree=branch, access="edit")
        heard.append(json.loads(request.tool_result))
        request = yield say("handed out")
        if "(exited)" in request.new_text:
            yield tool("start", resume=branch, text=task(world, ticket))
            request = yield say("handed out again")
        heard.append(request.new_text)
        request = yield tool("close", target=branch, remove=True)
        heard.append(json.loads(request.tool_result))
    yield say("all eight are done")


def test_a_lead_with_a_budget_has_eight_tickets_committed_and_leaves_nothing_behind(cold_node, world):
    workers.make_repository(world)
    world.run("xmsg", "install", "claude", "codex")
    codex.prepare(world)
    node = cold_node.start()
    lead = claude.start(world, "--allowedTools", "mcp__xmsg__start")
    lead.wait_for_tools()
    node.wait_status(lead.id, "idle")
    before = {process.pid for process in world.processes()}
    stuck, heard = Gate(), []
    next(model := leading(world, stuck, heard))

    assert node.cli("allow", lead.id, "20")["next_prompt"]
    lead.type(world.script(*[model.send] * 40))
    lead.wait(stuck.reached.is_set, 3 * PATIENCE, f"ticket {KILLED} to be begun")
    started = wait(lambda: heard[3 * (KILLED - 1) :])[0]
    node.wait_state(started["messages"][0]["message_id"])
    os.kill(codex.live_threads(world)[started["address"].partition("@")[0]], signal.SIGKILL)
    lead.wait(lambda: "all eight are done" in lead.screen(), 3 * PATIENCE, "the lead to finish")

    for ticket, answer, closed in zip(TICKETS, heard[1::3], heard[2::3], strict=True):
        assert f"ticket {ticket} is committed" in answer
        assert closed.get("removed"), closed
        assert git(world, "log", "--format=%s", f"main..ticket/{ticket}") == f"Close ticket {ticket}\n"
    assert workers.worktrees(world) == []
    wait(
        lambda: {process.pid for process in world.processes()} <= before,
        what=lambda: f"these to end: {[one.cmdline() for one in world.processes() if one.pid not in before]}",
    )
