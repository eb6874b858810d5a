"""What needs the person, and the way on from each."""

import pytest
from playwright.sync_api import expect

from tests.hud.driver import Server
from tests.rig.model import say
from tests.rig.node import refused

pytestmark = pytest.mark.browser


def test_sessions_that_wait_hold_mail_or_cannot_be_reached_are_counted_and_say_why(node, plugin, hud):
    plugin.attach(
        {"id": "asks", "status": "waiting", "reason": "it asks to run rm"},
        {"id": "holds", "status": "idle", "hold": "its inbox is on hold"},
        {"id": "away", "status": "unreachable", "reason": "its cage is shut"},
        *({"id": f"idler-{number}", "status": "idle"} for number in range(12)),
    )
    held = node.send("holds", "for later")
    node.send("away", "anyone there?")

    for _ in range(2):
        expect(hud.page.locator("#census")).to_have_text("15 sessions, 1 waiting, 1 held, 1 unreachable")
        expect(hud.session("holds@here").locator(".status")).to_have_text("held")
        for name, kind, reason in (
            ("asks", "waiting", "it asks to run rm"),
            ("holds", "held", "its inbox is on hold"),
            ("away", "unreachable", "its cage is shut"),
        ):
            expect(hud.session(f"{name}@here").get_by_text(reason)).to_be_visible()
            expect(hud.needs(kind)).to_contain_text(reason)
        hud.page.reload()

    hud.needs("held").get_by_role("button", name="Cancel its mail").click()
    node.wait_state(held, "cancelled")
    expect(hud.needs()).to_have_count(2)  # and no mail about the person's own cancellation
    assert node.call("inbox")["messages"] == []


def test_mail_to_a_session_with_more_access_is_shown_and_can_be_allowed(node, plugin, a, hud):
    plugin.attach({"id": "root", "status": "idle", "access": "full"})
    a.call("send", to="root", text="delete the build folder")
    need = hud.needs("permission")
    expect(need).to_contain_text("Fix login")
    expect(need).to_contain_text("delete the build folder")
    need.get_by_role("button", name="Let them talk").click()
    assert "delete the build folder" in plugin.expect("deliver")["text"]
    expect(hud.needs()).to_have_count(0)

    hud.page.evaluate(
        "import('./connection.js').then(({ call }) => call('send', { to: 'Fix login', text: 'by hand' }))"
    )
    assert "sent from your user's command line or HUD" in a.got("by hand")


@pytest.mark.settings(passes=1)
def test_a_chain_at_its_limit_shows_on_a_page_opened_later_and_can_go_on(node, a, b, visit):
    a.call("send", to="review", text="once", fyi=True)
    with refused("too_many_passes"):
        a.call("send", to="review", text="twice", fyi=True)
    node.restart()

    hud = visit(Server(node).url)
    expect(hud.needs()).to_contain_text(["Fix login"])
    with refused("too_many_passes") as refusal:
        a.call("send", to="review", text="twice", fyi=True)
    expect(hud.page.locator("#threads")).to_contain_text("They go on once you let them")
    expect(hud.page.locator("#threads")).not_to_contain_text(refusal.value.remedy)

    hud.button("Let them go on").click()
    expect(hud.needs()).to_have_count(0)
    a.call("send", to="review", text="twice", fyi=True)
    b.got("twice")


def test_a_plain_answer_waits_for_the_person_who_can_follow_it_up(node, a, hud):
    node.send(a.id, node.world.script(say("It is <b>42</b>.")))
    expect(hud.needs("answer").locator(".words")).to_have_text("It is <b>42</b>.")
    hud.page.reload()

    hud.button("Reply").click()
    hud.draft.fill("Thanks. " + node.world.script(say("Any time.")))
    hud.draft.press("Enter")
    expect(hud.needs("answer").locator(".words")).to_have_text(["Any time."])
    hud.button("Mark read").click()
    expect(hud.page).to_have_title("xmsg")
