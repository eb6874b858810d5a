"""Mail between two nodes, on both links."""

import json
import signal

from tests.federation.net import bodies, park, texts
from tests.rig import standin_claude
from tests.rig.model import say
from tests.rig.node import message_id, only, refused
from tests.rig.steps import reply
from tests.rig.world import wait


def test_listing_replies_answers_and_waits_cross(net):
    laptop, desk = net.node("laptop"), net.node("desk")
    net.trust(laptop, "desk", own=True)
    net.trust(desk, "laptop")
    net.start(laptop, desk)
    a, b = standin_claude.start(laptop, "Fix login"), standin_claude.start(desk, "Review")

    there = laptop.wait_status(b.address)
    assert (there["title"], there["harness"], there["cwd"]) == ("Review", "claude", None)
    assert desk.wait_status(a.address)["cwd"] == str(laptop.world.work), "only an own peer sees folders"

    asked = a.call("send", to="review@desk", text=desk.world.script(reply("looks fine"), say("done")), wait=60)
    assert asked["ended"] == "reply"
    assert [(one["from"], one["text"]) for one in asked["replies"]] == [(b.address, "looks fine")]
    assert f"Claude Code · Fix login · {a.address} · {message_id(asked)}" in only(b.mail())
    desk.wait_state(only(asked["replies"])["message_id"])

    asked = a.call("send", to="claude@desk", text=desk.world.script(say("just an answer")), wait=60)
    assert asked["ended"] == "turn_ended"
    assert [(one["from"], one["text"]) for one in asked["replies"]] == [(b.address, "just an answer")]
    assert laptop.show(message_id(asked))["confirmed"]

    with refused("not_found"):
        a.call("send", to="nobody@desk", text="hello")
    for word in ("stop@desk", "all@desk"):
        with refused("denied"):
            a.call("send", to=word, text="hello")

    park(desk, b)
    assert a.call("send", to=b.address, text="for later", wait=60)["ended"] == "exited"
    assert a.mail() == []


def test_the_longest_text_arrives_whole_however_it_is_escaped(net):
    laptop, desk = net.paired("laptop", "desk")
    sent = ["\x01" * 262144, "é😀\r\n" * 32768, "short"]
    for text in sent:
        laptop.send("user@desk", text)
    assert texts(desk, "", 3) == sent


def test_mail_waits_for_a_node_that_is_away(net):
    laptop, desk = net.paired("laptop", "desk")
    b = standin_claude.start(desk, "Code review")
    desk.call("inbox", from_="ci")
    laptop.wait_status(b.address)
    desk.kill()
    laptop.restart()

    assert laptop.call("list")["silent"] == ["desk"]
    first = only(laptop.call("send", to="code review@desk", text="by its last title", from_="script")["messages"])
    assert (first["address"], first["state"], first["recipient_status"]) == (b.address, "queued", "unreachable")
    laptop.send(b.address, "by address", from_="script")
    laptop.send("ci@desk", "to a mailbox", from_="script")
    lost = laptop.send("nobody@desk", "to nobody", from_="script")
    with refused("unavailable"):
        laptop.send("another title@desk", "nothing is guessed")

    desk.start()
    b.got("by address")
    assert bodies(b) == ["by its last title", "by address"]
    assert texts(desk, "ci", 1) == ["to a mailbox"]
    laptop.wait_state(first["message_id"])
    assert "not_found" in laptop.wait_state(lost, "failed")["reason"]
    assert lost in only(texts(laptop, "script", 1))


def test_mail_goes_on_saying_why_it_waits(net):
    laptop, desk = net.paired("laptop", "desk")
    desk.kill()
    if net.broker:
        net.broker.stop()
    waiting = laptop.send("user@desk", "hello")
    wait(lambda: "desk is away" in (laptop.show(waiting)["reason"] or ""))
    laptop.call("resume")  # like a start or new settings, this makes the outbox look at its mail again
    assert "desk is away" in laptop.show(waiting)["reason"]


