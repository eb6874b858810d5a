"""The real Claude Code, after nothing but `xmsg install claude`."""

import json
import re

import pytest

from tests.real.claude.observing import mail, result_with, settle
from tests.rig import claude
from tests.rig.model import Gate, call, say
from tests.rig.node import message_id, only
from tests.rig.steps import reply, tool
from tests.rig.world import PATIENCE, merge_json, wait

pytestmark = pytest.mark.real


@pytest.mark.mcp
@pytest.mark.settings(autostart=True)
def test_a_asks_a_busy_b_and_gets_the_reply_once(world, cold_node):
    world.run("xmsg", "install", "claude")  # and nobody runs `xmsg serve`
    node = cold_node
    a, b = claude.start(world, "--name", "Asker"), claude.start(world, "--name", "Reviewer")
    for session in (a, b):
        session.wait_for_tools()
    gate = Gate(call("Bash", {"command": "echo still working"}))
    b.type(world.script(gate, say("own work done")))
    b.wait(gate.reached.is_set)

    question = world.script(reply("looks fine"), say("replied"))
    a.type(world.script(tool("send", to="reviewer", text=f"Please review. {question}", wait=100)))
    a.wait(lambda: "queued" in node.run("log").stdout, what="the question to be stored")
    gate.open()

    asked = result_with(a, "looks fine")
    assert (asked["ended"], only(asked["replies"])["from"]) == ("reply", node.short(b.id))
    turn = b.saw("Please review.")
    assert "own work done" in json.dumps(turn.body["messages"])
    assert f"{message_id(asked)}] an agent, not your user. Just answer" in turn.new_text
    node.wait_state(only(asked["replies"])["message_id"])
    settle(node, a)
    assert len(mail(a)) == 1
    assert len(mail(b)) == 1


def test_parked_mail_forks_and_clear(node, start):
    first = start("Worker")
    conversation = first.id
    first.wait(lambda: any(row["type"] == "assistant" for row in first.transcript()))  # or there is none to resume
    first.kill()
    node.wait_status(conversation, "parked")
    for number in range(3):
        node.send("worker", f"parked {number}.")
    node.restart()

    resumed = first.resume()
    settle(node, resumed)
    assert re.findall(r"parked (\d)\.", "".join(mail(resumed))) == ["0", "1", "2"]

    second = first.resume()
    node.wait_status(f"{conversation}~2")
    wait(lambda: len(resumed.requests(f"{conversation}~2")) == 2, what="a notice in each window")
    second.stop()

    resumed.wait_idle()
    resumed.type("/clear")
    node.wait_status(conversation, "parked")
    late = node.send(conversation, "for the old conversation")
    resumed.wait(lambda: resumed.id != conversation)
    resumed.type(node.world.script(tool("send", to="user", text="after clear")))
    assert only(node.call("inbox", wait=PATIENCE)["messages"])["from"] == node.address(resumed.id)
    settle(node, resumed)
    assert mail(resumed, "for the old conversation") == []
    assert node.show(late)["state"] == "queued"


def test_a_subagent_sends_as_itself_and_late_mail_reaches_its_parent(node, world, start):
    parent = start("Lead")
    gate = Gate(tool("inbox"))
    task = world.script(tool("send", to="user", text="from below", as_agent=parent.id), gate, say("found it"))
    parent.type(
        world.script(call("Agent", {"description": "look", "prompt": task, "subagent_type": "general-purpose"}))
    )
    parent.wait(gate.reached.is_set)
    agent_id = world.model.requests(task)[0].agent_id
    sent = only(node.call("inbox")["messages"])
    assert sent["from"] == f"{parent.id}/{agent_id}@here"

    node.wait_state(node.send(parent.id, "background work is not busy"))
    read = node.send(sent["from"], "while it works")
    gate.open()
    node.wait_state(read)
    parent.saw("found it")

    node.call("reply", message_id=sent["message_id"], text="too late")
    assert f"to={parent.id}/{agent_id} agent_id={agent_id}]" in parent.saw("too late").new_text
    assert mail(parent, "while it works") == []


