"""A node that goes silent is named, and a node that refuses mail cannot keep an agent sending."""

from tests.rig import standin_claude
from tests.rig.model import Gate, say
from tests.rig.node import message_id, only, refused
from tests.rig.world import wait


def test_the_asker_hears_when_the_node_that_has_its_request_is_switched_off(net):
    laptop, desk = net.paired("laptop", "desk", own=True, blocked_after=1)
    a, b = standin_claude.start(laptop, "Lead"), standin_claude.start(desk, "Review")
    gate = Gate(say("the review"))
    asked = message_id(a.call("send", to=b.address, text=desk.world.script(gate)))
    laptop.wait_state(asked)
    desk.kill()
    assert "is held up: desk is away" in a.got(asked)
    assert laptop.show(asked)["obstacle"]["kind"] == "node_away"

    desk.start()
    wait(lambda: laptop.show(asked)["obstacle"]["kind"] == "busy")
    gate.open()
    assert asked in a.got("the review")


def test_sending_again_after_each_refusal_is_bounded(net):
    laptop, desk = net.node("laptop", passes=4), net.node("desk", max_text_bytes=5)
    net.pair(laptop, desk, own=True)
    net.start(laptop, desk)
    a = standin_claude.start(laptop, "Lead")
    for _ in range(4):
        assert "was not delivered" in a.got(message_id(a.call("send", to="user@desk", text="far too long")))
    with refused("too_many_passes"):
        a.call("send", to="user@desk", text="far too long")


def test_a_note_stays_quiet_on_another_node(net):
    laptop, desk = net.paired("laptop", "desk", own=True, passes=1)
    a, b = standin_claude.start(laptop, "Lead"), standin_claude.start(desk, "Review")
    notes = [message_id(a.call("send", to=b.address, text="main has moved", quiet=True)) for _ in range(2)]
    wait(lambda: desk.wait_status(b.id, "idle")["queued"] == 2)
    b.settle()
    assert only(b.turns()).count("main has moved") == 2
    assert all(laptop.wait_state(note)["confirmed"] for note in notes)

    b.kill()
    desk.wait_status(b.id, "parked")
    for _ in range(2):  # with one pass
        assert only(a.call("send", to=b.address, text="and again", quiet=True)["messages"])["state"] == "queued"
