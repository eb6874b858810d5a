"""Caller identity and transcripts on the real Antigravity runtime. It has no hooks or service, so no mail wakes it."""

import asyncio
import json

import pytest

from tests.rig.antigravity_runtime import Runtime, mcp, shell, subagent
from tests.rig.model import Gate, call, cut, say
from tests.rig.node import only
from tests.rig.world import PATIENCE, wait
from xmsg.core.addresses import Address
from xmsg.core.envelope import unframe
from xmsg.core.messages import Offer, Via
from xmsg.harnesses.antigravity.transcript import TranscriptTail
from xmsg.harnesses.antigravity.work import TranscriptFollower

pytestmark = pytest.mark.real


@pytest.fixture
def runtime(node, world):
    with Runtime(world) as runtime:
        yield runtime


def senders(node, count):
    found = {}
    while len(found) < count:
        messages = node.call("inbox", wait=PATIENCE)["messages"]
        assert messages, found
        found |= {message["text"]: message["from"] for message in messages}
    return found


def test_tools_shells_and_subagents_are_traced(node, world, runtime):
    child = world.script(shell("xmsg send user child-shell", world.work), mcp("send", to="user", text="child-tool"))
    steps = shell("xmsg send user shell", world.work), mcp("send", to="user", text="tool"), subagent(child)
    runtime.chat(world.script(*steps))

    found = senders(node, 4)
    assert found["shell"] == found["tool"] == node.address(runtime.id)
    assert found["child-shell"] == found["child-tool"]
    assert found["child-tool"].startswith(f"{runtime.id}/")
    assert node.wait_status(runtime.id, "unreachable")["harness"] == "antigravity"
    wait(lambda: node.address(runtime.id) == only(live(node)), what=lambda: str(node.recipients()))


def live(node):
    rows = node.call("list")["recipients"]
    return [row["address"] for row in rows if row["harness"] == "antigravity" and row["kind"] == "session"]


def test_mail_in_a_tool_result_is_confirmed_by_the_transcript(node, world, runtime):
    runtime.chat(world.script(mcp("list")))
    # The second fits by its characters but not by its bytes, so the runtime moves the result to a file.
    for text in ("short", "語" * 2000):
        message = node.send(runtime.id, text, from_="script")
        runtime.chat(world.script(mcp("inbox")))
        shown = node.wait_state(message)
        assert (shown["confirmed"], shown["text"]) == (True, text)
    assert "saved to" in json.dumps(runtime.requests[-1]["messages"][-1])


def test_a_message_and_its_answer_are_read_from_the_transcript(world, runtime):
    """The runtime's own `send_message` leaves the row that the local service is reported to leave."""
    runtime.chat("hello")
    folder, tail = runtime.app / "brain" / runtime.id, TranscriptTail()
    body = world.script(say("forty-two")) + " " + "0123456789" * 4_790  # as long as xmsg lets a message be
    framed = f"[xmsg · from a test · m-0123456789ab]\n{body}\n[xmsg · the end]"
    labels = {"toolSummary": "A message", "toolAction": "Sending"}
    gate = Gate(call("send_message", {"Recipient": runtime.id, "Message": framed, **labels}))
    runtime.begin(world.script(subagent(world.script(gate)), say("waiting")))

    follower = TranscriptFollower("m-0123456789ab", Offer(Via.TURN, Address(runtime.id)), folder, 0)
    wait(lambda: "waiting" in follower.locate().read_text())
    tail.catch_up(follower.locate())
    typed = tail.prompted
    gate.open()
    trace = wait(lambda: (trace := asyncio.run(follower.read())).ended and trace)

    assert (unframe(trace.text), trace.answer) == (body, "forty-two")
    assert any(body in json.dumps(request["messages"][-1]) for request in runtime.requests)
    tail.catch_up(follower.locate())
    assert tail.is_legible
    assert tail.prompted == typed != ""


def test_a_message_that_lands_in_the_persons_turn_cuts_nothing_off_and_does_not_make_it_the_senders(world, runtime):
    runtime.chat("hello")
    folder = runtime.app / "brain" / runtime.id
    labels = {"toolSummary": "A message", "toolAction": "Sending"}
    framed = "[xmsg · from a test · m-0123456789ab]\nA question.\n[xmsg · the end]"

    def after_sending(_):
        (world.work / "sent").touch()
        return say("sent")

    courier = Gate(call("send_message", {"Recipient": runtime.id, "Message": framed, **labels}))
    command = shell("touch begun; until [ -e sent ]; do sleep 0.1; done; sleep 0.5; echo finished-$((6*7))", world.work)
    runtime.begin(world.script(subagent(world.script(courier, after_sending)), command, say("private")))
    wait((world.work / "begun").exists)
    courier.open()
    follower = TranscriptFollower("m-0123456789ab", Offer(Via.TURN, Address(runtime.id)), folder, 0)
    wait(lambda: '"private"' in follower.locate().read_text())

    first = next(str(one["messages"]) for one in runtime.requests if "A question." in str(one["messages"][-1]))
    assert "finished-42" in first
    assert asyncio.run(follower.read()).joined


def test_work_goes_on_past_a_subagent_the_output_limit_and_a_background_shell(world, runtime):
    runtime.chat("hello")
    labels = {"toolSummary": "A step", "toolAction": "Taking a step"}
    command = {"CommandLine": "until [ -e go ]; do sleep 0.1; done", "Cwd": str(world.work), "WaitMsBeforeAsync": 500}
    work = world.script(
        subagent(world.script(helper := Gate())),
        say("A helper is on it."),
        call("run_command", command | labels),
        cut("The review, "),
        say("and tests are running."),
        say("Two tests fail."),
    )
    framed = f"[xmsg · from a test · m-0123456789ab]\n{work}\n[xmsg · the end]"
    courier = Gate(call("send_message", {"Recipient": runtime.id, "Message": framed, **labels}))
    runtime.begin(world.script(subagent(world.script(courier)), say("waiting")))
    offer = Offer(Via.TURN, Address(runtime.id))
    follower = TranscriptFollower("m-0123456789ab", offer, runtime.app / "brain" / runtime.id, 0)

    def after(words):
        wait(lambda: f'"{words}"' in follower.locate().read_text(), what=words)
        return asyncio.run(follower.read())

    after("waiting")
    courier.open()
    paused = after("A helper is on it.")
    assert (paused.ended, paused.awaited) == (False, "a subagent")

    helper.open()
    settled = after("and tests are running.")
    assert settled.answer == "The review, and tests are running."
    assert (settled.ended, settled.running, settled.expects_more) == (True, "a background shell", True)

    (world.work / "go").touch()
    assert after("Two tests fail.") == settled._replace(later=("Two tests fail.",), expects_more=False)


@pytest.mark.settings(passes=1)
def test_a_typed_prompt_resets_the_passes(node, world, runtime):
    node.mcp("--name", "peer").call("inbox")
    results = []

    def send_after(messages):
        results.append(messages[-1]["content"])
        return mcp("send", to="peer", text=f"number {len(results)}")

    for _ in range(2):
        runtime.chat(
            world.script(mcp("list"), send_after, send_after, lambda it: results.append(it[-1]["content"]) or say("ok"))
        )
    assert ["too_many_passes" in str(result) for result in results] == [False, False, True] * 2
