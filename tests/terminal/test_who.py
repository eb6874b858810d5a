"""Which programs are terminal sessions, and under what address."""

import shlex
import sys

import pytest

from tests.rig import claude, codex
from tests.rig.node import only, refused
from tests.rig.terminal import SHELL, InTmux, Pane, Pty, UnderRun
from tests.rig.world import wait
from xmsg.core.addresses import NAME
from xmsg.core.messages import Process
from xmsg.harnesses.terminal.registrations import Registration


def listed(node, harness="terminal"):
    return [row for row in node.call("list")["recipients"] if row["harness"] == harness]


def attached(node):
    wait(lambda: list(node.state.glob("terminal/*.json")), what="xmsg run to attach")


def test_a_name_always_gives_the_same_address_and_no_other_name_does():
    def address(name, pid):
        return Registration(Process(pid, "1"), "pi", name).conversation

    names = ["reviewer", "user", "a b", "a-b", "a/b", "你好", "再见", "x" * 80, "x" * 79]
    assert [address(name, 1) for name in names] == [address(name.upper(), 2) for name in names]
    found = [address(name, 1) for name in names] + [address("", 1), address("", 2)]
    assert len(set(found)) == len(found)
    assert all(map(NAME.fullmatch, found))
    assert found[0] == "term-reviewer"


@pytest.mark.needs("tmux")
def test_a_pane_that_is_newer_than_the_daemons_first_look_registers(node):
    for agent in [InTmux(node, "first"), InTmux(node, "second")]:
        node.send(agent.id, f"for the {agent.title}")
        agent.got(f"for the {agent.title}")


def test_two_of_one_name_are_forks(node):
    first, second = UnderRun(node, "twin"), UnderRun(node, "twin")
    assert (first.id, second.id) == ("term-twin", "term-twin~2")


@pytest.mark.parametrize(
    ("argv", "why"),
    [
        (SHELL, "shell"),
        (("sh", "-c", "sleep 600 & exec bash --norc"), "shell"),
        ((sys.executable, "-c", "import tty; tty.setraw(0); input()"), "bracketed paste"),
    ],
)
def test_what_cannot_take_a_paste_safely_is_unreachable(node, argv, why):
    Pty(node.world, "xmsg", "run", "--name", "it", "--", *argv)
    node.wait_status("term-it", "unreachable", reason=why)


def test_an_agent_may_be_started_by_a_script(node):
    class Scripted(UnderRun):
        def launch(self):
            script = self.world.program("launcher", f"{shlex.join(self.program)}\necho bye")
            return Pty, ("xmsg", "run", str(script))

    agent = Scripted(node)
    node.send("launcher", "by the program's name")
    agent.got("by the program's name")


def test_the_persons_own_shell_cannot_be_registered(node):
    with refused("unknown_caller"):
        node.cli("register", "terminal")
    terminal = Pty(node.world, *SHELL)
    terminal.press("xmsg register terminal; echo status $?\r")
    terminal.shows("status 1")
    assert "xmsg run" in terminal.screen()
    assert listed(node) == []


@pytest.mark.parametrize(
    "frame",
    [
        {"action": "register", "harness": "terminal", "status": "asleep"},
        {"action": "register", "harness": "terminal", "name": ["a"]},
        {"action": "attach", "adapter": "terminal"},
        {"action": "attach", "adapter": "terminal", "pid": 1, "program": "init", "state": {"status": "idle"}},
    ],
)
def test_a_bad_frame_is_refused(node, frame):
    with refused("bad_request"):
        node.call(**frame)


def test_a_damaged_registration_is_passed_over(cold_node):
    (cold_node.state / "terminal").mkdir(parents=True)
    for number, text in enumerate(["", "[]", "7", '{"process": 1}', '{"process": [[], 2], "program": 3}']):
        (cold_node.state / f"terminal/{number}-1.json").write_text(text)
    assert UnderRun(cold_node.start()).id


@pytest.mark.real
def test_claude_code_under_run_is_not_typed_into(node, world):
    claude.prepare(world)
    pane = Pane(world, "xmsg", "run", "--name", "wrapped", "--", "claude", "--permission-mode", "manual")
    attached(node)
    session = only(wait(lambda: listed(node, "claude")))

    sent = node.send(session["address"], "by its own inbox")
    assert node.wait_state(sent)["confirmed"] is True
    pane.shows("Message from @user")
    assert [row["harness"] for row in node.recipients().values() if row["kind"] == "session"] == ["claude"]
    assert not list(node.state.glob("terminal/*.ticket"))


@pytest.mark.real
def test_a_known_harness_is_not_listed_before_its_own_adapter_sees_it(node, world):
    claude.prepare(world, world.root / "elsewhere")
    codex.prepare(world)
    Pane(world, "xmsg", "run", "claude").shows("trust")
    Pane(world, "xmsg", "run", "codex").shows("Codex")
    wait(lambda: len(list(node.state.glob("terminal/*.json"))) == 2)
    assert [row for row in node.recipients().values() if row["harness"] == "terminal"] == []
