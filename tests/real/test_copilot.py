"""What is peculiar to Copilot CLI, on the real one. The promises it shares with the others are in conformance/."""

from dataclasses import replace

import pytest

from tests.real import plugin_scenes as scenes
from tests.rig import copilot
from tests.rig.model import Gate, call, cut, fail, say
from tests.rig.node import message_id, only
from tests.rig.world import PATIENCE, merge_json, wait

pytestmark = [pytest.mark.real, pytest.mark.needs("copilot")]


@pytest.fixture
def node(cold_node, world):
    copilot.prepare(world)
    assert cold_node.run("install", "copilot").returncode == 0
    return cold_node.start()


@pytest.fixture
def session(node, world):
    session = copilot.start(world)
    node.wait_status(session.id, "idle")
    return session


def test_it_exchanges_mail_with_claude_code_and_takes_urgent_mail(node, session):
    scenes.it_exchanges_mail_with_claude_code(node, session)
    scenes.urgent_mail_joins_the_turn_once(node, session)


def test_what_counts_as_delivered_outlasts_a_kill_at_that_moment(node, world, session):
    scenes.ask(node, session, "a first turn")
    asked = node.send(session.id, "words to keep " + world.script(Gate()), from_="script")
    node.wait_state(asked)
    session.kill()  # by itself, Copilot would write its record a tenth of a second later
    assert scenes.outcome(node, asked) == "exited"

    resumed = session.resume()
    node.wait_status(resumed.id, "idle")
    scenes.ask(node, resumed, "what did I say?")
    assert resumed.times_seen("words to keep") == 1


def test_outcomes_and_what_the_person_sees(node, world, session):
    scenes.ask(node, session, "words for the screen")
    session.wait_for("words for the screen")
    assert "xmsg_send" in session.saw("words for the screen").tools
    assert not node.wait_status(session.id)["title"]

    def steer(text):
        session.type(text)
        session.wait(lambda: text not in "".join(session.screen().splitlines()[-2:]), what="the editor to empty")

    scenes.turns_end_with_their_outcomes(node, session, steer)
    scenes.a_limit_holds_later_mail(node, session, fail(status=402))

    # An approval shows as waiting, and mail does not answer it.
    asked = node.send(session.id, world.script(copilot.shell("touch made")), from_="script")
    node.wait_status(session.id, "waiting")
    assert node.call("send", to=session.id, text="y", urgent=True, wait=1, from_="script")["ended"] == "timeout"
    assert node.show(asked)["outcome"] is None
    assert not (world.work / "made").exists()
    session.keys("Enter")
    assert scenes.outcome(node, asked) == "answered"
    session.saw("\ny\n")

    scenes.has_access(node, session, "guarded")
    scenes.start_waits_for_the_person(node, session, lambda: (session.wait_for("xmsg_start"), session.keys("Escape")))

    # Once Copilot has asked, xmsg does not ask again.
    session.type(world.script(call("xmsg_start", {"harness": "nothing", "text": "never"})))
    node.wait_status(session.id, "waiting")
    session.wait_for("1. Yes")
    session.keys("Enter")
    session.wait(lambda: "not_found" in session.tool_result())
    scenes.a_kill_is_an_exit(node, session)


def test_answers_modes_and_a_session_that_is_left(node, world):
    verdict = '{"decision": "block", "reason": "Check once more."}'
    block = f"rm {world.work}/block && echo '{verdict}' || true"
    hooks = {"version": 1, "hooks": {"agentStop": [{"type": "command", "bash": block}]}}
    merge_json(world.home / ".copilot/hooks/stop.json", hooks)
    session = copilot.start(world, "--allow-all")
    node.wait_status(session.id, "idle")
    scenes.has_access(node, session, "full")
    scenes.start_is_asked_about_until_the_person_has_had_enough(node, session)

    session.type("my password is swordfish")
    assert "manage_schedule" not in session.saw("swordfish").tools
    scenes.ask(node, session, "by now it has a name")
    assert not node.wait_status(session.id)["title"]

    (world.work / "block").touch()
    assert scenes.answer_to(node, session, say("A review."), say("Checked."))["text"] == "A review.\n\nChecked."

    def in_background(command):
        return call("bash", {"command": command, "description": "Test", "mode": "async"})

    scenes.a_background_shell_is_answered_twice(node, session, in_background, "has completed")
    assert scenes.doctor_says_of_loading(node) == [("copilot", True)]

    session.keys("BTab")
    scenes.has_access(node, session, "read-only")
    session.keys("BTab")
    session.wait_for("Autopilot")
    done = call("task_complete", {"summary": "All done."})
    assert scenes.answer_to(node, session, done)["text"] == "All done."
    assert scenes.answer_to(node, session, say("A review."), done)["text"] == "A review.\n\nAll done."

    session.keys("BTab")
    session.wait(lambda: "Autopilot" not in session.screen().splitlines()[-1], what="autopilot to end")
    scenes.a_turn_that_is_left_still_answers(node, session)
    assert only(wait(lambda: scenes.live(node, "copilot"))) != session.id


