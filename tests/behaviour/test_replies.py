"""Replies, answers read from the transcript, and the reasons a wait ends."""

import json

import pytest

from tests.rig.model import Gate, fail, say
from tests.rig.node import message_id, only, refused
from tests.rig.steps import framed_id, reply, tool
from tests.rig.world import PATIENCE, wait


def texts(result):
    return [answer["text"] for answer in result["replies"]]


def asked_of(node, mailbox):
    """The id of the next message for a mailbox."""
    return only(node.call("inbox", wait=PATIENCE, from_=mailbox)["messages"])["message_id"]


@pytest.fixture
def script(node):
    node.call("inbox", from_="script")
    return "script"


@pytest.mark.mcp
def test_a_reply_goes_to_the_waiting_call_and_nowhere_else(node, world, a, b):
    asked = a.call("send", to="review", text=world.script(reply("looks fine"), say("I have replied")), wait=PATIENCE)

    answer = only(asked["replies"])
    assert (asked["ended"], answer["from"], answer["text"]) == ("reply", node.short(b.id), "looks fine")
    assert node.show(answer["reply_to"])["to"] == b.address
    node.wait_state(answer["message_id"])
    assert node.show(message_id(asked))["state"] == "answered"
    b.settle()
    a.settle()
    assert len(a.mail()) == 1


def test_with_no_call_waiting_a_reply_is_a_new_turn_that_asks_for_no_answer(node, world, a, b):
    asked = message_id(a.call("send", to=b.id, text=world.script(reply("looks fine"))))

    mail = a.got("looks fine")
    assert f"reply to {asked}" in mail
    assert "No answer is needed" in mail
    assert "reply tool" not in mail
    a.settle()
    b.settle()
    assert (len(a.mail()), len(b.mail())) == (2, 2)  # no notice that either "ok" is there to be read
    assert node.show(framed_id(mail))["state"] == "delivered"


def test_a_reply_follows_the_address_not_the_title(node, claude, a, script):
    a.call("send", to=script, text="a question")
    a.register(name="Renamed")
    impostor = claude("Fix login")
    sent = node.call("reply", message_id=asked_of(node, script), text="the answer", from_=script)
    assert only(sent["messages"])["address"] == a.address
    a.got("the answer")
    assert impostor.frames() == []


def test_replying_to_ones_own_message_goes_to_the_other_party(node, a, b):
    first = message_id(a.call("send", to=b.id, text="one", fyi=True))
    assert only(a.call("reply", message_id=first, text="and two")["messages"])["address"] == b.address


def test_a_third_party_can_neither_reply_nor_read(node, world, claude, a, b):
    asked = message_id(a.call("send", to=b.id, text=world.script(say("for the asker")), wait=PATIENCE))
    third = claude()
    for name, arguments in {"reply": {"text": "me too"}, "replies": {}}.items():
        with refused("denied"):
            third.call(name, message_id=asked, **arguments)
    assert "for the asker" not in third.shell(f"xmsg show {asked}; xmsg log --text").stdout
    with refused("not_found"):
        third.call("reply", message_id="m-000000000000", text="hello")


def test_a_native_send_message_to_xmsgs_address_is_a_reply(node, a, b):
    gate = Gate()
    finish = a.begin("send", to=b.id, text=node.world.script(gate), wait=PATIENCE)
    wait(gate.reached.is_set)
    b.send_message(only(b.frames())["from"], "by the native tool")
    asked = finish()
    gate.open()
    assert (asked["ended"], texts(asked), asked["replies"][0]["from"]) == (
        "reply",
        ["by the native tool"],
        node.short(b.id),
    )


# Answers from the transcript


