"""The person stays in charge: passes, stop, the switches, and words that are not kept."""

import json
import uuid
from itertools import cycle, islice

import pytest

from tests.rig import standin_claude
from tests.rig.model import say
from tests.rig.node import Refused, message_id, only, refused
from tests.rig.steps import reply, tool
from tests.rig.world import PATIENCE, contents, wait

# Passes


def tell(sender, receiver):
    """One pass. It returns once the receiver's turn on it is over."""
    word = sender.world.unique("pass ") + "."
    sender.call("send", to=receiver.id, text=word, fyi=True)
    receiver.got(word)
    receiver.node.wait_status(receiver.id, "idle")


def count_passes(*ring):
    """Pass a message round until one is refused."""
    pairs = cycle(zip(ring, (*ring[1:], ring[0]), strict=True))
    for number, pair in enumerate(islice(pairs, 30)):
        try:
            tell(*pair)
        except Refused as refusal:
            assert refusal.code == "too_many_passes"  # noqa: PT017
            return number
    return None


def test_a_ring_stops_at_ten_until_a_prompt_in_any_of_its_sessions(node, claude, a, b):
    c = claude()
    a.prompt()
    assert count_passes(a, b, c) == 10  # the last went from a to b

    node.restart()
    node.wait_status(b.id)
    with refused("too_many_passes"):
        tell(b, c)
    c.prompt()
    assert count_passes(b, c, a) == 10


@pytest.mark.settings(passes=4)
def test_replies_count_even_when_the_model_outruns_its_transcript(node, world, claude):
    a, b = claude(lag=0.3), claude(lag=0.3)
    world.model.scripts["echo"] = [reply("RUN:echo")]
    a.type(world.script(tool("send", to=b.id, text="RUN:echo")))
    a.wait(lambda: "too_many_passes" in (a.tool_result() or ""))
    assert len(a.frames()) + len(b.frames()) == 4


@pytest.mark.settings(passes=3)
def test_nagging_counts_and_resume_resets(node, a, b):
    a.prompt()
    for _ in range(3):
        tell(a, b)
    with refused("too_many_passes"):
        tell(a, b)
    assert json.loads(a.shell(f"xmsg send {b.id} hello --json").stdout)["error"] == "too_many_passes"
    a.call("list")
    a.call("inbox")
    a.call("send", to="user", text="I am stuck")

    node.cli("resume")
    tell(a, b)


@pytest.mark.settings(passes=2)
def test_briefing_many_and_hearing_back_is_two_passes(node, world, claude, a):
    workers = [claude() for _ in range(4)]
    a.prompt()
    briefed = a.call("send", to=[worker.id for worker in workers], text=world.script(reply("done")), wait=PATIENCE)
    assert [answer["text"] for answer in briefed["replies"]] == ["done"] * 4


@pytest.mark.settings(passes=2)
def test_a_reviewer_at_the_limit_still_answers_a_newcomer(node, world, claude, a, b):
    a.prompt()
    assert count_passes(a, b) == 2
    newcomer = claude()
    newcomer.prompt()
    assert newcomer.call("send", to=b.id, text=world.script(reply("fine")), wait=PATIENCE)["ended"] == "reply"


@pytest.mark.settings(passes=2)
def test_a_prompt_in_another_chain_resets_nothing(node, claude, a, b):
    a.prompt()
    assert count_passes(a, b) == 2
    claude().prompt()
    with refused("too_many_passes"):
        tell(a, b)


@pytest.mark.settings(passes=3)
def test_a_loop_through_notices_ends_too(node, world, a, b):
    """Each answer brings a notice, whose turn asks again."""
    a.prompt()
    for _ in range(3):
        a.got(message_id(a.call("send", to=b.id, text="and now?")))
    with refused("too_many_passes"):
        a.call("send", to=b.id, text="and now?")


@pytest.mark.settings(passes=2)
def test_subagents_and_named_mcp_clients_count_but_scripts_do_not(node, a, b):
    for _ in range(4):
        node.send(b.id, "from a script", from_="script", fyi=True)
        node.send(b.id, "from the user", fyi=True)

    a.hook("SubagentStart", agent_id="a1", agent_type="general-purpose")
    named = node.mcp("--name", "editor")
    for send in (
        lambda **fields: a.call("send", agent_id="a1", **fields),
        lambda **fields: named.call("send", **fields),
    ):
        for _ in range(2):
            send(to=b.id, text="hello", fyi=True)
        with refused("too_many_passes"):
            send(to=b.id, text="hello", fyi=True)


@pytest.mark.settings(passes=0)
def test_zero_is_no_limit(a, b):
    for _ in range(6):
        tell(a, b)
        tell(b, a)
    assert len(a.mail()) + len(b.mail()) == 12


# Stop


