"""What is peculiar to opencode, on the real one. The promises it shares with the others are in conformance/."""

from functools import partial

import psutil
import pytest

from tests.real import plugin_scenes as scenes
from tests.rig import opencode
from tests.rig.model import Gate, call, fail
from tests.rig.node import only
from tests.rig.world import alive, wait

pytestmark = [pytest.mark.real, pytest.mark.needs("opencode")]


@pytest.fixture
def node(cold_node, world):
    opencode.prepare(world)
    assert cold_node.run("install", "opencode").returncode == 0
    return cold_node.start()


@pytest.fixture
def session(node, world):
    session = opencode.start(world)
    node.wait_status(session.id, "idle")
    return session


def test_it_exchanges_mail_with_claude_code_and_takes_urgent_mail(node, session):
    scenes.it_exchanges_mail_with_claude_code(node, session)
    scenes.urgent_mail_joins_the_turn_once(node, session)


def test_outcomes_plan_mode_and_the_screen(node, world):
    session = opencode.start(world, "--auto")
    node.wait_status(session.id, "idle")

    def steer(text):
        session.type(text)
        session.wait_for("QUEUED")

    scenes.turns_end_with_their_outcomes(node, session, steer)
    scenes.notes_are_read_with_a_prompt_that_was_queued(node, session, steer)
    scenes.a_limit_holds_later_mail(node, session, fail(status=402))

    # Its shell speaks as the session, and a subagent as itself.
    child = world.script(call("xmsg_send", {"to": "user", "text": "hello"}))
    task = call("task", {"description": "Helper", "prompt": child, "subagent_type": "general"})
    scenes.ask(node, session, world.script(opencode.shell("xmsg send user hello"), task))
    senders = [one["from"] for one in node.call("inbox")["messages"] if one["text"] == "hello"]
    assert [sender.partition("/")[:2] for sender in senders] == [(node.address(session.id), ""), (session.id, "/")]

    # A question shows as waiting.
    question = {"question": "Which?", "header": "Which", "options": [{"label": "This", "description": "one"}]}
    session.type(world.script(call("question", {"questions": [question]})))
    node.wait_status(session.id, "waiting")
    session.wait_for("Which?")
    session.keys("Enter")
    node.wait_status(session.id, "idle")

    scenes.start_is_asked_about_until_the_person_has_had_enough(node, session)
    assert [message["role"] for message in session.requests()[-1].body["messages"]].count("system") == 1
    scenes.an_unfinished_answer_says_so(node, session)
    assert scenes.doctor_says_of_loading(node) == [("opencode", True)]

    # Mail runs in the mode on screen, although no prompt has been sent in it.
    scenes.has_access(node, session, "full")
    session.keys("Tab")
    session.wait_for("Plan auto ·")
    scenes.ask(node, session, "mail while planning")
    assert "Plan Mode" in session.saw("mail while planning").new_text
    scenes.has_access(node, session, "read-only")

    scenes.a_turn_that_is_left_still_answers(node, session)
    session.type("another one")
    session.first_id = only(wait(lambda: scenes.live(node, "opencode")))
    scenes.a_kill_is_an_exit(node, session)


def test_a_worker_is_started_closed_and_resumed(node):
    scenes.a_worker_is_started_closed_and_resumed(node, "opencode", "mock/other-model", opencode.shell)


@pytest.mark.needs("opencode2")
def test_version_2_with_two_windows_on_one_server(node, world):
    opencode.use_version_2(world)
    first, session = opencode.start(world), opencode.start(world, "--auto")
    node.wait_status(first.id, "idle")
    node.wait_status(session.id, "idle")

    def steer(text):
        session.type(text)
        session.wait(lambda: text not in "".join(session.screen().splitlines()[-6:]), what="the editor to empty")

    def queue(text):
        session.draft(text)
        session.keys("C-x", "Enter")
        session.wait_for("queued")

    scenes.turns_end_with_their_outcomes(node, session, steer)
    scenes.notes_are_read_with_a_prompt_that_was_queued(node, session, queue)
    scenes.urgent_mail_joins_the_turn_once(node, session)
    scenes.a_limit_holds_later_mail(node, session, fail(status=402))
    scenes.start_is_asked_about_until_the_person_has_had_enough(node, session)

    # Its tools and its shell speak as the session, although they run in a child of the first window.
    by_tool = call("xmsg_send", {"to": "user", "text": "by tool", "fyi": True})
    scenes.ask(node, session, world.script(opencode.shell_2("xmsg send user 'by shell' --fyi"), by_tool))
    assert [one["from"] for one in node.call("inbox")["messages"]] == [node.address(session.id)] * 2

    in_background = partial(opencode.shell_2, background=True)
    scenes.a_background_shell_is_answered_twice(node, session, in_background, "<shell id=")
    assert scenes.doctor_says_of_loading(node) == [("opencode", True)]

    scenes.has_access(node, session, "full")
    session.keys("BTab")
    session.wait_for("Plan auto ·")
    scenes.ask(node, session, "mail while planning")
    assert "mail while planning" in session.saw("You are in Plan mode").new_text  # and not in a request of its own
    scenes.has_access(node, session, "read-only")

    # The server runs on, but a session whose window has gone is parked, and the work that mail began there is stopped.
    session.keys("BTab")
    scenes.has_access(node, session, "full")
    pids = world.work / "pids"
    command = opencode.shell_2(f"echo $$ >> {pids}; exec sleep 600")
    helper = {"agent": "general", "description": "Help", "background": True, "prompt": world.script(command)}
    asked = node.send(session.id, world.script(call("subagent", helper), command, opencode.shell_2("touch unseen")))
    session.wait(lambda: pids.exists() and len(pids.read_text().split()) == 2)
    node.wait_state(asked)
    tmux = psutil.Process(session.pid).parent()
    tmux.suspend()  # so that the window stays a zombie, as it does whenever tmux misses its end
    try:
        session.kill()
        node.wait_status(session.id, "parked")
        wait(lambda: not any(alive(int(pid)) for pid in pids.read_text().split()), what="its commands to end")
    finally:
        tmux.resume()
    assert scenes.live(node, "opencode") == [first.id]
    assert scenes.outcome(node, asked) == "exited"

    # The person's own turn runs on, although mail began the one before it.
    scenes.a_turn_that_is_left_still_answers(node, first)
    first.type("another one")
    first.first_id = only(wait(lambda: scenes.live(node, "opencode")))
    scenes.ask(node, first, "mail comes first")
    gate = Gate(opencode.shell_2("sleep 1; touch done"))
    first.type(world.script(gate))
    first.wait(gate.reached.is_set)
    first.stop()
    gate.open()
    wait((world.work / "done").exists)
    assert not (world.work / "unseen").exists()


@pytest.mark.needs("opencode2")
def test_a_worker_of_version_2_is_started_closed_and_resumed(node, world):
    opencode.use_version_2(world)
    scenes.a_worker_is_started_closed_and_resumed(node, "opencode", "mock/other-model", opencode.shell_2)
