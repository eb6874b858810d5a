"""A lead runs two workers from start to close, with one prompt from its person."""

import json
import os
import signal

import pytest

from tests.rig import claude, codex
from tests.rig.model import Gate, call, say
from tests.rig.node import message_id, only
from tests.rig.steps import tool
from tests.rig.world import PATIENCE, wait

pytestmark = pytest.mark.real


@pytest.mark.settings(start={"command": {"claude": "claude --permission-mode manual --allowedTools=Bash"}})
def test_a_lead_starts_corrects_resumes_and_closes_its_workers(cold_node, world):
    world.run("git", "init", "-q")
    world.run("git", "-c", "user.name=x", "-c", "user.email=x@example.com", "commit", "--allow-empty", "-m", "first")
    world.run("xmsg", "install", "claude", "codex")
    codex.prepare(world)
    node = cold_node.start()
    lead = claude.start(world, "--allowedTools", "mcp__xmsg__start")
    lead.wait_for_tools()
    working, go, writing, results = world.root / "working", world.root / "go", Gate(), {}

    def after(name, step):
        """Keep the last tool's result under this name, then take a step that may use it."""

        def keep(request):
            results[name] = json.loads(request.tool_result)
            return step()

        return keep

    def address(name):
        return only(results[name]["messages"])["address"]

    def correct():
        wait(working.exists)
        return tool(
            "send", to="cache", text=f"No Redis. {world.script(say('cached in memory'))}", urgent=True, fyi=True
        )

    def collect():
        go.touch()
        return tool("replies", message_id=[message_id(results[name]) for name in ("cache", "resumed")], wait=100)

    caching = world.script(call("Bash", {"command": f"touch {working}; until [ -e {go} ]; do sleep 0.1; done"}))
    story = world.script(
        tool("start", harness="claude", worktree="cache", text=caching),
        after("cache", lambda: tool("start", harness="codex", worktree="docs", text=world.script(writing))),
        after("docs", correct),
        after("correction", lambda: say("handed out")),
        lambda _: tool("start", resume=address("docs"), text=world.script(say("docs written"))),
        after("resumed", collect),
        after("answers", lambda: tool("close", target="cache")),
        after("first closed", lambda: tool("close", target=address("docs"))),
        after("second closed", lambda: say("all done")),
    )
    lead.type(story)
    lead.wait(lambda: "correction" in results and writing.reached.is_set(), 3 * PATIENCE, "both workers to work")
    node.wait_state(message_id(results["docs"]))
    os.kill(codex.live_threads(world)[address("docs").partition("@")[0]], signal.SIGKILL)

    assert message_id(results["docs"]) in lead.saw("(exited)").new_text
    lead.wait(lambda: "second closed" in results, 3 * PATIENCE, "the lead to finish")
    assert sorted(answer["text"] for answer in results["answers"]["replies"]) == ["cached in memory", "docs written"]
    rows = node.recipients()
    for branch in ("cache", "docs"):
        assert rows[address(branch)]["status"] == "parked"
        assert world.run("git", "-C", rows[address(branch)]["cwd"], "branch", "--show-current").strip() == branch
    assert codex.live_threads(world) == {}
