"""The real Claude Code at the edges: its size and rate limits, background work, and a process that is suspended."""

import os
import signal

import pytest

from tests.real.claude.observing import mail, result_with, settle
from tests.rig.model import Gate, call, say
from tests.rig.node import message_id, only
from tests.rig.steps import tool
from tests.rig.world import PATIENCE, wait

pytestmark = pytest.mark.real


def words(length):
    return " ".join(f"{number:07}" for number in range(length // 8)) + " END"


def test_a_long_reply_comes_whole_in_the_result_and_a_longer_one_as_a_turn(node, world, start):
    session = start("Asker")

    def ask_and_reply(text):
        session.type(world.script(tool("send", to="user", text="a question", wait=100)))
        asked = only(node.call("inbox", wait=PATIENCE)["messages"])["message_id"]
        reply = message_id(node.call("reply", message_id=asked, text=text))
        result = result_with(session, asked)
        node.wait_state(reply)
        settle(node, session)
        assert node.show(reply)["text"] == text  # erased by now, and read back from the transcript
        return result

    assert only(ask_and_reply(words(118_000))["replies"])["text"] == words(118_000)
    assert mail(session, " END") == []

    result = ask_and_reply(words(250_000))
    assert (result["ended"], result["replies"]) == ("reply", [])
    assert words(250_000) in only(mail(session, " END"))


def test_the_largest_text_of_control_characters_arrives(node, start):
    session, text = start("Reader"), '\x01\x85"' * (256 * 1024 // 4 - 1) + "END"
    assert node.wait_state(sent := node.send(session.id, text))["confirmed"]
    assert node.show(sent)["text"] == text


def test_a_burst_is_paced_and_none_is_dropped(node, start):
    session = start("Reader")
    sent = [node.send(session.id, f"mail number {number}.") for number in range(36)]
    for message in sent:
        node.wait_state(message)
    assert [text.split("mail number ")[1].partition(".")[0] for text in mail(session)] == [*map(str, range(36))]
    assert "dropped" not in node.log


def test_a_background_subagent_does_not_hold_up_mail(node, world, start):
    session, gate = start("Lead"), Gate()
    agent = call("Agent", {"description": "slow", "prompt": world.script(gate), "subagent_type": "general-purpose"})
    session.type(world.script(agent, say("main turn done")))
    session.wait(gate.reached.is_set)

    asked = node.call("send", to=session.id, text=world.script(say("while it works")), wait=PATIENCE)
    assert only(asked["replies"])["text"] == "while it works"
    assert session.entry()["status"] == "busy"
    gate.open()


def test_a_suspended_session_gets_its_mail_once_however_long_it_sleeps(node, start):
    session = start("Sleeper")
    settle(node, session)
    # tmux would wake its own child at once.
    tmux = int(node.world.tmux("display-message", "-p", "#{pid}"))
    for pid in (tmux, session.pid):
        os.kill(pid, signal.SIGSTOP)
    asked = node.call("send", to=session.id, text="are you there?", wait=12)  # past the patience for an idle session
    assert (asked["ended"], only(asked["messages"])["state"]) == ("timeout", "offered")
    for pid in (session.pid, tmux):
        os.kill(pid, signal.SIGCONT)
    settle(node, session)
    assert len(mail(session, "are you there?")) == 1


def test_an_offer_that_was_stored_but_never_made_is_made_after_the_restart(node, world, start):
    session = start("Reader")
    settle(node, session)
    node.stop()
    dying = "import os; from xmsg import daemon; from xmsg.harnesses.claude.inbox import Inboxes as I; "
    daemon = world.spawn("python3", "-c", dying + "I.deliver = lambda *_: os._exit(9); daemon.serve({})")
    wait(node.answers)
    with node.connect() as connection:
        connection.write({"action": "send", "to": session.id, "text": "nearly lost"})
        assert daemon.wait(PATIENCE) == 9
    node.start()
    settle(node, session)
    assert len(mail(session, "nearly lost")) == 1


@pytest.mark.settings(max_text_bytes=200)
def test_a_native_reply_that_is_refused_is_not_lost_in_silence(node, world, start):
    session = start("Native")

    def native(request):
        address = request.new_text.split('from="')[1].partition('"')[0]
        return call("SendMessage", {"to": address, "message": "too long " * 100, "summary": "an answer"})

    node.send(session.id, world.script(native, say("done")))
    session.wait(lambda: "too_large" in node.log)
    settle(node, session)
    assert session.saw("do not resend")
