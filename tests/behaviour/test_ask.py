"""Waiting on the command line: several at once, what a terminal shows, and the exit status."""

import json

from tests.rig import terminal
from tests.rig.model import Gate, fail, say
from tests.rig.node import message_id
from tests.rig.steps import reply, tool
from tests.rig.world import PATIENCE, wait


def each_its_own(world, scripts):
    """A word that makes each of these sessions take its own steps."""
    remaining = {session.id: iter(steps) for session, steps in scripts.items()}

    def step(request):
        chosen = next(remaining[request.session_id])
        return chosen(request) if callable(chosen) else chosen

    return world.script(*[step] * max(map(len, scripts.values())))


def test_several_work_side_by_side_and_each_answer_is_under_its_name(node, world, a, b):
    """The first is still at work when the second sends other mail, and when that one then replies."""
    slow = Gate(say("from a"))
    word = each_its_own(
        world, {a: [slow], b: [tool("send", to="user", text="aside", fyi=True), reply("from b"), say("ok")]}
    )
    asking = world.spawn("sh", "-c", f"echo a diff | xmsg ask 'fix login,review' {word} > answers 2> remarks")
    wait(lambda: slow.reached.is_set() and "reply" in [one["purpose"] for one in node.call("log")["messages"]])
    slow.open()
    assert asking.wait(PATIENCE) == 0
    assert (world.work / "answers").read_text() == (
        f"## claude · Fix login ({a.address})\n\nfrom a\n\n## claude · Review ({b.address})\n\nfrom b\n\n"
    )
    assert "aside" in (world.work / "remarks").read_text()
    assert ["a diff" in session.got(word) for session in (a, b)] == [True, True]


def test_one_that_fails_is_named_and_costs_no_other_answer(node, world, a, b):
    done = node.run("ask", "fix login,review", each_its_own(world, {a: [fail()], b: [say("fine")]}))
    assert (done.returncode, done.stdout) == (4, f"## claude · Review ({b.address})\n\nfine\n\n")
    assert done.stderr.startswith(f"xmsg: claude · Fix login ({a.address}): error: ")

    asked = node.cli("ask", "fix login,review", each_its_own(world, {a: [say("one")], b: [say("two")]}))
    assert [(one["title"], one["answer"]) for one in asked["messages"]] == [("Fix login", "one"), ("Review", "two")]


def test_a_terminal_shows_what_is_waited_for_and_for_how_long(node, world, b):
    gate = Gate(say("at last"))
    screen = terminal.Pty(world, "xmsg", "ask", "review", world.script(gate))
    screen.shows("Waiting for review (0:0")
    gate.open()
    screen.shows("at last")
    assert screen.process.wait(PATIENCE) == 0


def test_a_wait_that_ends_with_no_answer_exits_with_4(node, world, b):
    assert node.run("send", "review", world.script(say("fine")), "--wait", "60").returncode == 0
    failed = node.run("send", "review", world.script(fail()), "--wait", "60", "--json")
    assert (failed.returncode, json.loads(failed.stdout)["outcome"]) == (4, "error")

    late = node.run("send", "user", "Anyone?", "--from", "ci", "--wait", "0.1", "--json")
    asked = message_id(json.loads(late.stdout))
    assert late.returncode == 4
    assert node.run("replies", asked, "--from", "ci", "--wait", "0.1").returncode == 4
    assert node.run("replies", asked, "--from", "ci").returncode == 0
    assert node.run("reply", asked, "Who asks?", "--wait", "0.1").returncode == 4


def test_a_tool_s_result_says_each_thing_once(node, world, a, b):
    asked = a.call("send", to=b.id, text=world.script(say("fine")), wait=PATIENCE)
    request, notice = (one["message_id"] for one in node.call("log")["messages"])
    author = {"from": b.id[:13], "from_harness": "claude", "from_title": "Review"}
    assert asked == {
        "notices": [{"message_id": notice}],
        "replies": [{"message_id": request, **author, "text": "fine"}],
        "ended": "turn_ended",
    }
    assert len(json.dumps(asked, separators=(",", ":"))) - len("fine") <= 200
    assert node.show(message_id(a.call("send", to=author["from"], text="by that id", fyi=True)))["to"] == b.address