def test_a_peer_that_hangs_delays_nobody_else(net):
    laptop, desk, ci = net.paired("laptop", "desk", "ci")
    desk.process.send_signal(signal.SIGSTOP)
    late = laptop.send("user@desk", "late")
    laptop.send("user@ci", "to another peer")
    laptop.send("user", "local", from_="script")
    assert (texts(ci, "", 1), texts(laptop, "", 1)) == (["to another peer"], ["local"])
    assert "desk" in laptop.call("list")["silent"]
    assert laptop.show(late)["state"] == "queued"
    desk.process.send_signal(signal.SIGCONT)
    assert texts(desk, "", 1) == ["late"]


def test_stop_and_cancel_on_either_side(net):
    laptop, desk = net.paired("laptop", "desk")
    desk.call("inbox", from_="box")

    desk.call("stop")
    held = laptop.call("send", to="box@desk", text="held there", wait=60)
    assert held["ended"] == "held"
    assert "(on desk)" in laptop.show(message_id(held))["reason"]
    assert not laptop.call("status")["stopped"]
    unwanted = laptop.send("box@desk", "taken back")
    laptop.wait_state(unwanted, "held")
    assert laptop.call("cancel", message_id=unwanted)["state"] == desk.show(unwanted)["state"] == "cancelled"
    desk.call("resume")
    assert texts(desk, "box", 1) == ["held there"]
    laptop.wait_state(message_id(held))
    with refused("conflict"):
        laptop.call("cancel", message_id=message_id(held))

    left = laptop.send("box@desk", "has left")
    wait(lambda: desk.call("log")["messages"][-1]["message_id"] == left)
    desk.kill()
    if net.broker:
        net.broker.stop()
    with refused("unavailable"):
        laptop.call("cancel", message_id=left)
    kept, unwanted = laptop.send("box@desk", "held here"), laptop.send("box@desk", "never left")
    wait(lambda: "desk is away" in (laptop.show(unwanted)["reason"] or ""))
    assert laptop.call("cancel", message_id=unwanted)["state"] == "cancelled"
    laptop.call("stop")
    assert laptop.show(kept)["state"] == "held"
    if net.broker:
        net.broker.start()
    desk.start()
    assert texts(desk, "box", 1) == ["has left"]
    laptop.wait_state(left)
    assert kept not in json.dumps(desk.call("log"))
    laptop.call("resume")
    assert texts(desk, "box", 1) == ["held here"]


def test_passes_count_across_nodes_and_a_reset_travels(net):
    laptop, desk = net.paired("laptop", "desk", passes=3)
    a, b = laptop.mcp("--name", "a"), desk.mcp("--name", "b")
    b.call("inbox")

    def hand_on(client, to):
        client.call("inbox", wait=60)
        return client.call("send", to=to, text="your turn")

    a.call("send", to="b@desk", text="begin")
    hand_on(b, "a@laptop")
    third = message_id(hand_on(a, "b@desk"))
    with refused("too_many_passes"):
        hand_on(b, "a@laptop")
    chain = desk.show(third)["chain"]
    assert desk.call("log")["chains"] == laptop.call("log")["chains"] == {chain: 3}

    laptop.call("resume")
    wait(lambda: desk.call("log")["chains"] == {chain: 0})
    assert desk.show(message_id(b.call("send", to="a@laptop", text="again")))["pass"] == 1


def test_a_peer_that_may_only_reply(net):
    laptop, ci = net.node("laptop"), net.node("ci")
    net.trust(laptop, "ci", allow=["reply"])
    net.trust(ci, "laptop")
    net.start(laptop, ci)
    with refused("denied"):
        ci.call("list", node="laptop")
    with refused("denied"):
        ci.send("user@laptop", "unasked")
    asked = laptop.send("user@ci", "status?", from_="script")
    assert texts(ci, "", 1) == ["status?"]
    ci.call("reply", message_id=asked, text="green")
    assert only(laptop.call("replies", message_id=asked, from_="script", wait=60)["replies"])["text"] == "green"
