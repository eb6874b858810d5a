"""What is peculiar to DeepSeek Harness, on the real one. The promises it shares with the others are in conformance/."""

import re
import shutil

import pytest

from tests.real import plugin_scenes as scenes
from tests.real.plugin_scenes import ask, noting
from tests.rig import dsh
from tests.rig.model import Gate, call, fail, say
from tests.rig.node import message_id, only, refused
from tests.rig.steps import framed_id
from tests.rig.world import PATIENCE, wait

pytestmark = pytest.mark.real


def install(node, *options):
    dsh.prepare(node.world)
    assert node.run("install", "dsh", *options).returncode == 0


def open_session(node, web=None):
    session = dsh.start(node.world, web=web)
    node.wait_status(session.id, "idle")
    return session


def tool_names(request):
    return {tool["name"] for tool in request.body["tools"] if tool["name"].startswith("xmsg_")}


def test_sessions_and_subagents_of_one_process_are_told_apart(node, world):
    install(node)
    one = open_session(node)
    two = open_session(node, one.web)

    # Each is itself, and a reply goes to the call that waits for it.
    results = []
    answering = world.script(lambda it: call("xmsg_reply", {"message_id": framed_id(it.new_text), "text": "pong"}))
    one.type(world.script(call("xmsg_send", {"to": two.id, "text": answering, "wait": PATIENCE}), noting(results)))
    reply = only(only(wait(lambda: results))["replies"])
    assert (reply["from"], reply["text"]) == (node.short(two.id), "pong")
    assert node.address(one.id) in two.saw(answering).new_text
    assert len(tool_names(one.requests()[0])) == len(node.call("tools")["tools"])

    # A subagent has its own address and mail, and its parent is idle meanwhile.
    gate, results = Gate(call("xmsg_inbox")), []
    child = world.script(call("xmsg_send", {"to": "user", "text": "hello"}), gate, noting(results))
    one.type(world.script(call("subagent", {"description": "Test Helper", "prompt": child})))
    assert only(node.call("inbox", wait=PATIENCE)["messages"])["from"].startswith(f"{one.id}/")
    node.wait_status(one.id, "idle")
    read = node.send(f"{one.id}/test-helper", "for the child", from_="script")
    gate.open()
    assert only(only(wait(lambda: results))["messages"])["text"] == "for the child"
    assert node.wait_state(read)["confirmed"] is True
    node.send(f"{one.id}/test-helper", "too late", from_="script")
    assert "/test-helper agent_id=" in one.saw("too late").new_text
    assert not one.requests("for the child")


def test_a_running_dsh_takes_the_plugin_in_and_lets_it_go(node, world):
    session = dsh.start(world)
    install(node)
    node.wait_status(session.id, "idle")
    assert only(ask(node, session, world.script(say("here")))["replies"])["text"] == "here"

    assert node.run("uninstall", "dsh").returncode == 0
    node.wait_status(session.id, "parked")
    session.type("without xmsg")
    assert not tool_names(session.saw("without xmsg"))


def test_doctor_finds_a_dsh_in_which_xmsg_has_not_loaded(node, world):
    dsh.prepare(world)
    world.tmux("new-session", "-d", "dsh web --no-open --port 0")
    wait(lambda: "dsh web: http" in world.tmux("capture-pane", "-p"))
    assert scenes.doctor_says_of_loading(node) == [("dsh", False)]
    install(node)
    wait(lambda: node.call("status")["harness_pids"])
    assert scenes.doctor_says_of_loading(node) == [("dsh", True)]


def test_turns_that_do_not_run_their_course(node, world):
    install(node)
    session = open_session(node)

    scenes.turns_end_with_their_outcomes(node, session, lambda text: session.type(text, mode="steer"))
    scenes.notes_are_read_with_a_prompt_that_was_queued(node, session, session.type)
    limit = fail(status=429, headers={"retry-after": 7200})
    assert "RATE_LIMIT" in scenes.a_limit_holds_later_mail(node, session, limit)

    # A question to the person shows as waiting. Prompts left queued by a cancel are not set running by mail.
    session.type(world.script(call("ask_user_question", {"questions": [{"id": "q", "question": "Which?"}]})))
    node.wait_status(session.id, "waiting")
    session.type("left in the queue")
    session.interrupt()
    held = node.send(session.id, "after the cancel", from_="script")
    assert "interrupted" in node.wait_state(held, "held")["reason"]
    assert not session.requests("left in the queue")
    session.type("carry on")
    node.wait_state(held)

    scenes.a_kill_is_an_exit(node, session)


