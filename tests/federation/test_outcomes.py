"""An asker on another node hears as much as one on this."""

import sys

from tests.rig import standin_claude
from tests.rig.model import Gate, call, fail, say
from tests.rig.node import message_id, only, refused
from tests.rig.steps import reply, tool
from tests.rig.world import PATIENCE, wait


def test_answers_outcomes_blocks_and_questions_cross(net):
    laptop, desk = net.paired("laptop", "desk", blocked_after=1)
    a, b = standin_claude.start(laptop, "Lead"), standin_claude.start(desk, "Review")

    def ask(*steps, **fields):
        return a.call("send", to=b.address, text=desk.world.script(*steps), **fields)

    assert "(error)" in a.got(failing := message_id(ask(fail())))
    blocked = message_id(ask(call("Bash", {"command": "true"}), say("a plain answer")))
    assert "permission prompt" in a.noted(blocked)
    laptop.kill()
    b.approve()
    desk.wait_state(blocked, "answered")
    laptop.start()
    assert blocked in a.got("a plain answer")

    with a.busy():
        asked = ask(reply("Cents?", wait=PATIENCE), say("the review"), wait=PATIENCE)
        answered = a.call("reply", message_id=only(asked["replies"])["message_id"], text="Dollars", wait=PATIENCE)
        assert only(answered["replies"])["text"] == "the review"
    a.settle()
    assert [len(a.mail(words)) for words in (failing, blocked, "the review")] == [1, 2, 0]


def test_urgent_mail_needs_its_permission(net):
    laptop, desk = net.node("laptop"), net.node("desk")
    net.trust(laptop, "desk")
    net.trust(desk, "laptop", allow=["send", "urgent"])
    net.start(laptop, desk)
    assert "denied" in desk.wait_state(desk.send("user@laptop", "now", urgent=True), "failed")["reason"]

    b, gate = standin_claude.start(desk), Gate(tool("list"))
    b.type(desk.world.script(gate))
    wait(gate.reached.is_set)
    desk.wait_status(b.id, "busy")
    sent = laptop.call("send", to=b.address, text="no Redis", urgent=True, fyi=True)
    assert "note" not in only(sent["messages"])
    wait(b.frames)
    gate.open()
    assert wait(lambda: b.joined("no Redis"))


def test_a_peer_that_reports_no_outcomes_is_refused_with_the_remedy(net):
    """Such a release is known by a field that its frames lack."""
    old = "from xmsg.federation.frames import WireRecipient as it; it.model_fields['takes_urgent'].exclude = True"
    laptop, desk = net.paired("laptop", "desk")
    desk.stop()
    desk.start(prefix=(sys.executable, "-c", f"{old}; from xmsg import daemon; daemon.serve({{}})"))
    wait(lambda: "silent" not in laptop.call("list"))
    with refused("conflict") as caught:
        laptop.send("user@desk", "hello")
    assert caught.value.remedy.startswith("Upgrade xmsg on desk")
