"""The real Claude Code's permission modes, and the sessions of it that nobody has open."""

import json

import pytest

from tests.rig import claude
from tests.rig.model import Gate, call
from tests.rig.node import only
from tests.rig.steps import tool
from tests.rig.world import wait

pytestmark = pytest.mark.real


def test_a_call_tells_the_mode_on_screen_and_start_asks_in_the_default_one(node, world, start):
    session = start("Lead", "--allowedTools", "Bash(xmsg list)", mode="acceptEdits")
    before, after = Gate(call("Bash", {"command": "xmsg list"})), Gate()
    session.type(world.script(before, after))
    session.wait(before.reached.is_set)
    assert node.wait_status(session.id, "busy")["access"] == "guarded"
    session.keys("BTab")
    session.wait(lambda: "plan mode on" in session.screen())
    before.open()
    wait(lambda: node.wait_status(session.id)["access"] == "read-only")
    session.interrupt()
    assert node.wait_status(session.id, "idle")["access"] == "guarded"

    session.keys("BTab")
    session.wait(lambda: "auto mode on" in session.screen())
    session.type(world.script(tool("start", harness="claude", text="a task")))
    session.wait(lambda: "This starts another agent" in session.screen())
    assert only(node.call("list")["recipients"])["status"] == "waiting"


def test_a_conversation_that_was_left_is_parked_and_no_prompt_is_a_title(node, world):
    def leave(*args):
        session = claude.start(world, *args)
        session.type("my password is hunter2")
        session.saw("hunter2")
        node.wait_status(left := session.id, "idle")
        session.wait(lambda: session.keys("Left") or session.entry().get("parkedJobId"), what="the list of agents")
        node.wait_status(left, "parked")
        return wait(lambda: [row for row in session.transcript() if row["type"] == "continued-in"])[0]

    unnamed, named = (leave(*args)["continuedInSessionId"] for args in ((), ("--name", "Fix login")))
    wait(lambda: node.wait_status(named)["title"] == "Fix login")
    assert "hunter2" not in json.dumps(node.wait_status(unnamed))
    wait(lambda: any('"spare":true' in file.read_text() for file in world.home.glob(".claude/sessions/*.json")))
    assert {row["address"] for row in node.call("list")["recipients"]} == {node.address(unnamed), node.address(named)}
