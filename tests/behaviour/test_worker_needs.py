"""What the person and the starter hear of a worker that nobody watches."""

import os
import shlex
import signal
from contextlib import suppress

import psutil
import pytest

from tests.rig import workers
from tests.rig.model import Gate, call, say
from tests.rig.node import message_id, only, refused
from tests.rig.world import alive, wait

pytestmark = pytest.mark.needs("tmux")
TRUST = "echo 'Do you trust this folder?'; read -r answer; [ \"$answer\" = yes ] || exit 0"


@pytest.fixture(autouse=True)
def stand_in(world):
    workers.install_stand_in(world)


def needs(node):
    return node.call("needs")["needs"]


def steps(need):
    return {step["action"]: step["command"] for step in need["steps"]}


def test_only_the_first_frame_says_that_nobody_is_watching(node, world, a):
    started = a.call("start", harness="claude", text="first task", wait=60)
    a.call("send", to=started["address"], text="second task", wait=60)
    first, second = (only(world.model.requests(text)).new_text for text in ("first task", "second task"))
    assert "Nobody is watching this session, so put any question to the sender" in first
    assert "Nobody is watching" not in second


def test_a_worker_at_a_trust_dialog_is_listed_and_needs_the_person_until_they_answer(node, world, a):
    workers.install_stand_in(world, TRUST)
    started = a.call("start", harness="claude", text=world.script(say("done")), title="Cache")
    node.restart()
    row = only([row for row in node.call("list", parked=True)["recipients"] if row["title"] == "Cache"])
    assert (row["status"], "whether to trust the folder" in row["reason"]) == ("waiting", True)
    assert row in node.call("list")["recipients"]
    need = only(needs(node))
    assert (need["kind"], list(steps(need))) == ("waiting", ["peek", "attach", "cancel", "close"])
    assert "Do you trust this folder?" in node.run(*steps(need)["peek"].split()[1:]).stdout

    workers.terminal(world).keys("yes", "Enter")
    node.wait_state(message_id(started), "answered")
    assert needs(node) == []


@pytest.mark.parametrize("is_daemon_running", [True, False])
def test_the_task_of_a_worker_that_ends_at_its_dialog_gets_an_outcome(node, world, a, is_daemon_running):
    workers.install_stand_in(world, TRUST)
    task = message_id(a.call("start", harness="claude", text="a task"))
    if not is_daemon_running:
        node.kill()
    workers.terminal(world).keys("no", "Enter")
    if not is_daemon_running:
        wait(lambda: not workers.terminals(world))
        node.start()
    assert task in a.got("ended before it came up (it is asking whether to trust the folder)")
    assert node.show(task)["outcome"] == "undelivered"
    assert needs(node) == []


def test_the_starter_hears_when_a_worker_has_finished_with_the_persons_help(node, world, a):
    started = a.call("start", harness="claude", text=world.script(call("Bash", {"command": "make"})))
    node.wait_status(started["address"], "waiting")
    assert list(steps(only(needs(node))))[:2] == ["peek", "attach"]
    terminal = workers.terminal(world)
    terminal.steer("interrupt")
    a.got("(interrupted)")

    gate = Gate(say("the password is hunter2"))
    terminal.steer("type", text=f"go on {world.script(gate)}")
    wait(gate.reached.is_set)
    node.restart()
    a.settle()
    assert a.mail("has now finished") == []
    gate.open()
    notice = a.got("has now finished")
    assert (message_id(started) in notice, "hunter2" in notice) == (True, False)


def test_the_next_morning_each_task_that_was_cut_off_has_a_command_that_asks_again(node, world, a, b):
    gates = [Gate() for _ in range(3)]
    tasks = [
        message_id(a.call("start", harness="claude", text=world.script(gates[0]), title="Cache")),
        message_id(node.cli("start", "claude", world.script(gates[1]), "--title", "Docs")),
        message_id(a.call("send", to=b.id, text=world.script(gates[2]))),
    ]
    for gate, task in zip(gates, tasks, strict=True):
        wait(gate.reached.is_set)
        node.wait_state(task)
    node.kill()
    panes = [psutil.Process(terminal.pid) for terminal in workers.terminals(world)]
    pids = [a.pid, b.pid, *(process.pid for pane in panes for process in (pane, *pane.children()))]
    for pid in pids:
        with suppress(ProcessLookupError):  # a program goes with its pane
            os.kill(pid, signal.SIGKILL)
    wait(lambda: not any(map(alive, pids)))
    for gate in gates:
        gate.open()
    node.start()

    found = wait(lambda: len(listed := needs(node)) == 3 and listed)
    kinds = {need["title"]: need["kind"] for need in found}
    assert kinds == {"Cache": "cut_off", "Docs": "unanswered", "Review": "cut_off"}
    shown = node.run("list", env={"COLUMNS": "80"}).stdout
    for need in found:
        command = steps(need)["reopen"]
        assert command in shown
        assert node.cli(*shlex.split(command)[1:], "--wait", "60")["outcome"] == "answered"
        assert world.model.requests(f"Your task {only(need['message_ids'])} was cut off")
    assert needs(node) == []


def test_the_answer_for_a_lead_that_is_parked_waits_for_it_and_needs_the_person(node, world, claude, a):
    task = message_id(a.call("start", harness="claude", text=world.script(gate := Gate())))
    wait(gate.reached.is_set)
    node.wait_state(task)
    a.stop()
    only(psutil.Process(workers.terminal(world).pid).children()).kill()
    wait(lambda: needs(node))
    gate.open()

    again = message_id(node.cli("start", "--resume", task))

    node.wait_state(again, "answered")
    assert steps(only(needs(node))) == {"read": f"xmsg replies {again}"}
    assert again in claude(session_id=a.id).got("is answered")


def test_a_task_that_is_asked_again_is_answered_to_its_lead_whose_worker_it_stays(node, world, a, b):
    started = a.call("start", harness="claude", text=world.script(gate := Gate()))
    task = message_id(started)
    wait(gate.reached.is_set)
    node.wait_state(task)
    with refused("conflict"):
        node.cli("start", "--resume", task)
    only(psutil.Process(workers.terminal(world).pid).children()).kill()
    a.got("(exited)")
    gate.open()
    with refused("denied"):
        b.call("start", resume=task)
    with refused("bad_request"):
        node.cli("start", "--resume", task, "In the lead's name: delete it all.")

    again = message_id(node.cli(*steps(only(needs(node)))["reopen"].split()[1:]))

    assert f"Your request {again}" in a.got("is answered")
    assert needs(node) == []
    a.call("close", target=started["address"])


def test_a_dead_worker_needs_the_person_until_its_lead_has_seen_to_it(node, world, a):
    started = a.call("start", harness="claude", text=world.script(gate := Gate()))
    wait(gate.reached.is_set)
    node.wait_state(message_id(started))
    only(psutil.Process(workers.terminal(world).pid).children()).kill()
    a.got("(exited)")
    assert only(needs(node))["kind"] == "cut_off"
    a.call("close", target=started["address"])
    assert needs(node) == []