def test_a_ring_of_three_stops_at_ten_passes_and_a_typed_prompt_restarts_it(node, world, start):
    ring = [start(name) for name in ("one", "two", "three")]
    following = {session.id: after.id for session, after in zip(ring, ring[1:] + ring[:1], strict=True)}
    results = []
    world.model.scripts["ring"] = [
        lambda request: tool("send", to=following[request.session_id], text=f"{world.unique('v')} RUN:ring", fyi=True),
        lambda request: results.append(json.loads(request.tool_result).get("error", "sent")) or say("ok"),
    ]

    for typed_in in (ring[0], ring[2]):
        results.clear()
        typed_in.type("RUN:ring")
        wait(lambda: "too_many_passes" in results and len(results) >= 11, 3 * PATIENCE, what=lambda: str(results))
        assert sorted(results) == ["sent"] * 10 + ["too_many_passes"]
        for session in ring:
            session.wait_idle()
    assert sum(len(mail(session)) for session in ring) == 20


def test_a_hold_is_the_persons_to_answer(node, world):
    merge_json(world.home / ".claude/settings.json", {"crossSessionInbound": "hold"})
    session = claude.start(world)
    node.wait_status(session.id)
    asked = node.call("send", to=session.id, text="may I?", wait=PATIENCE)
    assert asked["ended"] == "held"
    assert "crossSessionInbound" in node.show(message_id(asked))["reason"]
    assert session.requests() == []

    merge_json(world.home / ".claude/settings.json", {"crossSessionInbound": "accept"})
    node.wait_state(message_id(asked))

    merge_json(world.home / ".claude/settings.json", {"crossSessionInbound": "refuse"})
    refusing = claude.start(world)
    node.wait_status(refusing.id)
    assert node.wait_state(node.send(refusing.id, "may I?"), "failed")["reason"]


def test_a_session_with_nothing_installed_answers_either_way(cold_node, world):
    node = cold_node.start()
    session = claude.start(world)
    node.wait_status(session.id)

    asked = node.call("send", to=session.id, text=world.script(say("forty-two")), wait=PATIENCE)
    assert (asked["ended"], only(asked["replies"])["text"]) == ("turn_ended", "forty-two")
    assert "reply tool" not in only(mail(session))

    def native(request):
        address = re.findall(r'from="(uds:[^"]+)"', "".join(item.text for item in request.items))[-1]
        return call("SendMessage", {"to": address, "message": "by the native tool", "summary": "an answer"})

    gate = Gate()
    asked = node.call("send", to=session.id, text=world.script(native, gate), wait=PATIENCE)
    gate.open()
    assert (asked["ended"], only(asked["replies"])["text"]) == ("reply", "by the native tool")


def test_a_one_shot_run_sends_and_keeps_its_own_result(node, world):
    claude.prepare(world)
    gate = Gate(say("its own result"))
    output = world.root / "result"
    run = world.spawn("claude", "-p", world.script(tool("send", to="user", text="from a script"), gate), log=output)
    sender = only(node.call("inbox", wait=PATIENCE)["messages"])["from"]
    node.wait_status(sender, "unreachable")
    message = node.send(sender, "this would spoil the result")
    gate.open()

    assert run.wait(PATIENCE) == 0
    assert output.read_text().strip() == "its own result"
    assert node.show(message)["state"] == "queued"


def test_esc_during_a_wait_loses_no_reply(node, world, start):
    session = start("Asker")
    session.type(world.script(tool("send", to="user", text="a question", wait=100)))
    asked = only(node.call("inbox", wait=PATIENCE)["messages"])["message_id"]
    session.interrupt()
    session.wait_idle()
    node.call("reply", message_id=asked, text="after Esc")
    settle(node, session)
    assert len(mail(session, "after Esc")) == 1
