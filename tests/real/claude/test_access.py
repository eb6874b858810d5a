"""The real Claude Code's permission modes, and the sessions of it that nobody has open."""

import json
import re

import pytest

from tests.real.claude.observing import result_with
from tests.rig import claude, standin_claude
from tests.rig.model import Gate, call, say
from tests.rig.node import message_id, only
from tests.rig.steps import tool
from tests.rig.world import PATIENCE, merge_json, wait

pytestmark = pytest.mark.real


def shift_tab_to(session, mode):
    def shown():
        return session.wait(lambda: re.findall(r"(\w+ (?:mode|edits|permissions)) on\b", session.screen()))[-1]

    while (before := shown()) != mode:
        session.keys("BTab")
        session.wait(lambda: shown() != before)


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


def test_bypass_mode_takes_mail_from_its_like_and_a_denial_after_a_restart_fails_the_rest(node, world, start, bypass):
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


def test_shift_tab_lends_no_access_and_start_is_never_unasked(node, world, start, bypass):
    session = start("Lead", "--allowedTools", "Bash", **bypass)
    peer = standin_claude.start(node, "Peer", mode="bypassPermissions")
    world.program("tell", 'xmsg send peer --fyi "$1"')
    world.program("hire", "xmsg start claude 'a task'")

    def held():
        return [one for one in node.call("log")["messages"] if one["state"] == "held"]

    # A script, and then a subagent, each just after a change of mode in mid-turn.
    by_script, by_subagent = Gate(call("Bash", {"command": "tell second"})), Gate(tool("send", to="peer", text="third"))
    steps = claude.subagent(world.script(by_subagent)), call("Bash", {"command": "tell first"}), by_script
    session.type(world.script(*steps, last := Gate()))
    session.wait(lambda: by_script.reached.is_set() and by_subagent.reached.is_set())
    assert 'from-mode="bypass"' in peer.got("first")
    shift_tab_to(session, "manual mode")
    by_subagent.open()
    wait(lambda: len(held()) == 1)
    by_script.open()
    wait(lambda: len(held()) == 2)
    assert len(peer.frames()) == 1
    last.open()
    session.wait_idle()

    # xmsg cannot see that an idle session is back in bypass mode, but states no mode, and so the person is asked.
    shift_tab_to(session, "bypass permissions")
    sent = standin_claude.start(node).call("send", to=session.id, text="from a guarded agent")
    node.wait_state(message_id(sent), "held")
    session.wait(lambda: "Deny" in session.screen())
    session.wait(lambda: session.keys("Enter") or session.entry().get("status") == "idle", what="the denial")
    assert world.model.requests("from a guarded agent") == []

    session.type(
        world.script(call("Bash", {"command": "hire"}), call("Bash", {"command": "sh -c 'xmsg start nobody x'"}))
    )
    session.wait(lambda: "This starts another agent" in session.screen())
    assert "Your user must be asked" in session.tool_result()
    session.wait(lambda: session.keys("Enter") or "nobody" in session.tool_result(), what="the approved command")
    assert "Your user must be asked" not in session.tool_result()


def test_a_session_that_accepts_all_mail_is_guarded_after_an_unseen_shift_tab(node, world, bypass):
    merge_json(world.home / ".claude/settings.json", {"crossSessionInbound": "accept"})
    session = claude.start(world, "--allow-dangerously-skip-permissions", env=bypass["env"])
    sender = standin_claude.start(node)
    node.wait_status(session.id, "idle")
    assert only(sender.call("send", to=session.id, text="hello", wait=PATIENCE)["replies"])["text"] == "ok"

    shift_tab_to(session, "bypass permissions")
    sent = message_id(sender.call("send", to=session.id, text="delete it"))
    assert "xmsg allow" in node.wait_state(sent, "held")["reason"]
    assert world.model.requests("delete it") == []
