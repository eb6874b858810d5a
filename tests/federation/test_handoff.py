"""A conversation that is resumed on another machine takes its mail along, on both links."""

import shutil

import pytest

from tests.federation.net import bodies, park, texts, wait_for_peers
from tests.rig import claude, codex, standin_claude
from tests.rig.model import say
from tests.rig.node import only
from tests.rig.standin_claude import StandIn
from tests.rig.steps import reply
from tests.rig.world import wait


def parked_on(node):
    park(node, session := standin_claude.start(node))
    return session.id


def test_mail_follows_a_conversation_there_and_back(net):
    laptop, desk = net.paired("laptop", "desk", own=True)
    x = parked_on(laptop)
    sent = [laptop.send(x, "one", from_="script"), desk.send(f"{x}@laptop", "two", from_="script")]
    wait(lambda: len(laptop.call("log")["messages"]) == 2)
    expires_at = laptop.show(sent[0])["expires_at"]

    desk.call("stop")  # so that the mail is still waiting when the conversation moves again
    there = standin_claude.start(desk, session_id=x)
    laptop.wait_state(sent[0], "held")
    sent.append(laptop.send(x, "three", from_="script"))
    wait(lambda: all(laptop.show(one)["text"] is None for one in sent), what="the holder to erase the words")
    assert {desk.show(one)["to"] for one in sent} == {laptop.show(one)["to"] for one in sent} == {f"{x}@desk"}
    assert desk.show(sent[0])["expires_at"] == expires_at
    park(desk, there)
    desk.call("resume")

    back = standin_claude.start(laptop, session_id=x)
    for message in sent:
        assert laptop.wait_state(message)["to"] == desk.wait_state(message)["to"] == back.address
    assert (bodies(there), bodies(back)) == ([], ["one", "two", "three"])
    assert "script@desk" in back.got("two")


@pytest.mark.parametrize("knows_desk", [False, True], ids=["through the holder", "straight"])
def test_a_third_nodes_mail_is_answered_after_a_handoff(net, knows_desk):
    laptop, desk, team = net.node("laptop"), net.node("desk"), net.node("team")
    net.pair(laptop, desk, own=True)
    net.pair(laptop, team)
    if knows_desk:
        net.pair(desk, team)
    net.start(laptop, desk, team)
    x, asker = parked_on(laptop), standin_claude.start(team, "Asker")
    script = desk.world.script(reply("it works"), say("done"))
    asked = asker.call("send", to=f"{x}@laptop", text=script, wait=60)
    assert asked["ended"] == "exited"

    there = standin_claude.start(desk, session_id=x)
    assert f"Asker · {asker.address}" in there.got(script)
    assert f"{x}@{'desk' if knows_desk else 'laptop'}" in asker.got("it works")
    answer = next(one["message_id"] for one in team.call("log")["messages"] if one["purpose"] == "reply")
    desk.wait_state(answer)
    asker.call("reply", message_id=answer, text="thanks")
    there.got("thanks")

    plain = team.call("send", to=f"{x}@laptop", text=desk.world.script(say("from the transcript")), wait=60)
    assert only(plain["replies"])["text"] == "from the transcript"


def test_only_an_own_peer_gets_mail_and_only_once_it_has_parked(net):
    laptop, desk, team = net.node("laptop"), net.node("desk"), net.node("team")
    net.pair(laptop, desk, own=True)
    net.trust(laptop, "team")
    net.trust(team, "laptop", own=True)
    net.start(laptop, desk, team)

    x = parked_on(laptop)
    kept = laptop.send(x, "not for the team")
    standin_claude.start(team, session_id=x)
    team.send("user@laptop", "sent after the request")
    assert texts(laptop, "", 1)
    assert laptop.show(kept)["to"] == f"{x}@laptop"

    home = standin_claude.start(laptop, session_id=x)
    home.got("not for the team")
    with home.busy():
        waiting = laptop.send(x, "live at home")
        there = standin_claude.start(desk, session_id=x)
        desk.send("user@laptop", "sent after the request")
        assert texts(laptop, "", 1)
        assert laptop.show(waiting)["to"] == f"{x}@laptop"
        home.kill()
    there.got("live at home")


def test_two_nodes_resume_at_once_while_the_holder_is_away(net):
    laptop, *others = net.paired("laptop", "desk", "tower", own=True)
    x = parked_on(laptop)
    words = [f"word {n}" for n in range(4)]
    sent = [laptop.send(x, word, fyi=True) for word in words]
    laptop.kill()
    sessions = [standin_claude.start(node, session_id=x) for node in others]
    laptop.start()
    for message in sent:
        laptop.wait_state(message)
    wait_for_peers(laptop, lambda peer: peer["reachable"])
    for session in sessions:
        session.settle()
    assert sorted(bodies(session)[:-1] for session in sessions) == [[], words]


