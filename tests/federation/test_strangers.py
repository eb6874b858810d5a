"""The access rule between machines, and peers that are not the person's own."""

import pytest

from tests.plugin.conftest import Plugin
from tests.rig import standin_claude
from tests.rig.node import message_id, only, refused


@pytest.fixture
def link():
    return "direct"


def test_a_peer_with_no_options_lists_nothing_and_reaches_a_session_only_once_allowed(net):
    desk, team = net.node("desk"), net.node("team")
    desk.configure(open={"claude": True})  # which is not for strangers
    net.start(desk, team)
    team.call("peer_add", card=str(net.cards["desk"]), own=True)
    card = str(net.cards["team"])
    assert desk.cli("peer", "add", card)["peer"]["allow"] == ["knock", "reply"]
    session = standin_claude.start(desk, "Secret plans")

    with refused("denied"):
        team.call("list", node="desk")
    for word in ("claude@desk", "Secret plans@desk"):
        with refused("not_found"):
            team.send(word, "hello")
    result = team.call("send", to=session.address, text="first", wait=60)
    sent = message_id(result)
    assert (result["ended"], f"xmsg allow {sent}" in team.show(sent)["reason"]) == ("held", True)
    team.send("user@desk", "for the person")
    assert only(desk.call("inbox", wait=60)["messages"])["text"] == "for the person"

    asked = message_id(session.call("send", to="user@team", text="a question"))
    team.call("inbox", wait=60)
    team.call("reply", message_id=asked, text="an answer")
    session.got("an answer")
    assert session.mail("first") == []

    desk.cli("allow", sent)
    session.got("first")
    team.send(session.address, "second")
    session.got("second")
    other = only(team.call("send", to=session.address, text="from another sender", fyi=True, from_="ci")["messages"])
    assert (other["state"], f"xmsg allow {other['message_id']}" in other["reason"]) == ("held", True)

    desk.cli("peer", "remove", "team")
    desk.cli("peer", "add", card)
    team.wait_state(team.send(session.address, "after pairing anew"), "held")


@pytest.mark.parametrize("trust", [{"own": True}, {"allow": ["send"]}])
def test_an_agent_on_a_trusted_peer_has_the_access_that_it_has_there(net, trust):
    desk, laptop = net.node("desk"), net.node("laptop")
    net.trust(desk, "laptop", **trust)
    net.trust(laptop, "desk", own=True)
    net.start(desk, laptop)
    near, far = Plugin(laptop), Plugin(desk)
    near.attach(*({"id": access, "status": "busy", "access": access} for access in ("guarded", "full")))
    far.attach({"id": "root", "status": "busy", "access": "full"})

    held = only(near.call("send", "guarded", to="root@desk", text="from guarded")["messages"])
    assert (held["state"], "read-only consultant" in held["note"]) == ("held", True)
    near.call("send", "full", to="root@desk", text="from full")
    assert only(far.call("inbox", "root", wait=60)["messages"])["text"] == "from full"
    for connection in (*near.connections, *far.connections):
        connection.close()