def test_stop_holds_everything_until_the_person_resumes(node, claude, a, b):
    c = claude()
    node.call("inbox", from_="script")
    finish = c.begin("send", to="script", text="a question", wait=PATIENCE)
    node.call("inbox", from_="script", wait=PATIENCE)
    with b.busy():
        queued = [message_id(a.call("send", to=b.id, text=f"held {number}", fyi=True)) for number in range(3)]
        a.call("send", to="@stop", text="this is getting out of hand")
        assert finish()["ended"] == "stopped"
    assert a.id in json.dumps(node.call("inbox")["messages"])

    for _ in range(2):
        node.wait_status(b.id, "idle")
        assert [node.show(message)["state"] for message in queued] == ["held"] * 3
        with refused("stopped") as refusal:
            a.call("send", to=b.id, text="one more")
        assert "user" in refusal.value.remedy
        assert json.loads(a.shell("xmsg resume --json").stdout)["error"] == "denied"
        a.prompt()  # which is no resume either
        node.restart()
    node.wait_status(b.id, "idle")
    a.call("send", to="user", text="the person is still reachable")
    assert b.frames() == []

    node.cli("resume")
    b.settle()
    assert [message in mail for message, mail in zip(queued, b.mail("held"), strict=True)] == [True] * 3


def test_while_stopped_an_agent_cannot_pull_its_mail_or_reply(node, a, b):
    with b.busy():
        asked = message_id(a.call("send", to=b.id, text="held back"))
        node.cli("stop")
        node.cli("stop")
        assert "held back" not in b.shell("xmsg inbox").stdout
        with refused("stopped"):
            b.call("reply", message_id=asked, text="hello")
    assert node.show(asked)["state"] == "held"


def test_a_detached_agent_command_cannot_resume_either(node, a):
    node.cli("stop")
    with refused("denied"):
        node.cli("resume", env={"CLAUDECODE": "1", "CLAUDE_CODE_SESSION_ID": a.id})


# Switches


@pytest.mark.mcp
def test_the_master_switch(node, a):
    client = node.mcp("--name", "editor")
    node.configure(enabled=False)
    wait(lambda: client.tools() == {}, what="the tools to go")
    with refused("disabled"):
        client.call("send", to=a.id, text="hello")
    with refused("disabled"):
        node.send(a.id, "hello")

    node.configure(enabled=True)
    wait(client.tools, what="the tools to come back")
    node.wait_state(node.send(a.id, "hello"))


def test_a_harness_that_may_not_receive_can_still_send(node, a):
    with a.busy():
        queued = node.send(a.id, "sent before the switch")
        node.configure(receive={"claude": False})
        node.wait_status(a.id, "unreachable", reason="receive")
    with refused("disabled"):
        node.send(a.id, "hello")
    a.call("send", to="user", text="hello")
    assert a.frames() == []

    node.configure(receive={"claude": True})
    node.wait_state(queued)


# Words


def files_with(node, word):
    """Everything in the World but Claude Code's own folder, which holds the transcripts."""
    files = contents(node.world.root).items()
    return [path for path, data in files if ".claude" not in path.parts and word.encode() in data]


def test_delivered_words_are_erased_and_still_read_from_the_transcript(node, world, a, b):
    word = uuid.uuid4().hex
    answered, replied = world.script(say(f"answer {word}")), world.script(reply(f"reply {word}"))
    long_text = f"{answered} " + f"{word} " * 3000  # it spills over many of the database's pages
    with b.busy():
        first = message_id(a.call("send", to=b.id, text=long_text))
        second = message_id(a.call("send", to=b.id, text=f"{replied} {word}"))
        cancelled = node.send(b.id, "never arrived", idempotency_key="k")
        assert files_with(node, word)
        node.call("cancel", message_id=cancelled)
    a.got(f"reply {word}")
    a.settle()

    wait(lambda: not files_with(node, word), 60 + PATIENCE, what=lambda: f"{files_with(node, word)} to lose the word")

    assert only(a.call("replies", message_id=first)["replies"])["text"] == f"answer {word}"
    assert only(a.call("replies", message_id=second)["replies"])["text"] == f"reply {word}"
    assert node.show(first)["text"] == long_text
    assert node.show(cancelled)["text"] == "never arrived"
    assert files_with(node, word) == []

    b.transcript_path().unlink()
    shown = node.show(first)
    assert (shown["text"], shown["from"], shown["to"]) == (None, a.address, b.address)
    assert shown["fingerprint"]


def test_the_fingerprint_is_keyed(node, new_node):
    prints = [
        each.show(each.send("user", "yes", from_="script"))["fingerprint"] for each in (node, new_node("b").start())
    ]
    assert prints[0] != prints[1]


@pytest.mark.parametrize("keep_text", [False, True])
def test_words_stay_for_mailboxes_and_with_keep_text(cold_node, keep_text):
    cold_node.configure(keep_text=keep_text)
    node = cold_node.start()
    b = standin_claude.start(node)
    to_session, to_user = node.send(b.id, "for a session"), node.send("user", "for the person", from_="script")
    node.call("inbox")
    b.settle()
    b.transcript_path().unlink()
    node.restart()

    assert node.show(to_user)["text"] == "for the person"
    assert node.show(to_session)["text"] == ("for a session" if keep_text else None)
    assert "for a session" not in node.log
    assert "for the person" not in node.log