def test_a_receiver_without_tools_is_told_just_to_answer(node, world, claude, a):
    plain = claude(mcp_args=None, hooks=False, lag=0.1)
    word = world.script(say("part one\fpart two"))  # the stand-in writes a row for each part
    asked = a.call("send", to=plain.id, text=word, wait=PATIENCE)

    assert "reply tool" not in plain.got(word)
    assert asked["ended"] == "turn_ended"
    assert only(texts(asked)).split() == ["part", "one", "part", "two"]
    a.settle()
    assert len(a.mail()) == 1


def test_with_no_call_waiting_the_asker_gets_one_notice(node, world, a, b):
    asked = message_id(a.call("send", to=b.id, text=world.script(tool("list"), say("the last answer"))))
    a.got(asked)
    turns = len(b.requests())

    for _ in range(2):
        read = a.call("replies", message_id=asked)
        assert (texts(read), "reply_to" in read["replies"][0]) == (["the last answer"], False)
    a.settle()
    assert len(a.mail(asked)) == 1
    assert len(b.requests()) == turns  # reading woke nobody, and the notice's own answer went nowhere


def test_a_turn_that_the_person_joined_is_not_read(node, world, b):
    gate = Gate(tool("list"))
    asked = node.send(b.id, world.script(gate, say("a private matter")), from_="script")
    wait(gate.reached.is_set)
    b.type("and my own question")
    gate.open()
    b.saw("and my own question")

    read = node.call("replies", message_id=asked, wait=PATIENCE, from_="script")
    assert (read["ended"], read["replies"]) == ("turn_ended", [])


def test_a_later_turn_is_never_read_as_the_answer(node, world, b):
    gate = Gate()
    asked = node.send(b.id, world.script(gate), from_="script")
    wait(gate.reached.is_set)
    b.interrupt()
    b.prompt(world.script(say("a private matter")))
    read = node.call("replies", message_id=asked, wait=PATIENCE, from_="script")
    assert (read["ended"], read["replies"]) == ("turn_ended", [])


def test_a_turn_that_fails_ends_the_wait(node, world, b):
    asked = node.call("send", to=b.id, text=world.script(fail()), wait=PATIENCE)
    assert (asked["ended"], asked["replies"]) == ("turn_ended", [])


def test_an_fyi_has_no_answer(node, world, a, b):
    word = world.script(say("nobody asked"))
    told = message_id(a.call("send", to=b.id, text=word, fyi=True))
    assert "No answer is needed" in b.got(word)
    b.settle()
    read = a.call("replies", message_id=told)
    assert (only(read["messages"])["state"], read["replies"]) == ("delivered", [])
    assert a.frames() == []


# Waits


def test_a_timeout_is_no_error_and_the_reply_still_comes(node, a, script):
    asked = a.call("send", to=script, text="a question", wait=0.2)
    assert (asked["ended"], asked["replies"]) == ("timeout", [])
    assert "ended" not in a.call("replies", message_id=message_id(asked))
    node.call("reply", message_id=asked_of(node, script), text="late", from_=script)
    a.got("late")


def test_other_mail_from_the_awaited_party_ends_the_wait(node, a, script):
    finish = a.begin("send", to=script, text="a question", wait=PATIENCE)
    asked_of(node, script)
    node.send(a.id, "from someone else", from_="other")
    node.send(a.id, "a counter-question", from_=script)

    ended = finish()
    assert ended["ended"] == "mail"
    assert "a counter-question" in json.dumps(ended)
    assert "from someone else" not in json.dumps(ended)
    a.settle()
    assert (a.mail("a counter-question"), len(a.mail("from someone else"))) == ([], 1)


def test_a_ring_of_waits_is_broken(node, claude, a, b):
    c = claude()
    with a.busy(), b.busy(), c.busy():
        for sender, receiver in ((a, b), (b, c)):
            sender.begin("send", to=receiver.id, text=f"from {sender.id}", wait=PATIENCE)
            wait(lambda sender=sender: f"from {sender.id}" in node.run("log", "--text", "--json").stdout)
        assert c.call("send", to=a.id, text="closing the ring", wait=PATIENCE)["ended"] == "deadlock"
        for session in (a, b):
            session.interrupt()


