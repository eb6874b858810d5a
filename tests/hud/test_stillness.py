"""Nothing moves under the pointer."""

import pytest
from playwright.sync_api import expect

from tests.hud.driver import centre
from tests.rig.node import message_id

pytestmark = pytest.mark.browser


def test_a_reply_goes_to_the_question_that_was_pointed_at_and_a_second_click_takes_nothing(node, a, b, plugin, hud):
    asked = message_id(a.call("send", to="user", text="Shall I run the tests?"))
    reply = hud.needs().filter(has_text="run the tests").get_by_role("button", name="Reply")
    reply.hover()
    place = centre(reply)
    other = message_id(b.call("send", to="user", text="Shall I drop the database?"))
    plugin.attach({"id": "asks", "status": "waiting"})  # this need belongs above both
    expect(hud.needs()).to_have_count(3)
    assert centre(reply) == place
    hud.page.mouse.click(*place)
    expect(hud.page.locator("#question")).to_have_text("Shall I run the tests?")
    hud.page.keyboard.type("Yes\n")
    assert f"reply to {asked}" in a.got("Yes")
    hud.point_away()
    expect(hud.page.locator(".need")).to_have_count(2)
    expect(hud.needs().first).to_have_attribute("data-kind", "waiting")

    note = node.send("user", "A note.", from_="ci", fyi=True)
    expect(hud.needs()).to_have_count(3)
    hud.button("Mark read").first.hover()
    place = centre(hud.button("Mark read").first)
    hud.page.mouse.click(*place)
    expect(hud.needs()).to_have_count(2)
    hud.page.mouse.click(*place)
    hud.point_away()
    expect(hud.page.locator(".need")).to_have_count(2)
    assert [node.show(one)["state"] for one in (other, note)] == ["delivered", "queued"]


def test_an_exchange_and_a_session_stay_under_the_pointer(node, plugin, a, hud):
    node.call("inbox", from_="sink")
    cancel = hud.entry(node.send("sink", "first")).get_by_role("button", name="Cancel")
    cancel.hover()
    place = centre(cancel)
    node.send("sink", "second")
    question = node.send("user", "Shall I?", from_="ci")
    expect(hud.needs().locator(".words")).to_have_text("Shall I?")
    expect(hud.page.locator("#wanted")).to_have_text("1 for you")
    assert centre(cancel) == pytest.approx(place, abs=1)
    hud.point_away()
    expect(hud.needs()).to_be_in_viewport(ratio=1)
    expect(hud.threads).to_have_count(2)

    cancel.hover()
    place = centre(cancel)
    node.call("cancel", message_id=question)
    expect(hud.needs()).to_have_count(0)
    assert centre(cancel) == pytest.approx(place, abs=1)

    hud.session(a.address).hover()
    place = hud.place(a.address)
    plugin.attach({"id": "newcomer", "status": "idle", "cwd": "/another"})
    expect(hud.page.locator("#census")).to_have_text("2 sessions")
    assert hud.place(a.address) == place
    hud.point_away()
    expect(hud.session("newcomer@here")).to_be_visible()
