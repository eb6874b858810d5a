"""Finding what was said, however long ago."""

import pytest
from playwright.sync_api import expect

from tests.hud.driver import Server
from tests.rig import claude
from tests.rig.model import say
from tests.rig.steps import reply

pytestmark = pytest.mark.browser


def test_old_exchanges_are_found_by_session_by_search_and_by_going_back(node, a, b, server, visit):
    spoken = node.send(a.id, "the first word", fyi=True)
    node.wait_state(spoken)
    a.stop()
    node.wait_status(a.id, "parked")
    node.call("inbox", from_="sink")
    with b.busy():
        waiting = node.send(b.id, "still waiting", fyi=True)
        with node.connect() as connection:
            for number in range(210):
                connection.call("send", to="sink", text=f"noise {number}", fyi=True)
        hud = visit(server.url)
        expect(hud.threads).to_have_count(25)

        hud.session(b.address).click()
        expect(hud.entry(waiting).locator(".state")).to_have_text("queued")
        expect(hud.threads).to_have_count(1)
    hud.button("Show 1 exited session").click()
    hud.session(a.address).click()
    expect(hud.entry(spoken)).to_be_visible()
    hud.page.locator("#filter").click()

    search, extent = hud.page.get_by_label("Search"), hud.page.locator("#extent")
    search.press_sequentially("WORD first")
    search.press("Enter")
    expect(hud.threads.locator(".words:visible")).to_have_text(["the first word"])
    a.transcript_path().unlink()
    search.press("Enter")
    expect(extent).to_contain_text("Nothing matches. The words of 1 message could not be read.")

    search.fill("")
    for count in range(25, 212, 25):
        expect(hud.threads).to_have_count(count)
        hud.button("Older").dispatch_event("click")
    expect(hud.threads.last).to_contain_text("Fix login")
    expect(hud.button("Older")).to_have_count(0)


def test_a_search_finds_the_whole_exchange_by_words_or_title_and_marks_the_match(node, world, a, b, hud):
    question = "Some lines first.\n" * 40 + "Is the (cache) safe? " + world.script(reply("It has a race."))
    a.call("send", to="review", text=question, wait=60)
    node.send("user", "Nothing to do with it.", from_="ci")

    hud.search("(CACHE)")
    expect(hud.threads.locator("mark")).to_have_text(["(cache)"])
    expect(hud.threads.locator("mark")).to_be_in_viewport()
    expect(hud.threads).to_contain_text("It has a race.")
    hud.threads.get_by_role("link", name="Read").click()
    hud.page.reload()
    expect(hud.reader.locator("mark")).to_be_in_viewport()
    expect(hud.reader).to_contain_text("It has a race.")

    hud.search("fix login")
    expect(hud.threads.locator(".parties mark")).to_have_text(["Fix", "login"])
    expect(hud.threads.locator(".entry")).to_have_count(2)


def test_words_come_once_their_plugin_is_back(node, plugin, server, visit):
    polly = {"id": "polly", "status": "idle"}
    plugin.attach(polly)
    sent = node.send("polly", "pieces of eight", fyi=True)
    delivery = plugin.expect("deliver")
    plugin.answer(delivery, state="pending")
    traced = {"state": "ended", "text": delivery["text"]}
    plugin.answer(plugin.expect("trace"), **traced)
    node.wait_state(sent)
    node.restart()
    node.wait_status("polly", "parked")

    hud = visit(server.url)
    hud.button("Show words").click()
    expect(hud.entry(sent)).to_contain_text("cannot be read now")
    plugin.attach(polly)
    plugin.answer(plugin.expect("trace"), **traced)
    expect(hud.entry(sent)).to_contain_text("pieces of eight")


@pytest.mark.real
def test_words_and_a_plain_answer_are_read_from_a_real_claude_code_transcript(world, node, visit):
    session = claude.start(world, "--name", "Oracle")
    node.wait_status(session.id, "idle")
    asked = node.send(session.id, "What is six times seven? " + world.script(say("Forty-two.")), from_="ci")
    node.wait_state(asked, "answered")

    hud = visit(Server(node).url)
    hud.page.get_by_label("Search").fill("forty-two")
    hud.page.keyboard.press("Enter")
    expect(hud.entry(asked).locator(".words")).to_contain_text(["What is six times seven?", "Forty-two."])