def test_an_answer_across_the_output_limit_is_whole_after_a_restart(node, world, session):
    def answers():
        replies = node.call("replies", message_id=asked, from_="script")["replies"]
        return [(one["text"], one.get("unfinished", False)) for one in replies]

    session.type(world.script(cut("the person's own "), say("turn is over")))
    session.wait_for("turn is over")
    scripts = world.script(cut("First half, "), say("second half.")), world.script(*[cut("more ")] * 20)
    asked = [message_id(scenes.ask(node, session, script)) for script in scripts]
    before = answers()
    assert len(session.requests()) == 2 + 2 + 3  # it gives up after three parts
    assert before == [("First half, second half.", False), ("more " * 3, True)]
    assert session.screen().count("First half") == 1

    session.kill()
    node.wait_status(session.id, "parked")
    node.wait_status(copilot.start(world).id, "idle")  # another process, which reads the stored session
    assert answers() == before
    session.resume()
    node.wait_status(session.id, "idle")
    assert answers() == before
    assert "person's own" not in (world.home / ".copilot/session-state" / session.id / "events.jsonl").read_text()


def test_a_response_in_chunks_and_the_offer_of_another_model_at_a_rate_limit(node, world):
    session = copilot.start_logged_in(world)
    node.wait_status(session.id, "idle")
    assert scenes.answer_to(node, session, replace(say("One."), sequel=say("Two.")))["text"] == "One.\n\nTwo."
    looks_first = replace(say("Let me look."), sequel=call("xmsg_list"))
    assert scenes.answer_to(node, session, looks_first, *[say("Fine.")] * 2)["text"] == "Fine."

    error = {"error": {"message": "Too many requests", "code": "user_model_rate_limited"}}
    asked = node.send(session.id, world.script(fail(status=429, body=error, headers={"retry-after": 7200})))
    node.wait_status(session.id, "waiting")
    session.wait_for("Switch to auto mode?")
    assert node.show(asked)["outcome"] is None
    session.keys("Enter")
    assert scenes.outcome(node, asked) == "limit"  # it changes its model, but does not ask that one
    session.wait_for("Switching to auto mode")


def test_the_print_mode_has_nobody_to_ask_before_a_start(node, world):
    prompt = world.script(call("xmsg_start", {"harness": "nothing", "text": "never"}))
    assert world.spawn("copilot", "-p", prompt, "--allow-all").wait(PATIENCE) == 0
    assert "not_found" in world.model.log[-1].tool_result


def test_a_worker_is_started_closed_and_resumed(node):
    node.configure(start={"command": {"copilot": ["copilot", "--allow-all"]}})
    node.restart()
    scenes.a_worker_is_started_closed_and_resumed(node, "copilot", "other-model", copilot.shell)


def test_install_turns_on_extensions_and_no_other_experiment(cold_node, world):
    (settings := world.home / ".copilot/settings.json").parent.mkdir()
    settings.write_text(before := '// Mine\n{\n  "enabledFeatureFlags": {"EXTENSIONS": false} // for now\n}\n')
    assert "feature flag" in cold_node.run("install", "copilot").stdout
    assert settings.read_text() == before.replace("false", "true")
    cold_node.cli("uninstall", "copilot")
    assert settings.read_text() == before
