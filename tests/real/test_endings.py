"""Requests that once had no ending, on the real programs."""

import pytest

from tests.rig import claude, pi, standin_claude
from tests.rig.model import Gate, say
from tests.rig.node import message_id, only
from tests.rig.session import TerminalSession
from tests.rig.world import wait

pytestmark = pytest.mark.real


@pytest.mark.needs("pi")
def test_a_pi_that_is_closed_during_its_first_model_call_has_exited(cold_node, world):
    """pi writes no record until its model has first answered."""
    pi.prepare(world)
    cold_node.run("install", "pi")
    node = cold_node.start()
    gate = Gate(say("too late"))
    started = node.cli("start", "pi", world.script(gate))
    wait(gate.reached.is_set)
    node.cli("close", only(started["messages"])["address"])
    assert node.show(message_id(started))["outcome"] == "exited"


@pytest.mark.settings(blocked_after=1)
def test_ctrl_z_in_claude_code_is_named_to_the_asker_and_the_person(cold_node, world):
    world.run("xmsg", "install", "claude")
    claude.prepare(world)
    node = cold_node.start()
    asker = standin_claude.start(node, "Lead")
    shell = TerminalSession(world, ["bash", "--norc"], world.work, {"PS1": "ready$ "})
    shell.wait(lambda: "ready$" in shell.screen())
    shell.type("claude --name Sleeper")
    address = wait(lambda: [key for key, row in node.recipients().items() if row["title"] == "Sleeper"])[0]
    node.wait_state(node.send(address, world.script(say("ready"))), "answered")
    node.wait_status(address.partition("@")[0], "idle")

    shell.keys("C-z")
    node.wait_status(address.partition("@")[0], "unreachable", reason="suspended")
    asked = message_id(asker.call("send", to=address, text=world.script(say("awake"))))
    assert "is held up: its process is suspended" in asker.noted(asked)
    assert any("suspended" in need["reason"] for need in node.call("needs")["needs"])

    shell.wait(lambda: "Stopped" in shell.screen())
    shell.type("fg")
    assert asked in asker.got("awake")
