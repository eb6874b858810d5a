"""Mail that starts no turn, and mail to oneself. The stand-in runs no hook on a prompt, so its notes go with mail."""

import re

import pytest

from tests.conformance.subjects.terminal import TerminalUnderRun
from tests.rig.model import say
from tests.rig.node import message_id, only, refused
from tests.rig.world import wait


def test_a_job_wakes_the_agent_whose_shell_began_it(node, a):
    sent = a.shell('(false; xmsg send ME "tests ended: $?") & wait')
    assert sent.returncode == 0
    frame = a.got("tests ended: 1")
    assert "you or a job of yours sent this, not your user. No answer is needed." in frame
    record = only(node.call("log")["messages"])
    assert (record["from"], record["to"], record["purpose"], record["pass"]) == (a.address, a.address, "fyi", 1)


@pytest.mark.settings(passes=2, send_as_me=True)
def test_an_agent_cannot_wake_itself_for_ever_nor_speak_to_itself_as_its_user(node, a):
    for number in range(2):
        node.wait_state(message_id(a.call("send", to="me", text=f"again {number}")))
        assert "not your user" in a.got(f"again {number}")
    with refused("too_many_passes"):
        a.call("send", to="me", text="once more")


def test_me_is_the_person_or_the_script_that_says_it_and_nobody_s_name(node):
    assert only(node.call("send", to="me", text="a reminder")["messages"])["address"] == "user@here"
    assert only(node.call("send", to="me", text="a reminder", from_="cron")["messages"])["address"] == "cron@here"
    with refused("bad_request"):
        node.send("user", "hello", from_="me")


@pytest.mark.settings(passes=1)
def test_notes_wait_across_a_restart_use_no_pass_and_go_once_with_the_next_request(node, world, a, b):
    notes = [message_id(a.call("send", to=b.id, text=f"note {number}.", quiet=True)) for number in range(3)]
    node.restart()
    assert node.wait_status(b.id, "idle")["queued"] == 3
    assert [node.show(note)["state"] for note in notes] == ["queued"] * 3

    asked = a.call("send", to=b.id, text=world.script(say("seen them")), wait=60)
    assert only(asked["replies"])["text"] == "seen them"
    b.settle()
    first, _ = b.turns()
    assert re.findall(r"note (\d)\.|RUN:", first) == ["0", "1", "2", ""]
    for note in notes:
        assert re.search(rf"{note} · sent \d{{4}}-", first)
        assert node.wait_state(note)["confirmed"]
    assert node.show(notes[1])["text"] == "note 1."


def test_a_note_ends_no_wait_but_is_in_the_inbox(node, a, b):
    with b.busy():
        asked = message_id(a.call("send", to=b.id, text="a question"))
        b.call("send", to=a.id, text="by the way", quiet=True)
        assert a.call("replies", message_id=asked, wait=0.2)["ended"] == "timeout"
        assert only(a.call("inbox")["messages"])["text"] == "by the way"


@pytest.mark.settings(max_queue=2)
def test_notes_do_not_keep_out_the_mail_that_they_wait_for(node, b):
    for number in range(2):
        node.cli("send", b.id, f"note {number}.", "--quiet")
    with refused("queue_full"):
        node.cli("send", b.id, "one too many", "--quiet")
    b.settle()
    assert len(b.mail("note ")) == 2


def test_a_note_can_be_cancelled_and_that_wakes_nobody(node, a, b):
    note = message_id(a.call("send", to=b.id, text="never mind", quiet=True))
    node.cli("cancel", note)
    a.settle()
    b.settle()
    assert "was not delivered" in only(a.turns())
    assert b.mail("never mind") == []


def test_what_cannot_be_a_note_is_refused(node, b):
    for fields in ({"urgent": True}, {"wait": 5}):
        with refused("bad_request"):
            node.call("send", to=b.id, text="which?", quiet=True, **fields)
    with refused("too_large"):
        node.call("send", to=b.id, text="x" * 8001, quiet=True)


def test_the_sender_is_told_where_a_note_needs_other_mail(node):
    agent = TerminalUnderRun(node).start()
    node.wait_status(agent.id, "idle")
    sent = only(node.call("send", to=agent.id, text="main has moved", quiet=True)["messages"])
    assert "goes with the next mail" in sent["note"]
    node.send(agent.id, "some other mail")
    wait(lambda: re.search(r"main has moved.*some other mail", "\n".join(agent.inputs()), re.DOTALL))
    node.wait_state(sent["message_id"])