def test_a_wait_ends_when_the_receiver_exits(node, world, a, b):
    gate = Gate()
    finish = a.begin("send", to=b.id, text=world.script(gate), wait=PATIENCE)
    wait(gate.reached.is_set)
    b.kill()
    assert finish()["ended"] == "exited"
    assert a.call("send", to=b.id, text="to a parked session", wait=PATIENCE)["ended"] == "exited"


def test_a_wait_for_several_ends_when_all_have_settled(node, world, claude, a, b, script):
    word = world.script(say("from the transcript"))
    finish = a.begin("send", to=[b.id, script], text=word, wait=PATIENCE)
    question = asked_of(node, script)
    b.got(word)
    b.settle()
    node.call("reply", message_id=question, text="from the script", from_=script)
    assert sorted(texts(finish())) == ["from the script", "from the transcript"]
    a.settle()
    assert len(a.mail()) == 1


def test_inbox_waits_for_mail_and_show_and_log_take_none(node, script):
    with node.connect() as waiting:
        waiting.write({"action": "inbox", "wait": PATIENCE, "from": script})
        node.send(script, "first")
        assert only(waiting.read()["messages"])["text"] == "first"

    second = node.send(script, "second")
    assert node.cli("show", second)["text"] == "second"
    assert "second" in node.run("log", "--text").stdout
    assert only(node.call("inbox", from_=script)["messages"])["message_id"] == second


@pytest.mark.mcp
def test_inbox_returns_whole_messages_and_says_how_many_are_left(node):
    client = node.mcp("--name", "reader")
    client.call("inbox")
    sent = [f"{number} {'x' * 100_000} END" for number in range(5)]
    for text in sent:
        node.send("reader", text)

    taken = []
    while len(taken) < len(sent):
        result = client.call("inbox")
        assert 0 < len(result["messages"]) < len(sent)
        taken += [message["text"] for message in result["messages"]]
        assert result["left"] == len(sent) - len(taken)
    assert taken == sent


def test_inbox_counts_held_mail_as_left(node):
    node.call("inbox", from_="reader")
    node.call("stop")
    node.send("reader", "for later")
    result = node.call("inbox", from_="reader")
    assert (result["messages"], result["left"]) == ([], 1)


# Tool results that never reach the caller's record


@pytest.mark.mcp
def test_a_reply_that_races_a_cancelled_wait_arrives_once(node, claude, script):
    a = claude(hooks=False)
    a.prompt()
    for number in range(4):
        a.begin("send", to=script, text="a question", wait=PATIENCE)
        question = asked_of(node, script)
        a.interrupt()
        answer = node.call("reply", message_id=question, text=f"after Esc {number}.", from_=script)
        node.wait_state(message_id(answer))
        node.wait_status(a.id, "idle")
        assert len(a.mail(f"after Esc {number}.")) == 1


@pytest.mark.parametrize("cause", ["killed", "Esc"])
def test_mail_in_a_result_that_was_never_recorded_goes_back_in_the_queue(node, a, script, cause):
    finish = a.begin("send", to=script, text="a question", wait=PATIENCE, keep_result=False)
    node.call("reply", message_id=asked_of(node, script), text="nearly lost", from_=script)
    assert texts(finish()) == ["nearly lost"]
    if cause == "killed":
        a.kill()
        a = a.resume()
    else:
        a.interrupt()

    a.got("nearly lost")
    a.settle()
    assert len(a.mail("nearly lost")) == 1


def test_a_waiter_that_hangs_up_takes_no_mail(node, script):
    with node.connect() as gone:
        gone.write({"action": "inbox", "wait": PATIENCE, "from": script})
        node.call("whoami")
    node.call("whoami")
    node.send(script, "still here")
    assert only(node.call("inbox", wait=PATIENCE, from_=script)["messages"])["text"] == "still here"
