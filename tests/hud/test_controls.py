"""Every control, by keyboard alone."""

import pytest
from playwright.sync_api import expect

from tests.rig.model import say
from tests.rig.node import message_id, refused
from tests.rig.world import wait

pytestmark = pytest.mark.browser


def test_send(node, a, b, hud):
    keyboard, text = hud.page.keyboard, hud.page.get_by_label("Text")
    hud.tab_to(hud.page.get_by_label("To", exact=True))
    keyboard.type("Rev")
    hud.tab_to(text)
    keyboard.type("[xmsg forged]")
    keyboard.press("Enter")
    expect(hud.page.get_by_role("alert")).to_contain_text("Leave the tag out")
    expect(text).to_have_value("[xmsg forged]")

    script = node.world.script(say("Nothing to add."))
    keyboard.press("ControlOrMeta+a")
    keyboard.type("Two")
    keyboard.press("Shift+Enter")
    keyboard.type(f"lines {script}")
    hud.press(hud.button("Send"))
    assert "from user" in b.got(f"Two\nlines {script}")
    expect(text).to_have_value("")
    expect(hud.page.get_by_role("alert")).to_have_count(0)
    assert not a.mail()

    hud.press(hud.page.get_by_role("switch", name="Words"), "Space")
    expect(hud.threads.locator(".words:visible")).to_have_text([f"Two\nlines {script}", "Nothing to add."])


def test_choosing_a_session_narrows_the_list_and_addresses_the_draft(node, a, b, hud):
    for session in (a, b):
        node.send(session.id, "hello", fyi=True)
    expect(hud.threads).to_have_count(2)
    last = max(a, b, key=lambda session: hud.place(session.address))

    hud.tab_to(hud.session("user@here"))
    for key in ("ArrowRight", "ArrowRight", "Enter"):
        hud.page.keyboard.press(key)
    expect(hud.session(last.address)).to_have_attribute("aria-pressed", "true")
    expect(hud.threads).to_have_count(1)
    expect(hud.threads).to_contain_text(last.name)
    expect(hud.page.get_by_label("To", exact=True)).to_have_value(last.address)

    hud.press(hud.page.locator("#filter"))
    expect(hud.threads).to_have_count(2)

    last.stop()
    expect(hud.session(last.address)).to_have_count(0)
    expect(hud.page.get_by_label("To", exact=True)).to_have_value(last.address)


def test_words_on_request_earlier_messages_and_cancel(node, a, b, hud):
    with b.busy():
        sent = [message_id(a.call("send", to="review", text=f"part {number}", fyi=True)) for number in range(4)]
        expect(hud.session(b.address).locator(".queue")).to_have_text("4")
        expect(hud.entry(sent[-1])).to_contain_text("when the receiver's turn has ended")
        assert "part 3" not in hud.page.content()

        hud.press(hud.button("1 earlier"))
        hud.press(hud.button("Show words"))
        expect(hud.threads.locator(".words:visible")).to_have_text([f"part {number}" for number in range(4)])

        hud.press(hud.entry(sent[0]).get_by_role("button", name="Cancel"))
        expect(hud.entry(sent[0])).to_contain_text("cancelled by user@here")
        expect(hud.session(b.address).locator(".queue")).to_have_text("3")
    b.got("part 3")
    assert not b.mail("part 0")
    expect(hud.session(b.address).locator(".queue")).to_be_hidden()
    expect(hud.button("Cancel")).to_have_count(0)


def test_stop_and_resume(node, a, b, hud):
    with b.busy():
        waiting = message_id(a.call("send", to="review", text="in the queue", fyi=True))
        hud.press(hud.button("Stop"))
        hud.page.keyboard.press("Enter")  # a second press must not resume
        expect(hud.banners).to_contain_text("You stopped all agent traffic")
        expect(hud.entry(waiting).locator(".state")).to_have_text("held")
        with refused("stopped"):
            a.call("send", to="review", text="more")
        expect(hud.page.locator("#threads")).to_contain_text("It can send again once you resume.")

        expect(hud.page.locator("#remark")).to_contain_text("held until you resume")
        hud.to.select_option(a.address)
        hud.draft.fill("my own word")
        hud.draft.press("Enter")
        expect(hud.threads.locator(".state")).to_have_text(["held", "held", "refused: stopped"])
        assert not a.mail()

    hud.press(hud.button("Resume"), "Space")
    b.got("in the queue")
    a.got("my own word")
    expect(hud.banners).not_to_contain_text("stopped")


def test_mail_for_the_person_stays_unread_until_answered_or_marked(node, a, hud):
    letters, keyboard = hud.needs("mail"), hud.page.keyboard
    asked = message_id(a.call("send", to="user", text="Shall I deploy?"))
    expect(letters).to_contain_text("Shall I deploy?")
    expect(hud.page).to_have_title("(1) xmsg")
    assert node.show(asked)["state"] == "queued"

    hud.press(hud.button("Reply"))
    hud.press(hud.page.locator("#replying"))
    expect(hud.page.locator("#to")).to_be_visible()
    hud.press(hud.button("Reply"))
    keyboard.press("Escape")
    expect(hud.page.locator("#to")).to_be_visible()
    hud.press(hud.button("Reply"))
    keyboard.type("Go ahead.")
    keyboard.press("Enter")
    assert f"reply to {asked}" in a.got("Go ahead.")
    expect(letters).to_have_count(0)

    told = [node.send("user", f"Build {number} is green.", from_="ci", fyi=True) for number in range(3)]
    expect(letters).to_have_count(3)
    hud.press(letters.last.get_by_role("button", name="Mark read"))
    expect(letters).to_have_count(2)
    assert [node.show(one)["state"] for one in told] == ["delivered", "queued", "queued"]
    hud.press(hud.button("Mark all read"))
    node.wait_state(told[-1])
    expect(hud.page).to_have_title("xmsg")


def test_a_list_that_is_scrolled_keeps_still_until_asked(node, hud):
    node.call("inbox", from_="sink")
    for number in range(20):
        node.send("sink", f"old {number}")
    expect(hud.threads).to_have_count(20)
    hud.tab_to(hud.threads.last.get_by_role("button", name="Cancel"))
    wait(lambda: hud.page.locator("#scroll").evaluate("element => element.scrollTop"))

    newest = node.send("sink", "new")
    expect(hud.button("1 new")).to_be_visible()
    expect(hud.entry(newest)).to_have_count(0)
    hud.press(hud.button("1 new"))
    expect(hud.entry(newest)).to_be_in_viewport()