def test_title_access_answers_and_the_question_before_start(node, world):
    install(node)
    session, step_for = open_session(node), world.model.step_for
    world.model.step_for = lambda request: fail() if request.is_side_query else step_for(request)  # no title is made
    session.type("my password is swordfish")
    session.saw("swordfish")
    ask(node, session, "by now it has named itself")
    assert not node.wait_status(session.id)["title"]

    scenes.has_access(node, session, "guarded")
    scenes.start_waits_for_the_person(node, session, session.interrupt)
    session.command("/permission danger-full-access")
    scenes.has_access(node, session, "full")
    scenes.start_waits_for_the_person(node, session, session.interrupt)

    def in_background(command):
        return call("bash", {"command": command, "description": "Test", "run_in_background": True})

    scenes.a_background_shell_is_answered_twice(node, session, in_background, "Read its output")
    scenes.an_unfinished_answer_says_so(node, session)
    session.command("/plan")
    scenes.has_access(node, session, "read-only")


def test_urgent_mail_and_a_log_that_is_replaced(node, world):
    install(node)
    session = open_session(node)
    scenes.urgent_mail_joins_the_turn_once(node, session)

    # As a sync tool does it.
    shutil.copy(session.log_file, copy := world.root / "copy")
    copy.replace(session.log_file)
    for text in ("after the copy", "and another"):
        assert scenes.outcome(node, node.send(session.id, text, from_="script")) == "answered"
    assert session.times_seen("after the copy") == 1


def test_a_worker_is_started_closed_and_resumed(node, world):
    install(node)
    usual = open_session(node)
    with refused("bad_request") as caught:
        node.cli("start", "dsh", "never", "--model", "no-such-model")
    ask(node, usual, "before")
    default = usual.saw("before").body["model"]
    model = next(name for name in re.findall(r"deepseek[\w.-]+", caught.value.remedy) if name != default)

    scenes.a_worker_is_started_closed_and_resumed(node, "dsh", model)
    later = open_session(node, usual.web)
    ask(node, later, "afterwards")
    assert later.saw("afterwards").body["model"] == default


def test_a_session_of_another_folder_takes_part_and_is_resumed_there(node, world):
    install(node)
    (folder := world.home / ".dsh-job").mkdir()
    assert node.run("install", "dsh", env={"DSH_HOME": str(folder)}).returncode == 0
    open_session(node)
    session = dsh.start(world, env={"DSH_HOME": str(folder)})
    node.wait_status(session.id, "idle")
    assert only(ask(node, session, world.script(say("from the job")))["replies"])["text"] == "from the job"

    session.stop()
    node.wait_status(session.id, "parked")
    node.cli("start", "dsh", "back again", "--resume", session.id)
    session.saw("back again")
    assert "RUN:" in "".join(item.text for item in session.requests()[-1].items)


@pytest.mark.settings(send_as_me=True, passes=2)
def test_send_as_me_is_no_prompt_by_the_person(node, world):
    install(node)
    one = open_session(node)
    two, results = open_session(node, one.web), []
    third = world.script(call("xmsg_send", {"to": two.id, "text": "pass three"}), noting(results))
    second = world.script(call("xmsg_send", {"to": one.id, "text": third}), say("passed on"))
    one.type(world.script(call("xmsg_send", {"to": two.id, "text": second})))

    assert only(wait(lambda: results))["error"] == "too_many_passes"
    assert second in [item.text for item in two.saw(second).items]  # with no frame


