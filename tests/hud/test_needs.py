"""What needs the person, and the way on from each."""

import os
import signal

import pytest
from playwright.sync_api import expect

from tests.hud.driver import Server
from tests.rig import claude, workers
from tests.rig.model import Gate, call, say
from tests.rig.node import message_id, refused
from tests.rig.steps import reply
from tests.rig.world import wait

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

    more = [node.send("holds", "me too", from_=name) for name in ("ci", "cron")]
    expect(hud.needs("held")).to_contain_text("3 messages")
    hud.confirms = False
    hud.needs("held").get_by_role("button", name="Cancel its mail").click()
    assert hud.confirmations == ["Cancel 3 messages for holds? This cannot be undone."]
    hud.entry(more[0]).get_by_role("button", name="Cancel").click()
    assert [node.show(one)["state"] for one in (held, *more)] == ["held"] * 3

    hud.confirms = True
    hud.entry(more[0]).get_by_role("button", name="Cancel").dblclick()
    expect(hud.needs("held")).to_contain_text("2 messages")
    assert hud.confirmations[1:] == ["Cancel 1 message for holds? This cannot be undone."] * 2
    expect(hud.page.get_by_role("alert")).to_have_count(0)
    hud.needs("held").get_by_role("button", name="Cancel its mail").click()
    for one in (held, *more):
        node.wait_state(one, "cancelled")
    expect(hud.needs()).to_have_count(2)  # and no mail about the person's own cancellation
    assert node.call("inbox")["messages"] == []


def test_mail_to_a_session_with_more_access_is_shown_and_can_be_allowed(node, plugin, a, hud):
    plugin.attach({"id": "root", "status": "idle", "access": "full"})
    a.call("send", to="root", text="delete the build folder")
    expect(hud.session("root@here").locator(".access")).to_have_text("full access")
    expect(hud.session(a.address).locator(".access")).to_have_text("guarded")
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

    with refused("too_many_passes"):
        a.call("send", to="review", text="thrice", fyi=True)
    expect(hud.needs("passes")).to_have_count(1)
    hud.button("Stop").click()
    hud.button("Resume").click()
    wait(lambda: len(a.mail("Send again what xmsg refused")) == 2)
    expect(hud.needs()).to_have_count(0)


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


def test_an_answer_that_never_arrived_can_be_read(node, world, a, b, hud):
    a.inbound("refuse")
    a.call("send", to=b.id, text="Review this. " + world.script(reply("# The whole review")))
    hud.needs("stranded").get_by_role("link", name="Read").click()
    expect(hud.reader.get_by_role("heading", name="The whole review")).to_be_visible()
    expect(hud.reader).to_contain_text("Review this.")
    hud.needs("stranded").get_by_role("button", name="Mark read").click()
    expect(hud.needs("stranded")).to_have_count(0)


@pytest.mark.needs("tmux")
def test_what_a_worker_waits_for_is_shown_and_the_persons_own_is_resumed(node, world, hud):
    workers.install_stand_in(world)
    started = node.cli("start", "claude", world.script(call("Bash", {"command": "make release"})))
    hud.button("See what it waits for").click()
    expect(hud.needs("waiting").locator(".screen")).to_contain_text("make release")

    os.kill(workers.terminal(world).pid, signal.SIGKILL)
    expect(hud.needs("unanswered").get_by_role("button")).to_have_text(["Resume it", "Mark read"])
    hud.button("Resume it").click()
    expect(hud.needs("answer")).to_have_count(1)
    assert world.model.requests(f"Your task {message_id(started)} was cut off")


@pytest.mark.real
def test_a_real_worker_dies_in_a_task_of_another_and_is_resumed_from_the_page(world, node, hud):
    claude.prepare(world)
    gate = Gate()
    started = node.cli("start", "claude", "Mend the cache. " + world.script(gate), "--title", "Cache", "--from", "lead")
    wait(gate.reached.is_set)
    node.wait_state(message_id(started))
    os.kill(workers.terminal(world).pid, signal.SIGKILL)
    expect(hud.needs("cut_off")).to_contain_text("Ended in the middle of a task from lead")
    gate.open()

    hud.button("Resume it").click()
    expect(hud.needs("answer")).to_contain_text("Cache")
    expect(hud.needs("cut_off")).to_have_count(0)
    expect(hud.session(started["address"]).locator(".status")).to_have_text("idle")
    assert world.model.requests(f"Your task {message_id(started)} was cut off")
