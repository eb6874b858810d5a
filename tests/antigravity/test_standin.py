"""What is peculiar to Antigravity, on the stand-in. The promises it shares with the others are in conformance/."""

import json
import stat

import pytest

from tests.rig import standin_agy
from tests.rig.model import Gate, fail, say
from tests.rig.node import message_id, only, refused
from tests.rig.standin_agy import Agy, shell, subagent
from tests.rig.steps import tool
from tests.rig.world import PATIENCE, merge_json, wait
from xmsg.core.errors import Refusal
from xmsg.core.outcomes import Failure, Outcome
from xmsg.harnesses.antigravity.hooks import failure_of
from xmsg.harnesses.antigravity.service import Service


@pytest.fixture
def node(cold_node):
    standin_agy.install(cold_node)
    return cold_node.start()


def send(node, agy, text):
    return node.send(agy.id, text, from_="script")


def prompt_until(agy, check):
    """A Stop hook waits only a moment for mail, which on a loaded machine may pass unused."""
    wait(lambda: agy.prompt(agy.world.script(say("ok"))) or check(), what="a Stop hook to carry mail in")


def test_an_absent_antigravity_leaves_nothing_behind(new_node):
    node = new_node("bare").start()
    node.call("list")
    assert not (node.world.home / ".gemini").exists()
    assert not (node.state / "antigravity.json").exists()


def test_without_the_token_mail_goes_in_at_the_end_of_a_turn(node, world):
    agy = standin_agy.start(node, "--fault", "decline")
    node.wait_status(agy.id, "unreachable", reason="xmsg register antigravity")
    message = send(node, agy, "by the hook " + world.script(say("got it")))

    agy.prompt(world.script(fail()))  # a turn that was cut short is not carried on
    assert node.show(message)["state"] == "queued"
    prompt_until(agy, lambda: agy.requests("by the hook"))

    answer = node.call("replies", message_id=message, wait=PATIENCE, from_="script")
    assert only(answer["replies"])["text"] == "got it"
    agy.prompt()
    assert agy.times_seen("by the hook") == 1
    assert 1 <= agy.screen().count("asked:") <= 3  # it is not nagged for ever


def test_mail_that_a_stop_hook_lost_comes_again(node):
    agy = standin_agy.start(node, "--fault", "decline", "--fault", "deaf")
    message = send(node, agy, "try again")
    prompt_until(agy, lambda: agy.requests("try again"))
    assert "ignored a Stop hook" in agy.screen()
    node.wait_state(message)
    assert agy.times_seen("try again") == 1


def test_mail_that_the_service_swallowed_comes_again(node):
    agy = standin_agy.start(node, "--fault", "swallow")
    node.wait_state(send(node, agy, "try again"))
    agy.saw("try again")
    assert agy.times_seen("try again") == 1


def test_mail_in_its_own_mailbox_is_not_sent_again_after_a_kill(node):
    agy = standin_agy.start(node)
    agy.steer("fault sleep")
    message = send(node, agy, "kept for later")
    wait(lambda: list(node.world.home.glob(".gemini/*/brain/*/.system_generated/messages/*.json")))
    agy.kill()
    node.wait_status(agy.id, "parked")
    with refused("conflict"):
        node.call("cancel", message_id=message)

    agy = agy.resume()
    agy.register()
    send(node, agy, "the last")
    agy.saw("the last")
    assert agy.times_seen("kept for later") == 1


def test_mail_whose_turn_leaves_no_row_is_not_sent_again(node, world):
    agy = standin_agy.start(node)
    agy.steer("fault mute")
    message = send(node, agy, "unrecorded " + world.script(gate := Gate()))
    node.wait_status(agy.id, "busy")
    gate.open()
    assert node.wait_state(message)["confirmed"] is False

    agy.steer("mend")
    node.wait_state(send(node, agy, "the next"), "answered")
    assert agy.times_seen("unrecorded") == 1


def test_a_stale_token_is_asked_for_again_and_kept_private(node):
    agy = standin_agy.start(node)
    agy.steer("rotate")
    message = send(node, agy, "with the new token")
    node.wait_status(agy.id, "unreachable")
    agy.register()
    node.wait_state(message)

    kept = node.state / "antigravity.json"
    token = only(json.loads(kept.read_text()))[-1][1]
    assert stat.S_IMODE(kept.stat().st_mode) == 0o600
    assert token not in node.log + agy.screen()


