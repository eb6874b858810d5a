"""A draft goes to whom it was written for."""

import pytest
from playwright.sync_api import expect

from tests.rig.node import message_id, only

pytestmark = pytest.mark.browser


def test_each_draft_keeps_its_receiver_through_clicks_replies_and_a_reload(node, a, b, hud):
    asked = message_id(a.call("send", to="user", text="Shall I deploy?"))
    hud.session(b.address).click()
    hud.draft.fill("for the reviewer")
    hud.session(a.address).click()
    expect(hud.session(a.address)).to_have_attribute("aria-pressed", "true")
    expect(hud.to).to_have_value(b.address)

    hud.button("Reply").click()
    expect(hud.draft).to_have_value("")
    hud.draft.fill("Yes, deploy.")
    hud.session(b.address).click()
    hud.page.reload()
    expect(hud.draft).to_have_value("Yes, deploy.")
    expect(hud.page.locator("#replying")).to_have_text("Fix login, in reply")
    expect(hud.page.locator("#question")).to_have_text("Shall I deploy?")
    hud.draft.press("Enter")
    assert f"reply to {asked}" in a.got("Yes, deploy.")
    expect(hud.draft).to_have_value("")

    hud.button("Draft for Review: for the reviewer").click()
    expect(hud.draft).to_have_value("for the reviewer")
    hud.page.get_by_role("switch", name="Urgent").check()
    hud.draft.press("Enter")
    assert "for the reviewer" in only(b.wait(b.mail))
    assert node.call("log", with_=b.id)["messages"][0]["urgent"]
    expect(hud.threads.first).to_contain_text("Urgent request")
    expect(hud.page.get_by_role("switch", name="Urgent")).not_to_be_checked()
    assert not a.mail("for the reviewer")


def test_questions_come_first_and_can_be_answered_until_they_are(node, a, b, hud):
    deploy, merge = (message_id(a.call("send", to="user", text=text)) for text in ("Deploy?", "Merge?"))
    for number in range(6):
        node.send("user", f"Note {number}", from_="ci", fyi=True)
    words = hud.needs("mail").locator(".words")
    expect(words).to_have_text(["Deploy?", "Merge?", *(f"Note {number}" for number in reversed(range(6)))])
    hud.button("Mark all read").click()
    expect(words).to_have_text(["Deploy?", "Merge?"])

    hud.needs("mail").first.get_by_role("button", name="Reply").click()
    hud.session(b.address).click()  # with nothing typed, this is a change of mind
    hud.draft.fill("for the reviewer")
    hud.draft.press("Enter")
    b.got("for the reviewer")
    assert not a.mail()
    hud.page.locator("#filter").click()

    for card, text in ((hud.needs("mail").first, "Not yet."), (hud.needs("mail").last, "Squash it.")):
        card.get_by_role("button", name="Reply").click()
        hud.draft.fill(text)
    hud.draft.press("Escape")
    expect(hud.page.locator("#kept button")).to_have_text(
        ["Draft for Fix login: Not yet.", "Draft for Fix login: Squash it."]
    )

    hud.needs("mail").last.get_by_role("button", name="Mark read").click()
    hud.entry(merge).get_by_role("button", name="Reply").click()
    expect(hud.page.locator("#question")).to_have_text("Merge?")
    hud.draft.press("Enter")
    assert f"reply to {merge}" in a.got("Squash it.")
    expect(hud.entry(merge).get_by_role("button", name="Reply")).to_have_count(0)
    assert node.show(deploy)["state"] == "queued"


def test_a_send_to_all_says_who_was_left_out_and_does_not_stay_on_all(node, a, plugin, hud):
    plugin.attach({"id": "polly", "title": "Parrot", "status": "unreachable", "reason": "its cage is shut"})
    expect(hud.session("polly@here")).to_be_visible()
    hud.to.select_option("all")
    hud.draft.fill("Lunch.")
    hud.draft.press("Enter")
    a.got("Lunch.")
    expect(hud.page.locator("#remark")).to_have_text("Not sent to Parrot: its cage is shut")
    expect(hud.to).to_have_value("")
