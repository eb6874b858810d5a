"""What the real Codex may do, and whether anyone can see it."""

import os
import signal
import threading

import pytest

from tests.rig import codex
from tests.rig.model import Gate, call, fail, say
from tests.rig.node import only, refused
from tests.rig.world import PATIENCE, wait

pytestmark = pytest.mark.real


@pytest.fixture
def node(cold_node):
    cold_node.world.run("xmsg", "install", "codex")
    return cold_node.start()


def access(node, session):
    return node.wait_status(session.id, "idle")["access"]


def new_thread(world, session):
    known = codex.live_threads(world).keys()
    return only(session.command("/new", lambda: list(codex.live_threads(world).keys() - known)))


def test_access_is_known_before_the_first_prompt_and_follows_the_screen(world, node):
    session = codex.start(world, "--sandbox", "danger-full-access")
    assert access(node, session) == "full"
    session.prompt()
    session.type("/quit")
    node.wait_status(session.id, "parked")
    assert access(node, session.resume("--sandbox", "read-only")) == "read-only"

    unused = codex.start(world)
    assert access(node, unused) == "guarded"
    unused.plan()
    wait(lambda: access(node, unused) == "read-only", what="plan mode")


def test_a_thread_is_parked_once_its_terminal_has_left_it_or_quit(world, node):
    session = codex.start(world)
    session.prompt()
    second = new_thread(world, session)
    node.wait_status(second, "idle")
    assert node.recipients()[node.address(session.id)]["status"] == "parked"
    waiting = node.send(session.id, "after the return")
    node.restart()
    node.wait_state(node.send("codex", "for the one on screen"), "answered")
    assert only(world.model.requests("for the one on screen")).session_id == second
    assert node.show(waiting)["state"] == "queued"

    session.command(f"/resume {session.id}", lambda: session.requests("after the return"))
    node.wait_state(waiting, "answered")
    node.wait_status(second, "parked")

    running = node.send(session.id, world.script(gate := Gate(say("finished"))))
    session.wait(gate.reached.is_set)
    session.kill()
    unseen = node.send(session.id, "with no window", urgent=True)
    gate.open()
    assert only(node.call("replies", message_id=running, wait=PATIENCE)["replies"])["text"] == "finished"
    node.wait_status(session.id, "parked")
    assert node.show(unseen)["state"] == "queued"
    assert not world.model.requests("with no window")
    session.resume()
    node.wait_state(unseen, "answered")


def test_the_same_outside_the_shared_server_where_no_prompt_becomes_a_title(world, node, monkeypatch):
    scripted = world.model.step_for
    monkeypatch.setattr(world.model, "step_for", lambda request: fail() if request.is_side_query else scripted(request))
    session = codex.start(world, "--no-daemon")
    session.prompt("Log in with hunter2, and then work out why the basket is empty")
    index = world.home / ".codex/session_index.jsonl"
    session.wait(lambda: index.exists() and "hunter2" in index.read_text(), what="Codex to fall back on the prompt")
    assert "hunter2" not in str(node.wait_status(session.id, "idle"))

    new_thread(world, session)
    assert "hunter2" not in str(node.wait_status(session.id, "parked"))


def test_a_new_daemon_waits_for_a_slow_codex_to_say_which_threads_are_left(world, node):
    session = codex.start(world)
    session.prompt()
    node.wait_status(session.id, "idle")
    server = codex.live_threads(world)[session.id]
    session.kill()
    node.wait_status(session.id, "parked")

    os.kill(server, signal.SIGSTOP)
    threading.Timer(3.5, os.kill, (server, signal.SIGCONT)).start()
    node.restart()
    with refused("not_found"):
        node.send("codex", "for whoever is on screen", fyi=True)


def test_a_thread_that_was_resumed_a_moment_ago_is_waited_for(world, node):
    session = codex.start(world)
    session.prompt()
    node.wait_status(session.id, "idle")
    session.kill_holder()
    node.wait_status(session.id, "parked")

    with node.connect() as connection:
        os.kill(node.process.pid, signal.SIGSTOP)  # so that it learns of the thread and of the mail at once
        session.resume()
        connection.write({"action": "send", "to": session.id, "text": world.script(say("back")), "wait": PATIENCE})
        os.kill(node.process.pid, signal.SIGCONT)
        assert only(connection.read()["replies"])["text"] == "back"


def test_a_thread_that_the_model_opens_does_not_take_the_screen(world, node):
    session = codex.start(world)
    session.type(world.script(call("mcp__codex_tui__create_thread", {"prompt": "a side task"}), say("opened it")))
    node.wait_status(session.id, "waiting")
    session.wait(lambda: "Allow" in session.screen())
    session.keys("Enter")
    session.wait(lambda: "opened it" in session.screen())
    assert len(codex.live_threads(world)) == 2
    node.wait_state(node.send(session.id, "still there?"), "answered")


def test_a_thread_is_live_for_as_long_as_either_of_two_terminals_shows_it(world, node):
    first = codex.start(world)
    first.prompt()
    node.wait_status(first.id, "idle")
    second = first.resume()
    second.wait(lambda: "hello" in second.screen(), what="the thread's history")
    other = new_thread(world, first)
    node.wait_status(other, "idle")
    node.wait_state(node.send(first.id, "for the second terminal"), "answered")

    second.kill()
    unseen = node.send(first.id, "with no window")
    node.wait_state(node.send(other, "for the first terminal"), "answered")
    assert node.recipients()[node.address(first.id)]["status"] == "parked"
    assert node.show(unseen)["state"] == "queued"


def test_the_agents_overview_can_turn_to_a_thread_that_is_still_at_work(world, node):
    session = codex.start(world)
    session.prompt()
    other = new_thread(world, session)
    node.wait_status(other, "idle")
    node.send(other, world.script(gate := Gate()))
    session.wait(gate.reached.is_set)

    def turn_to(key, words):
        session.wait(lambda: "All 2" in session.screen(), what="the list of both threads")
        session.keys(key, "Enter")
        session.wait(lambda: words in session.screen())

    session.type("/agents")
    turn_to("Down", "› hello")
    node.wait_state(node.send(session.id, "for the first"), "answered")
    session.keys("Left")
    turn_to("Up", "esc to interrupt")
    node.wait_status(session.id, "parked")
    gate.open()
    node.wait_state(node.send(other, "for the second"), "answered")