@pytest.mark.parametrize(("fault", "reason"), [("status", "DREAMING"), ("moved", "HTTP 404"), ("garble", "transcript")])
def test_a_changed_format_makes_it_unreachable_and_mail_waits(node, fault, reason):
    agy = standin_agy.start(node)
    agy.steer(f"fault {fault}")
    agy.prompt()
    node.wait_status(agy.id, "unreachable", reason=reason)
    message = send(node, agy, "it waits")
    assert node.call("replies", message_id=message, wait=1, from_="script")["state"] == "queued"

    agy.steer("mend")
    agy.prompt()
    node.wait_state(message)


def test_mail_for_a_conversation_it_has_left_does_not_follow_it(node):
    agy = standin_agy.start(node)
    old = agy.id
    agy.new()
    node.wait_status(old, "parked")
    parked = node.send(old, "for the old one", from_="script")

    agy.prompt()
    node.wait_state(send(node, agy, "for the new one"))
    assert agy.screen().count("asked:") == 1  # the token is the process's
    assert node.show(parked)["state"] == "queued"


def test_the_ide_is_known_by_its_hooks_and_outlasts_a_restart(node, world):
    agy = standin_agy.start(node, "--app", "antigravity-ide", "--title", "In the IDE")
    node.restart()
    row = node.wait_status(agy.id, "idle")
    assert (row["title"], row["cwd"]) == ("In the IDE", str(world.work))
    node.wait_state(send(node, agy, "hello"))
    agy.kill()
    node.wait_status(agy.id, "parked")


def test_a_one_shot_run_may_send_but_takes_no_mail(node, world):
    agy = standin_agy.start(node, "--print", world.script(tool("send", to="user", text="from a one-shot")))
    node.wait_status(agy.id, "unreachable", reason="one-shot")
    assert only(node.call("inbox")["messages"])["from"] == node.address(agy.id)
    assert "asked:" not in agy.screen()


def test_text_that_it_would_cut_is_refused(node):
    agy = standin_agy.start(node)
    with refused("too_large"):
        send(node, agy, "語" * 16_400)


def test_no_answer_is_read_from_a_failed_turn(node, world):
    agy = standin_agy.start(node)
    asked = node.call("send", to=agy.id, text=world.script(tool("list"), fail()), wait=PATIENCE, from_="script")
    assert (asked["ended"], asked["replies"]) == ("turn_ended", [])
    assert asked["outcome"] in ("error", "interrupted")  # the latter if a loaded machine made the Stop hook give up


def test_urgent_mail_joins_a_running_turn_whose_answer_is_still_read(node, world):
    agy, gate = standin_agy.start(node), Gate(tool("list"))
    request = send(node, agy, world.script(gate, say("corrected")))
    wait(gate.reached.is_set)
    send(node, agy, "ordinary")
    urgent = node.send(agy.id, "stop, no Redis", urgent=True, from_="script")
    wait(lambda: list(world.home.glob(".gemini/*/brain/*/.system_generated/messages/*.json")))
    gate.open()

    assert "ordinary" not in agy.saw("stop, no Redis").new_text
    answer = node.call("replies", message_id=request, wait=PATIENCE, from_="script")
    assert only(answer["replies"])["text"] == "corrected"
    assert node.wait_state(urgent)["confirmed"]
    agy.saw("ordinary")
    assert agy.times_seen("stop, no Redis") == 1


@pytest.mark.parametrize(
    ("stop", "failure"),
    [
        ({}, None),
        ({"terminationReason": "NO_TOOL_CALL"}, None),
        ({"terminationReason": "model_stop", "error": ""}, None),
        ({"terminationReason": "TERMINAL_STEP_TYPE"}, None),
        ({"terminationReason": "max_steps_exceeded"}, Failure(Outcome.ERROR, "max_steps_exceeded")),
        ({"terminationReason": "USER_CANCELED"}, Failure(Outcome.INTERRUPTED)),
        ({"terminationReason": "ERROR", "error": "private words"}, Failure(Outcome.ERROR, "ERROR")),
        (
            {"terminationReason": "ERROR", "error": "429 RESOURCE_EXHAUSTED"},
            Failure(Outcome.LIMIT, "RESOURCE_EXHAUSTED"),
        ),
    ],
)
def test_the_stop_hook_tells_what_cut_a_turn_short(stop, failure):
    assert failure_of(stop) == failure


def test_its_flag_gives_it_full_access_and_no_prompt_becomes_a_title(node):
    agy = Agy(node, "0a1b2c3d", ("--dangerously-skip-permissions", "--title", "log in with hunter2"))
    agy.type("log in with hunter2")
    agy.saw("hunter2")
    row = node.wait_status(agy.id)
    assert (row["access"], row["title"]) == ("full", "")


