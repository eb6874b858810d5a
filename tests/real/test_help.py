"""The person steps into a worker of a real program, while a lead waits for it."""

from contextlib import suppress

import pytest

from tests.rig import claude, codex, standin_claude, workers
from tests.rig.model import Gate, call, say
from tests.rig.node import message_id, only, refused
from tests.rig.world import wait

pytestmark = pytest.mark.real
each_harness = pytest.mark.parametrize("harness", ["claude", "codex"])
ASKS = {
    "claude": call("Bash", {"command": "touch migrated"}),
    "codex": call("exec_command", {"cmd": "touch migrated", "sandbox_permissions": "require_escalated"}),
}


@pytest.fixture
def node(cold_node):
    world = cold_node.world
    world.run("xmsg", "install", "claude", "codex")
    claude.prepare(world)
    codex.prepare(world)
    cold_node.configure(start={"command": {"claude": "claude --permission-mode manual"}})
    return cold_node.start()


@pytest.fixture
def lead(node):
    return standin_claude.start(node, "Lead")


def leave_dialog(terminal, has_left):
    """Each ignores keys for a moment after a dialog opens, so Esc is pressed again until it has worked."""

    def press():
        with suppress(RuntimeError):  # the last press may have ended its pane
            terminal.interrupt()
        with suppress(TimeoutError):
            return wait(has_left, 5)
        return None

    terminal.wait(press, what="the dialog to close")


@each_harness
def test_the_person_sees_a_dialog_leaves_it_and_types_and_then_opens_a_conversation(node, world, lead, harness):
    started = lead.call("start", harness=harness, text=world.script(ASKS[harness]))
    worker, terminal = started["address"], workers.terminal(world)
    node.wait_status(worker, "waiting")
    wait(lambda: "touch migrated" in node.call("peek", target=worker).get("pending", ""))
    assert ": touch migrated\n" in node.run("peek", worker).stdout

    leave_dialog(terminal, lambda: node.show(message_id(started))["outcome"])
    lead.got("(interrupted)")
    terminal.type(f"go on {world.script(gate := Gate(say('finished by hand')))}")
    terminal.wait(gate.reached.is_set)
    node.wait_status(worker, "busy")
    with refused("conflict"):
        lead.call("close", target=worker)
    gate.open()
    assert message_id(started) in lead.got("has now finished")
    assert not (world.work / "migrated").exists()

    known = node.recipients().keys()
    terminal.type("/clear")
    theirs = only(terminal.wait(lambda: node.recipients().keys() - known))
    terminal.type(f"my own work {world.script(gate := Gate(say('their own answer')))}")
    terminal.wait(gate.reached.is_set)
    lead.call("close", target=worker)
    gate.open()
    terminal.wait(lambda: "their own answer" in terminal.screen())
    assert [node.recipients()[address]["status"] == "parked" for address in (worker, theirs)] == [True, False]


@each_harness
def test_the_person_declines_to_trust_its_folder(node, world, lead, harness):
    world.run("git", "init", "-q", str(folder := world.root / "untrusted"))
    started = lead.call("start", harness=harness, text="a task", cwd=str(folder))
    need = only(node.call("needs")["needs"])
    assert (need["address"], "whether to trust the folder" in need["reason"]) == (started["address"], True)

    leave_dialog(workers.terminal(world), lambda: node.show(message_id(started))["outcome"])
    assert message_id(started) in lead.got("ended before it came up")
    assert node.call("needs")["needs"] == []
