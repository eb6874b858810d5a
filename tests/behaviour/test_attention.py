"""What needs the person, in the terminal: `list`, `status` and `notify_command`."""

import json
import shlex

import pytest

from tests.plugin.conftest import new_plugin, plugin  # noqa: F401
from tests.rig.model import Gate, say
from tests.rig.node import message_id, only, refused
from tests.rig.world import wait
from xmsg.cli.columns import width

NARROW = {"COLUMNS": "80"}


def needs(node):
    return {one["kind"]: one for one in node.call("status")["needs"]}


def take_step(node, need, action, *more):
    command = only([step["command"] for step in need["steps"] if step["action"] == action])
    done = node.run(*shlex.split(command)[1:], *more)
    assert done.returncode == 0, done
    return done.stdout


@pytest.mark.settings(passes=1)
def test_each_need_outlasts_a_restart_and_ends_with_its_step(node, world, a, b):
    node.wait_state(node.send(b.id, world.script(say("a secret answer"))), "answered")
    a.call("send", to="user", text="a secret question")
    a.call("send", to="review", text="once", fyi=True)
    with refused("too_many_passes"):
        a.call("send", to="review", text="twice", fyi=True)
    before = needs(node)
    assert list(before) == ["passes", "mail", "answer"]
    node.restart()
    assert needs(node) == before

    assert json.loads(a.shell("xmsg status --json").stdout)["needs"] == list(before.values())  # as a status line runs
    footer = node.run("list", env=NARROW).stdout.partition("Needs you (3):")[2]
    assert all(step["command"] in footer for need in before.values() for step in need["steps"])
    assert "secret" not in footer + json.dumps(before)
    assert a.shell("xmsg dismiss").returncode == 1

    assert "a secret answer" in take_step(node, before["answer"], "read")
    take_step(node, before["passes"], "allow")
    take_step(node, before["mail"], "reply", "Yes.")
    assert needs(node) == {}


def test_a_request_of_the_persons_that_gets_no_answer_is_listed_until_dismissed(node, world, a, b):
    assert node.call("send", to=b.id, text=world.script(say("here")), wait=60)["replies"]  # read at once
    gate = Gate()
    node.wait_state(asked := node.send(a.id, world.script(gate)))
    a.wait(gate.reached.is_set)
    a.kill()
    gate.open()
    assert only(wait(lambda: needs(node)).values())["message_ids"] == [asked]
    assert "no answer: exited" in node.run("log").stdout
    assert node.run("dismiss").stdout == "Nothing needs you.\n"


def test_the_persons_mail_is_held_while_traffic_is_stopped_and_list_says_so(node, a):
    node.call("stop")
    held = message_id(node.cli("send", a.id, "when you wake"))
    assert node.show(held)["state"] == "held"
    assert "stopped all agent traffic" in node.run("list").stdout
    assert "traffic is stopped" in a.shell("xmsg list").stdout
    take_step(node, only(needs(node).values()), "resume")
    a.got("when you wake")


def test_list_fits_80_columns_and_its_short_ids_are_targets(node, plugin):  # noqa: F811
    long = "Implement the billing service migration and all of its tests, for the region"
    titles = [*(f"{long} {number}" for number in range(27)), "請求サービス" * 12, "Review", "Review"]
    folder = "/a/folder/with/a/long/path/that/would/never/fit/beside/its/title/worktrees"
    sessions = [
        {"id": f"0199c2f1-{number:04x}-7000-8000-0123456789ab", "title": title, "cwd": f"{folder}/{number}"}
        for number, title in enumerate(titles)
    ]
    plugin.attach(*({**one, "status": "busy"} for one in sessions))

    _, *lines = node.run("list", env=NARROW).stdout.splitlines()
    assert len(lines) == 60
    assert max(map(width, lines)) <= 80
    assert len({one.split(None, 1)[1] for one in lines[::2]}) == 29
    assert len(set(lines[1::2])) == 30
    targets = [one.split()[0] for one in lines[::2]]
    assert max(map(len, targets)) < 14
    sent = node.call("send", to=targets, text="hello", fyi=True)["messages"]
    assert {one["address"] for one in sent} == {node.address(one["id"]) for one in sessions}
    assert node.run("list", "region 26", env=NARROW).stdout.splitlines()[1].split()[0] == targets[26]
    assert titles[0] in node.run("list").stdout  # nothing is cut for a pipe


def test_notify_command_runs_once_for_each_new_need_with_no_words(cold_node, world):
    told = world.root / "told"
    program = world.program("tell me", f'echo "$1 $XMSG_NEED $XMSG_ADDRESS $(cat)" >> {told}')
    cold_node.configure(notify_command=f"{shlex.quote(str(program))} hello")
    node = cold_node.start()
    node.send("user", "a secret", from_="ci")
    wait(told.exists)
    node.restart()
    node.call("stop")
    wait(lambda: "stopped" in told.read_text())
    assert told.read_text().splitlines() == [
        "hello mail ci@here ci@here: asks you",
        "hello stopped xmsg@here xmsg@here: user@here stopped all agent traffic",
    ]

    program.unlink()
    node.send("user", "another", from_="ci")
    wait(lambda: "tell me cannot be run" in node.log)
