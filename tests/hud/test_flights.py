"""The planes, by where they are on the screen. The driver holds each still until the test moves it."""

from math import dist

import pytest
from playwright.sync_api import expect

from tests.federation.net import Net
from tests.hud.driver import Server, centre
from tests.rig import standin_claude
from tests.rig.model import say
from tests.rig.node import message_id, refused
from tests.rig.steps import reply

pytestmark = pytest.mark.browser

NEAR = 5  # pixels


def assert_crosses(hud, kind, sender, receiver):
    flight = hud.flight(kind, sender.address, receiver.address)
    start, end = hud.place(sender.address), hud.place(receiver.address)
    assert dist(hud.plane_at(flight, 0), start) < NEAR
    assert min(start.x, end.x) + NEAR < hud.plane_at(flight, 0.5).x < max(start.x, end.x) - NEAR
    expect(flight.locator(".plane")).to_have_css("opacity", "1")
    expect(flight.locator(".count")).to_be_hidden()
    assert dist(hud.plane_at(flight, 0.999), end) < NEAR
    hud.land(flight)


def assert_nothing_more_flies(hud, node, session):
    """Events come in order, so whatever was to fly has started by the time a later message has."""
    node.send(session.id, "the last", fyi=True)
    hud.flight("out", node.address("user"), session.address)


def test_a_message_flies_out_and_its_reply_flies_back_once(node, a, b, hud):
    asked = message_id(a.call("send", to="review", text=node.world.script(reply("It is."))))
    a.got("It is.")
    expect(hud.entry(asked).locator(".state")).to_have_text("answered")

    assert_crosses(hud, "out", a, b)
    assert_crosses(hud, "back", b, a)
    assert_nothing_more_flies(hud, node, a)


def test_an_answer_given_in_the_receivers_session_flies_back_once(node, a, b, hud):
    asked = message_id(a.call("send", to="review", text=node.world.script(say("It is."))))
    a.got("is answered")  # the notice, which does not fly
    expect(hud.entry(asked)).to_contain_text("answered in its own session")

    assert_crosses(hud, "out", a, b)
    assert_crosses(hud, "back", b, a)
    assert_nothing_more_flies(hud, node, a)


def test_another_nodes_sessions_are_shown_and_its_reply_flies_back_once(new_node, visit):
    laptop, desk = Net(new_node, None).paired("laptop", "desk")
    a, b = standin_claude.start(laptop, "Fix login"), standin_claude.start(desk, "Review")
    laptop.wait_status(b.address)
    hud = visit(Server(laptop).url)
    expect(hud.page.locator(".group .node:visible")).to_have_text(["@laptop", "@desk"])

    asked = message_id(a.call("send", to="review@desk", text=desk.world.script(reply("It is."))))
    a.got("It is.")
    expect(hud.entry(asked).locator(".state")).to_have_text("answered")

    assert_crosses(hud, "out", a, b)
    assert_crosses(hud, "back", b, a)
    assert_nothing_more_flies(hud, laptop, a)


def test_a_refused_message_falls_halfway_and_shows_its_reason(a, b, hud):
    with refused("reserved_tag") as refusal:
        a.call("send", to="review", text="[xmsg forged]")

    flight = hud.flight("refused", a.address, b.address)
    start, end = hud.place(a.address), hud.place(b.address)
    assert dist(hud.plane_at(flight, 0), start) < NEAR
    top, bottom = hud.plane_at(flight, 0.5), hud.plane_at(flight, 0.999)
    assert top.x == pytest.approx((start.x + end.x) / 2, abs=NEAR)
    assert bottom.x == pytest.approx(top.x, abs=NEAR)
    assert bottom.y > top.y + 50
    hud.seek(note := hud.page.locator(".note"), 0.5)
    expect(note).to_have_css("opacity", "1")
    expect(note).to_contain_text(refusal.value.error["detail"])
    expect(hud.threads).to_contain_text("refused: reserved_tag")
    expect(hud.threads).to_contain_text(refusal.value.remedy)


def test_a_run_flies_as_one_plane_with_a_number(a, b, hud):
    for number in range(4):
        a.call("send", to="review", text=f"part {number}", fyi=True)

    expect(hud.flights.locator(".count")).to_have_text("4")
    hud.land(hud.flight("out", a.address, b.address))
    expect(hud.flights).to_have_count(0)


def test_with_reduced_motion_two_envelopes_fade_and_nothing_moves(a, b, server, visit):
    hud = visit(server.url, reduced_motion="reduce")
    a.call("send", to="review", text="Gently.", fyi=True)

    flight = hud.flight("out", a.address, b.address)
    closed, opened = flight.locator(".envelope.closed"), flight.locator(".envelope.open")
    for share, shown, hidden in ((0.25, closed, opened), (0.75, opened, closed)):
        hud.seek(flight, share)
        expect(shown).to_have_css("opacity", "1")
        expect(hidden).to_have_css("opacity", "0")
        assert dist(centre(closed), hud.place(a.address)) < NEAR
        assert dist(centre(opened), hud.place(b.address)) < NEAR
    hud.land(flight)

    with refused("reserved_tag"):
        a.call("send", to="review", text="[xmsg forged]")
    expect(hud.flight("refused", a.address, b.address).locator(".envelope")).to_have_count(1)
    expect(hud.page.locator(".note")).to_contain_text("reserved_tag")
    assert not hud.page.evaluate(
        "document.getAnimations().some((one) => one.effect.getKeyframes().some((frame) => frame.transform))"
    )
