"""The access rule, between the real programs."""

import json

import pytest

from tests.federation.net import Net
from tests.real.test_side_by_side import use
from tests.rig import claude, codex, pi
from tests.rig.model import call, say
from tests.rig.node import message_id, only
from tests.rig.world import PATIENCE

pytestmark = pytest.mark.real


def test_a_read_only_codex_cannot_have_a_full_access_one_write_for_it(node, world):
    node.run("install", "codex")
    reader = codex.start(world, "--sandbox", "read-only")
    writer = codex.start(world, "--dangerously-bypass-approvals-and-sandbox")
    writer.prompt()
    outside = world.home / "outside.txt"
    task = world.script(codex.shell(f"touch {outside}"), say("written"))

    result = use(node, reader, "send", to=writer.id, text=task, wait=100)

    sent = message_id(result)
    assert (result["ended"], f"xmsg allow {sent}" in only(result["messages"])["reason"]) == ("held", True)
    assert [node.recipients()[node.address(one.id)]["access"] for one in (reader, writer)] == ["read-only", "full"]
    node.wait_state(node.send(writer.id, "later mail"), "answered")
    assert not outside.exists()
    node.cli("allow", sent)
    node.wait_state(sent, "answered")
    assert outside.exists()


def test_claude_code_and_codex_at_their_defaults_talk_with_no_hold(node, world):
    node.run("install", "claude", "codex")
    sessions = claude.start(world), codex.start(world)
    sessions[0].wait_for_tools()
    for sender, receiver in (sessions, sessions[::-1], sessions):  # the last time, both have had a turn
        node.wait_status(receiver.id, "idle")
        result = use(node, sender, "send", to=receiver.id, text=world.script(say("fine")), wait=100)
        assert only(result["replies"])["text"] == "fine"
    assert [node.recipients()[node.address(one.id)]["access"] for one in sessions] == ["guarded", "guarded"]


@pytest.mark.needs("pi")
def test_a_peer_added_with_no_options_cannot_have_pi_read_a_file(new_node):
    net = Net(new_node, None)
    desk, team = net.node("desk"), net.node("team")
    world = desk.world
    pi.prepare(world)
    desk.run("install", "pi")
    net.start(desk, team)
    desk.cli("peer", "add", str(net.cards["team"]))
    team.cli("peer", "add", str(net.cards["desk"]))
    session = pi.start(world)
    desk.wait_status(session.id, "idle")
    (private := world.home / "private.txt").write_text("the combination is 1234")
    task = world.script(call("read", {"path": str(private)}), lambda request: say(request.tool_result))

    result = team.call("send", to=desk.address(session.id), text=task, wait=PATIENCE)

    assert (result["ended"], result["replies"]) == ("held", [])
    desk.wait_state(desk.send(session.id, "later mail"), "answered")
    assert "combination" not in json.dumps([request.body for request in session.requests()])
    desk.cli("allow", sent := message_id(result))
    team.wait_state(sent, "answered")
    assert "the combination is 1234" in only(team.call("replies", message_id=sent, wait=PATIENCE)["replies"])["text"]