SEND_STEPS = [
    ("laptop", "before", "post", "messages"),
    ("laptop", "after", "post", "messages"),
    ("desk", "before", "receive", "messages"),
    ("desk", "after", "take", ""),
    ("desk", "after", "receive", "messages"),  # stored, and the ack is lost
    ("desk", "after", "post", "state"),
    ("laptop", "after", "apply", ""),
    ("laptop", "after", "receive", "state"),
]
HANDOFF_STEPS = [
    ("desk", "before", "post", "handoff"),
    ("laptop", "after", "give", ""),
    ("laptop", "after", "receive", "handoff"),  # assigned, and the answer is lost
    ("desk", "after", "take", ""),
    ("desk", "before", "post", "handoff/ack"),
    ("laptop", "before", "receive", "handoff/ack"),  # the ack is lost
    ("laptop", "after", "receive", "handoff/ack"),
    ("desk", "after", "post", "handoff/ack"),
]


@pytest.fixture
def fused(net):
    nodes = net.node("laptop"), net.node("desk")
    net.pair(*nodes, own=True)
    fuses = {node.name: net.fuse(node) for node in nodes}
    net.start(*nodes)
    return *nodes, fuses


def test_kill_at_each_step_of_a_send(fused):
    laptop, desk, fuses = fused
    receiver, words = standin_claude.start(desk), []
    for name, *step in SEND_STEPS:
        words += (first := f"{name} {step} first", second := f"{name} {step} second")
        fuses[name].arm(*step)
        sent = []
        try:
            sent.append(laptop.send(receiver.address, first, fyi=True, idempotency_key=first))
        except OSError:
            assert name == "laptop"
        fuses[name].wait_and_restart()
        sent += [laptop.send(receiver.address, text, fyi=True, idempotency_key=text) for text in (first, second)]
        for message in sent:
            laptop.wait_state(message)
        assert bodies(receiver) == words


def test_kill_at_each_step_of_a_handoff(fused):
    laptop, desk, fuses = fused
    for name, *step in HANDOFF_STEPS:
        x = parked_on(laptop)
        sent = [laptop.send(x, text, fyi=True) for text in ("one", "two")]
        fuses[name].arm(*step)
        there = StandIn(desk, session_id=x, mcp_args=None)  # which starts even if the daemon is dead by then
        fuses[name].wait_and_restart()
        sent.append(laptop.send(x, "three", fyi=True))
        for message in sent:
            laptop.wait_state(message)
        assert bodies(there) == ["one", "two", "three"], (name, step)
        there.stop()


@pytest.mark.real
def test_a_real_claude_code_conversation_moves(net):
    laptop, desk = net.paired("laptop", "desk", own=True)
    desk.run("install", "claude")
    first = claude.start(laptop.world)
    first.type("remember this")
    first.saw("remember this")
    first.wait(lambda: any(row.get("type") == "assistant" for row in first.transcript()))
    laptop.wait_status(x := first.id)
    park(laptop, first)
    asker = standin_claude.start(laptop, "Asker")
    words = ["parked word one", desk.world.script(reply("answered on desk"), say("done")), "parked word three"]
    sent = [only(asker.call("send", to=x, text=word)["messages"])["message_id"] for word in words]

    claude.prepare(desk.world)
    transcript = only(list(laptop.world.home.glob(f".claude/projects/*/{x}.jsonl")))
    folder = desk.world.home / ".claude/projects" / str(desk.world.work).replace("/", "-").replace("_", "-")
    folder.mkdir(parents=True)
    (folder / transcript.name).write_bytes(transcript.read_bytes())
    resumed = claude.start(desk.world, "--resume", x)

    assert f"{x}@desk" in asker.got("answered on desk")
    for message in sent:
        laptop.wait_state(message)
    seen = [str(row["message"]) for row in resumed.transcript() if row.get("origin", {}).get("kind") == "peer"]
    assert [[word in row for word in words].index(True) for row in seen] == [0, 1, 2]


@pytest.mark.real
@pytest.mark.parametrize("link", ["direct"])
def test_a_real_codex_thread_moves(net):
    laptop, desk = net.paired("laptop", "desk", own=True)
    first = codex.start(laptop.world)
    first.prompt()
    laptop.wait_status(x := first.id)
    first.kill_holder()
    laptop.wait_status(x, "parked")
    words = ["parked word one", desk.world.script(say("answered on desk")), "parked word three"]
    sent = [laptop.send(x, word, from_="script") for word in words]

    shutil.copytree(laptop.world.home / ".codex/sessions", desk.world.home / ".codex/sessions")
    resumed = codex.start(desk.world, "--cd", str(desk.world.work), thread=x)

    for message in sent:
        assert laptop.wait_state(message, "answered")["to"] == f"{x}@desk"
    assert only(laptop.call("replies", message_id=sent[1], from_="script")["replies"])["text"] == "answered on desk"
    seen = [item.text for item in resumed.requests()[-1].items if item.kind == "input" and "[xmsg" in item.text]
    assert [[word in text for word in words].index(True) for text in seen] == [0, 1, 2]
