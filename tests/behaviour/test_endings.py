"""What holds mail up is named, and words that never arrived are kept."""

import shlex
import signal

import psutil
import pytest

from tests.behaviour.test_attention import needs, take_step
from tests.rig.model import Gate, say
from tests.rig.node import message_id, only
from tests.rig.steps import reply, tool
from tests.rig.world import wait


@pytest.mark.settings(blocked_after=1)
def test_a_suspended_session_is_named_to_the_asker_and_the_person(node, world, a, b):
    psutil.Process(b.pid).send_signal(signal.SIGSTOP)
    node.wait_status(b.id, "unreachable", reason="suspended")
    asked = message_id(a.call("send", to=b.id, text=world.script(say("awake"))))
    assert "is held up: its process is suspended" in a.noted(asked)
    assert "suspended" in needs(node)["unreachable"]["reason"]
    assert "Run `fg`" in only(node.call("inbox")["messages"])["text"]
    assert "Run `fg`" in node.run("show", asked).stdout

    psutil.Process(b.pid).send_signal(signal.SIGCONT)
    assert asked in a.got("awake")
    assert needs(node) == {}


def test_a_reply_that_its_harness_refuses_stays_readable_and_needs_the_person(node, world, a, b):
    a.inbound("refuse")
    asked = message_id(a.call("send", to=b.id, text=world.script(reply("the whole review"))))
    need = wait(lambda: needs(node).get("stranded"))
    assert need["address"] == a.address
    assert a.shell(f"xmsg show {only(need['message_ids'])}").stdout.count("the whole review") == 0
    node.restart()
    assert "the whole review" in take_step(node, need, "read")
    assert "stranded" not in needs(node)
    assert node.show(asked)["outcome"] == "answered"


@pytest.mark.parametrize("answer", [say, reply])
def test_an_answer_for_a_lead_that_ran_clear_needs_the_person_until_it_is_resumed(node, world, a, b, answer):
    lead = a.id
    gate = Gate(tool("list"))
    a.call("send", to=b.id, text=world.script(gate, answer("the result")))
    wait(gate.reached.is_set)
    a.clear()
    node.wait_status(a.id)
    gate.open()
    need = wait(lambda: needs(node).get("stranded"))
    assert "/clear" in need["reason"]
    assert "the result" in node.show(only(need["message_ids"]))["text"]

    a.clear(lead)
    a.got("the result")
    assert "stranded" not in needs(node)


def test_a_restart_skips_no_need_that_was_yet_to_be_announced(cold_node, world):
    told, gate, began = (world.root / name for name in ("told", "gate", "began"))
    script = f'touch {began}; until [ -e {gate} ]; do sleep 0.1; done; echo "$XMSG_ADDRESS" >> {told}'
    cold_node.configure(notify_command=shlex.quote(str(world.program("tell", script))))
    node = cold_node.start()
    senders = [f"job{number}" for number in range(5)]
    for sender in senders:
        node.send("user", "done", from_=sender)
    wait(began.exists)
    node.stop()
    node.start()
    gate.touch()
    wait(lambda: told.exists() and len(told.read_text().split()) == len(senders))
    assert sorted(told.read_text().split()) == [node.address(sender) for sender in senders]
