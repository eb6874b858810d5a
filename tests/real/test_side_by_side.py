"""The real Claude Code, Codex and dsh on one machine, after nothing but `xmsg install`."""

import itertools
import json
from dataclasses import replace

import pytest

from tests.rig import claude, codex, dsh
from tests.rig.model import Gate, say
from tests.rig.node import message_id, only
from tests.rig.steps import reply, tool
from tests.rig.world import PATIENCE, wait

pytestmark = [pytest.mark.real, pytest.mark.settings(autostart=True)]

DRIVERS = {"claude": claude, "codex": codex, "dsh": dsh}


def named_for(session, step):
    """dsh's tools come from a plugin, and so have no MCP prefix."""

    def renamed(request):
        taken = step(request) if callable(step) else step
        return replace(taken, text=taken.text.replace("mcp__xmsg__", "xmsg_"))

    return renamed if isinstance(session, dsh.Dsh) else step


def resume(session):
    resumed = session.resume()
    if isinstance(resumed, dsh.Dsh):
        resumed.rename("Resumed")  # which opens it without a prompt
    return resumed


def start(node, harness, *, wired=True, **options):
    session = DRIVERS[harness].start(node.world, **options)
    if wired and harness == "claude":
        session.wait_for_tools()
    wait(node.answers, what="a harness to start the daemon")
    node.wait_status(session.id, "idle")
    return session


def use(node, session, name, **arguments):
    """Type a prompt that makes the session call a tool, and return the result."""
    results = []
    node.wait_status(session.id, "idle")
    step = named_for(session, tool(name, **arguments))
    session.type(node.world.script(step, lambda request: results.append(request.tool_result) or say("ok")))
    text = session.wait(lambda: results, 2 * PATIENCE, f"the result of {name}")[0]
    return json.loads(text[text.index("{") :])


def settle(node, session):
    """Mail arrives in order, so after this any repeat of an earlier message would be in too."""
    node.wait_state(node.send(session.id, word := node.world.unique("last") + "."), "answered")
    session.saw(word)


def test_all_nine_pairs_exchange_a_message_and_a_reply(world, cold_node):
    node = cold_node
    world.run("xmsg", "install")
    for repository in ("ours", "theirs"):
        world.run("git", "init", "-q", repository)
    senders = {harness: start(node, harness, cwd=world.work / "ours") for harness in DRIVERS}
    receivers = {
        harness: start(node, harness, cwd=world.work / "theirs", **({"web": one.web} if harness == "dsh" else {}))
        for harness, one in senders.items()
    }

    for (source, sender), (target, receiver) in itertools.product(senders.items(), receivers.items()):
        question, answer = f"{source} asks {target}.", f"{target} answers {source}."
        text = f"{question} {world.script(named_for(receiver, reply(answer)))}"
        asked = use(node, sender, "send", to=receiver.id, text=text, wait=100)

        got = only(asked["replies"])
        assert (asked["ended"], got["from"], got["text"]) == ("reply", node.short(receiver.id), answer)
        assert node.address(sender.id) in only(receiver.requests(question)).new_text
        node.wait_state(got["message_id"])

    by_harness = use(node, senders["claude"], "send", to="codex", text="for whichever is on my repository", fyi=True)
    assert only(by_harness["messages"])["address"] == node.address(senders["codex"].id)
    for source, sender in senders.items():
        settle(node, sender)
        assert sender.times_seen(f" answers {source}.") == 0  # each reply went to the waiting call alone


def test_a_busy_receiver_is_not_interrupted_and_a_killed_one_gets_its_mail_once(world, cold_node):
    node = cold_node
    world.run("xmsg", "install")
    sessions = {harness: start(node, harness) for harness in DRIVERS}
    ring = list(itertools.pairwise([*DRIVERS, "claude"]))

    for source, target in ring:
        sender, receiver = sessions[source], sessions[target]
        # The turn goes on past a tool call, since that is where a harness slips in what has arrived.
        gate, after = Gate(tool("list")), []
        node.wait_status(receiver.id, "idle")
        steps = named_for(receiver, gate), lambda request, after=after: after.append(request) or say("own work done")
        receiver.type(world.script(*steps))
        receiver.wait(gate.reached.is_set)
        node.wait_status(receiver.id, "busy")
        sent = use(node, sender, "send", to=target, text="while busy", fyi=True, wait=1)
        assert node.show(message_id(sent))["state"] == "queued"
        gate.open()
        assert "own work done" in json.dumps(receiver.saw("while busy").body)
        assert "while busy" not in only(after).new_text

    for source, target in ring:
        sender, receiver = sessions[source], sessions[target]
        node.wait_status(receiver.id, "idle")
        (receiver.kill_holder if target == "codex" else receiver.kill)()
        node.wait_status(receiver.id, "parked")
        sent = use(node, sender, "send", to=receiver.id, text="while dead", fyi=True)
        assert only(sent["messages"])["recipient_status"] == "parked"
        receiver = sessions[target] = resume(receiver)
        settle(node, receiver)
        assert (receiver.times_seen("while busy"), receiver.times_seen("while dead")) == (1, 1)


@pytest.mark.parametrize(("source", "target"), [("claude", "codex"), ("codex", "claude")])
def test_a_receiver_with_no_xmsg_tools_is_answered_through_replies(world, cold_node, source, target):
    node = cold_node
    world.run("xmsg", "install", source)
    sender, receiver = start(node, source), start(node, target, wired=False)

    sent = use(node, sender, "send", to=target, text=(question := world.script(say("forty-two"))))
    assert "Just answer" in receiver.saw(question).new_text
    sender.saw(message_id(sent))  # the notice that the answer is there

    answer = only(use(node, sender, "replies", message_id=message_id(sent))["replies"])
    assert (answer["text"], answer["message_id"]) == ("forty-two", message_id(sent))


@pytest.mark.parametrize("send_as_me", [False, True], ids=["framed", "send as me"])
def test_a_loop_between_claude_code_and_codex_stops_at_ten_passes(world, cold_node, send_as_me):
    node = cold_node
    node.configure(send_as_me=send_as_me)
    world.run("xmsg", "install")
    a, b = start(node, "claude"), start(node, "codex")
    results = []

    def pass_it_on(request):
        other = "codex" if request.session_id == a.id else "claude"
        return tool("send", to=other, text=f"RUN:loop, {world.unique('ball ')}", fyi=True)

    def run_until_refused(starter):
        results.clear()
        node.wait_status(starter.id, "idle")
        starter.type(f"RUN:loop, {world.unique('serve ')}")
        wait(lambda: any("too_many_passes" in result for result in results), 3 * PATIENCE, lambda: str(results))
        wait(lambda: len(results) >= 11)

    world.model.scripts["loop"] = [pass_it_on, lambda request: results.append(request.tool_result) or say("ok")]
    for rounds, starter in enumerate((a, b), 1):  # a typed prompt in either lets it go on
        run_until_refused(starter)
        assert len(a.requests("ball")) == len(b.requests("ball")) == 5 * rounds
    assert all(("[xmsg" not in request.new_text) is send_as_me for request in b.requests("ball"))