def test_a_subagent_has_its_own_address_and_mail(node, world):
    agy, gate, results = standin_agy.start(node), Gate(tool("inbox")), []
    note = lambda request: results.append(request.tool_result) or say("done")  # noqa: E731
    agy.prompt(world.script(subagent(world.script(shell("xmsg send user hello"), gate, note))))
    child = only(node.call("inbox", wait=PATIENCE)["messages"])["from"]
    assert child.startswith(f"{agy.id}/")

    node.wait_status(agy.id, "idle")  # background work does not count
    read = node.send(child, "for the child", from_="script")
    gate.open()
    assert "for the child" in only(wait(lambda: results))
    node.wait_state(read)

    node.send(child, "too late", from_="script")
    assert "agent_id=" in agy.saw("too late").new_text
    assert agy.times_seen("for the child") == 0


def test_register_outside_antigravity_is_refused(node):
    with refused("bad_request"):
        node.cli("register", "antigravity")
    with refused("unknown_caller"):
        node.call("register", harness="antigravity", address=node.world.model.url, token="t")


@pytest.mark.parametrize("payload", ["", "[]", "{}", '{"conversationId": "../x"}', '{"conversationId": 7}'])
def test_a_hook_with_a_bad_payload_does_nothing(node, payload):
    done = node.run("register", "antigravity", "--hook", "Stop", stdin=payload)
    assert (done.returncode, json.loads(done.stdout or "{}")) == (0, {})
    assert not [row for row in node.recipients().values() if row["harness"] == "antigravity"]


@pytest.mark.parametrize(
    ("given", "used"),
    [("localhost:81", "127.0.0.1:81"), ("http://127.0.0.2:81", "127.0.0.2:81"), ("[::1]:81", "[::1]:81")],
)
def test_loopback_addresses_are_accepted(given, used):
    assert Service.checked(given, "t").address == used


@pytest.mark.parametrize(
    "address",
    ["192.0.2.1:81", "example.invalid:81", "localhost.invalid:81", "127.0.0.1:81@example.invalid:81", "0.0.0.0:81",
     "127.0.0.1", "127.0.0.1:0", "127.0.0.1:99999", "127.0.0.1:81/path", "[::1%x/@y]:81", "", None],
)  # fmt: skip
def test_other_addresses_are_refused(address):
    with pytest.raises(Refusal, match="no loopback address"):
        Service.checked(address, "t")


@pytest.mark.needs("tmux")
@pytest.mark.settings(passes=1)
def test_start_opens_one_in_tmux_and_its_first_prompt_is_not_the_persons(node, world):
    asker, results = standin_agy.start(node), []
    note = lambda request: results.append(json.loads(request.tool_result)) or say("all done")  # noqa: E731
    task = world.script(tool("send", to=asker.id, text="pass two"), note)
    asker.prompt(world.script(tool("start", harness="antigravity", text=task, title="A task"), note))

    wait(lambda: len(results) == 2)
    started, second_pass = sorted(results, key=lambda result: "error" in result)
    assert started["attach"].startswith("xmsg attach ")
    assert second_pass["error"] == "too_many_passes"
    node.wait_state(message_id(started), "answered")
    assert node.wait_status(only(started["messages"])["address"])["title"] == "A task"


@pytest.mark.needs("tmux")
def test_start_tells_of_a_dialog_and_does_not_answer_it(node, world):
    world.program("agy", f"echo 'Do you trust the contents of this project?'; read answer && touch {world.root}/typed")
    with refused("unavailable") as caught:
        node.call("start", harness="antigravity", text="a task", cwd=str(world.work))
    assert "whether to trust the folder" in caught.value.detail
    assert not (world.root / "typed").exists()


@pytest.mark.needs("tmux")
def test_a_worker_is_closed_and_resumed_and_has_no_choice_of_model(node, world):
    with refused("bad_request") as caught:
        node.call("start", harness="antigravity", text="a task", cwd=str(world.work), model="pro")
    assert "model" in caught.value.detail

    started = node.call("start", harness="antigravity", text=world.script(gate := Gate()), cwd=str(world.work))
    address = only(started["messages"])["address"]
    wait(gate.reached.is_set)
    node.call("close", target=address)
    node.wait_status(address, "parked")
    assert wait(lambda: node.show(message_id(started))["outcome"]) == "exited"

    waiting = node.send(address, world.script(say("back")))
    gate.open()
    node.call("start", resume=address)
    node.wait_state(waiting, "answered")


def test_a_change_to_its_settings_changes_its_access(node, world):
    agy = standin_agy.start(node)
    assert node.wait_status(agy.id)["access"] == "guarded"
    merge_json(world.home / ".gemini/antigravity-cli/settings.json", {"toolPermission": "always-proceed"})
    assert node.wait_status(agy.id)["access"] == "full"
