"""The real Claude Code's permission modes, and the sessions of it that nobody has open."""

import json

import pytest

from tests.real.claude.observing import result_with
from tests.rig import claude
from tests.rig.model import Gate, call, say
from tests.rig.node import only
from tests.rig.steps import tool
from tests.rig.world import PATIENCE, merge_json, wait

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


def test_bypass_mode_takes_mail_from_its_like_and_a_denial_after_a_restart_fails_the_rest(node, world, start):
    merge_json(world.home / ".claude/settings.json", {"skipDangerousModePermissionPrompt": True})
    bypass = {"mode": "bypassPermissions", "env": {"IS_SANDBOX": "1"}}  # or it refuses that mode to root
    sender, receiver = start("Sender", **bypass), claude.start(world, **bypass)
    assert node.wait_status(receiver.id, "idle")["access"] == "full"

    held = node.send(receiver.id, "from the person")
    node.wait_state(held, "held")
    wait(lambda: "crossSessionInbound" in json.dumps(node.call("needs")["needs"]))
    assert "crossSessionInbound" in node.run("doctor").stdout
    node.restart()
    receiver.wait(lambda: "Deny" in receiver.screen())
    receiver.wait(lambda: receiver.keys("Enter") or receiver.entry().get("status") == "idle", what="the denial")
    assert node.wait_state(held, "failed", "delivered")["state"] == "failed"
    assert world.model.requests("from the person") == []

    sender.type(world.script(tool("send", to=receiver.id, text=world.script(say("no dialog")), wait=PATIENCE)))
    assert only(result_with(sender, "no dialog")["replies"])["text"] == "no dialog"