def test_a_call_outlives_the_daemon_and_an_answer_outlives_dsh(node, world):
    install(node)
    session, results = open_session(node), []
    node.call("inbox", from_="script")
    session.type(world.script(call("xmsg_send", {"to": "script", "text": "asked", "wait": PATIENCE}), noting(results)))
    question = only(node.call("inbox", wait=PATIENCE, from_="script")["messages"])["message_id"]
    node.restart()
    node.call("reply", message_id=question, text="answered", from_="script")
    assert only(only(wait(lambda: results))["replies"])["text"] == "answered"
    assert node.call("inbox", from_="script")["messages"] == []

    asked = message_id(ask(node, session, world.script(say("forty-two"))))
    session.kill()
    open_session(node)  # another process, which reads the stored session without opening it
    assert only(node.call("replies", message_id=asked, from_="script")["replies"])["text"] == "forty-two"
    node.wait_status(session.id, "parked")


def test_killing_it_in_the_middle_of_deliveries_loses_and_repeats_nothing(node):
    install(node)
    session = open_session(node)
    sent = [node.send(session.id, f"mail number {number}.", from_="script") for number in range(8)]
    node.wait_state(sent[1], "offered", "delivered", "answered")
    session.kill()
    session = session.resume()
    session.rename("Resumed")

    node.send(session.id, "the last", from_="script")
    inputs = "".join(item.text for item in session.saw("the last").items if item.kind == "input")
    assert re.findall(r"mail number (\d)", inputs) == list("01234567")


def test_notes_outlive_clean_shutdowns_and_are_read_once(node, world):
    def note(number):
        sent = node.send(session.id, f"note number {number}.", quiet=True, from_="script")
        assert node.wait_state(sent)["confirmed"]

    def shut_down():
        session.stop()
        node.wait_status(session.id, "parked")
        return session.resume()

    def notes_read_with(prompt):
        session.type(prompt)
        inputs = "".join(item.text for item in session.saw(prompt).items if item.kind == "input")
        node.wait_status(session.id, "idle")
        return re.findall(r"note number (\d)", inputs)

    install(node)
    session = open_session(node)
    note(0)  # before its first turn
    session = shut_down()
    session.rename("Resumed")
    node.wait_status(session.id, "idle")
    note(1)
    session = shut_down()
    assert not session.requests()
    assert notes_read_with("the prompt that opens it") == ["0", "1"]

    note(2)
    session = shut_down()
    assert notes_read_with("the second prompt") == ["0", "1", "2"]
    assert notes_read_with("the third prompt") == ["0", "1", "2"]
    assert len(session.requests()) == 3


@pytest.mark.settings(autostart=True)
def test_a_headless_run_starts_the_daemon_and_takes_no_mail(cold_node, world):
    install(cold_node, "--reply-only")
    world.env["XMSG_SOCKET"] = str(world.runtime / ("ü" * 60) / "agent.sock")  # too long for a socket's address
    gate = Gate()
    run = world.spawn("dsh", "--profile", "headless", "--json", world.script(gate), log=world.root / "headless.log")
    wait(gate.reached.is_set)

    request = only(world.model.requests("RUN:"))
    assert tool_names(request) == {"xmsg_reply", "xmsg_replies"}
    statuses = {row["address"]: row["status"] for row in cold_node.cli("list")["recipients"]}
    assert statuses[cold_node.address(request.session_id)] == "unreachable"
    gate.open()
    assert run.wait(PATIENCE) == 0  # the plugin does not keep it alive


@pytest.mark.parametrize("has_tmux", [True, False])
def test_each_worker_has_a_process_with_its_starters_variables(node, world, has_tmux):
    install(node)
    path = world.env["PATH"]
    if not has_tmux:
        for program in ("dsh", "env", "xmsg"):
            (world.bin / program).symlink_to(shutil.which(program))
        path = str(world.bin)

    def projects():
        found = {process.environ().get("PROJECT") for process in world.processes() if "web" in process.cmdline()}
        return sorted(filter(None, found))

    for title in ("First task", "Second task"):
        task = world.script(say(f"{title} is done"))
        started = node.cli("start", "dsh", task, "--title", title, env={"PATH": path, "PROJECT": title})
        answer = node.call("replies", message_id=message_id(started), wait=PATIENCE)
        assert only(answer["replies"])["text"] == f"{title} is done"
        row = node.wait_status(only(started["messages"])["address"])
        assert (row["title"], row["cwd"]) == (title, str(world.work))
        assert started["attach"].startswith("xmsg attach " if has_tmux else "cat ")
    assert projects() == ["First task", "Second task"]
    node.call("close", target="First task")
    assert projects() == ["Second task"]
