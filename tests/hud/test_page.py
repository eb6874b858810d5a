"""What the page shows, and that it keeps showing the truth."""

import json
import signal
from datetime import datetime, timedelta

import psutil
import pytest
from playwright.sync_api import expect

from tests.hud.driver import Server, end_turn
from tests.rig import standin_claude
from tests.rig.node import refused
from tests.rig.world import PATIENCE, wait

pytestmark = pytest.mark.browser

MARKUP = '<img src=x onerror="document.title=1"><script>document.title=2</script><b>bold</b> &amp;'


def test_it_says_how_to_begin_and_then_groups_sessions_by_repository(node, hud):
    begin = hud.page.locator("#begin")
    expect(begin).to_be_visible()
    expect(begin).to_contain_text("xmsg install")

    for folder in ("shop/.git", "shop/api", "blog"):
        (node.world.work / folder).mkdir(parents=True)
    (node.world.work / "shop/.git/HEAD").write_text("ref: refs/heads/main\n")
    parent, _, writer = (
        standin_claude.start(node, title, cwd=node.world.work / folder)
        for title, folder in (("Cart", "shop"), ("Orders", "shop/api"), ("Post", "blog"))
    )
    parent.hook("SubagentStart", agent_id="a1", agent_type="Explore")

    groups = hud.page.locator(".group:not(.person)")
    expect(groups.locator("h3")).to_have_text(["blog@here", "shop@here"])
    expect(groups.last.locator(".members > li")).to_have_count(2)
    expect(begin).to_be_hidden()
    children = hud.session(parent.address).locator("+ .children .title")
    expect(children).to_have_text(["Explore"])
    parent.hook("SubagentStop", agent_id="a1", agent_type="Explore")
    expect(children).to_have_count(0)

    with writer.busy():
        expect(hud.session(writer.address).locator(".status")).to_have_text("busy")
    writer.stop()
    expect(hud.session(writer.address)).to_have_count(0)
    node.send(writer.id, "for later")
    expect(hud.session(writer.address).locator(".status")).to_have_text("parked")
    expect(hud.session(writer.address).locator(".queue")).to_have_text("1")


@pytest.mark.settings(passes=2)
def test_passes_count_up_to_the_limit_and_a_prompt_resets_them(a, b, hud):
    for count in (1, 2):
        a.call("send", to="review", text="again", fyi=True)
        expect(hud.threads.locator(".passes")).to_have_text(f"{count} of 2 passes")
    for _ in range(2):
        with refused("too_many_passes"):
            a.call("send", to="review", text="again", fyi=True)

    for _ in range(2):  # the daemon keeps no refusals, yet they outlast a reload
        expect(hud.threads.locator(".entry").last).to_contain_text("2 sends from Fix login")
        expect(hud.threads.locator(".passes")).to_have_text("2 of 2 passes")
        hud.page.reload()
    a.prompt()
    expect(hud.threads.locator(".passes")).to_have_text("0 of 2 passes")


def test_markup_and_control_characters_are_shown_as_text(node, hud):
    requested = []
    hud.page.on("request", lambda request: requested.append(request.url))
    session = standin_claude.start(node, MARKUP)
    session.call("send", to="user", text=f"{MARKUP}\x1b[2J\u202eevil")
    node.send(session.id, MARKUP, fyi=True)
    with refused("not_found"):
        session.call("send", to="<i>nobody</i>", text="hello")
    hud.page.get_by_role("switch", name="Words").check()

    expect(hud.session(session.address).locator(".title")).to_have_text(MARKUP)
    expect(hud.page.locator(".need .words")).to_have_text(f"{MARKUP}␛[2J\\u202eevil")
    expect(hud.threads.locator(".words:visible")).to_have_text([MARKUP])
    expect(hud.page.locator(".note")).to_contain_text("<i>nobody</i>")
    expect(hud.page.locator("body :is(img[src=x], script, b, i)")).to_have_count(0)
    expect(hud.page).to_have_title("(1) xmsg")
    assert set(requested) == {hud.page.url + "call"}

    hud.page.set_viewport_size({"width": 320, "height": 600})
    for part in ("html", "#stage", "#scroll", "#composer"):
        assert hud.page.locator(part).evaluate("element => element.scrollWidth <= element.clientWidth"), part


def test_it_follows_light_and_dark(hud):
    def brightness(scheme):
        hud.page.emulate_media(color_scheme=scheme)
        return hud.page.evaluate(r"Number(getComputedStyle(document.documentElement).backgroundColor.match(/\d+/))")

    assert brightness("dark") < 50 < 200 < brightness("light")


def test_it_says_when_the_daemon_is_away_and_recovers(node, a, server, hud):
    before = node.send(a.id, "before", fyi=True)
    expect(hud.entry(before).locator(".state")).to_have_text("delivered")
    hud.session(a.address).click()

    node.kill()
    expect(hud.banners).to_contain_text("The daemon is away")
    hud.page.get_by_label("Text").fill("a draft")
    hud.button("Send").click()
    expect(hud.page.get_by_role("alert")).to_contain_text("No daemon answers")
    expect(hud.page.get_by_role("alert").locator("code")).to_have_text("xmsg serve")

    node.start()
    expect(hud.page.locator("#link")).to_have_text("Live")
    expect(hud.banners.locator(".banner")).to_have_count(0)
    expect(hud.page.get_by_role("alert")).to_have_count(0)
    expect(hud.entry(before)).to_be_visible()
    hud.button("Send").click()
    a.got("a draft")
    expect(hud.threads).to_have_count(2)

    server.process.terminate()
    assert server.process.wait(PATIENCE) == 0
    expect(hud.banners).to_contain_text("Run it again")


def test_it_says_when_the_daemon_does_not_answer(node, hud):
    expect(hud.page.locator("#link")).to_have_text("Live")
    daemon = psutil.Process(node.call("status")["pid"])
    daemon.send_signal(signal.SIGSTOP)
    try:
        expect(hud.page.locator("#link")).to_have_text("No answer")
        expect(hud.banners).to_contain_text("The daemon does not answer")
    finally:
        daemon.send_signal(signal.SIGCONT)
    expect(hud.page.locator("#link")).to_have_text("Live")


def test_times_are_the_persons_own(node, plugin, server, visit):
    plugin.attach({"id": "polly", "status": "idle"})
    asked = node.send("polly", "a task")
    failure = {"outcome": "limit", "resets_at": datetime.fromisoformat("2099-03-04T05:06:00Z").timestamp()}
    end_turn(plugin, failure=failure)
    hud = visit(server.url, timezone_id="Asia/Tokyo", locale="en-GB")
    expect(hud.entry(asked).locator(".reason")).to_contain_text("resets at 4 Mar, 14:06")

    sent = datetime.fromisoformat(node.show(asked)["sent_at"])
    hud.page.clock.set_fixed_time(sent + timedelta(days=3))
    hud.page.reload()
    expect(hud.threads.locator("time")).to_contain_text(f", {(sent + timedelta(hours=9)).hour:02}:{sent.minute:02}")


def test_it_follows_the_settings(node, a, hud):
    node.configure(node="renamed", enabled=False)
    expect(hud.banners).to_contain_text("switched off")
    expect(hud.page.locator(".session .title")).to_have_text(["You", "Fix login"])
    expect(hud.session(f"{a.id}@renamed")).to_be_visible()
    node.write_config("passes = 'many'")
    expect(hud.banners).to_contain_text("The old settings still apply")


def test_it_waits_for_a_daemon_that_is_not_there_yet(cold_node, visit):
    hud = visit(Server(cold_node).url)
    expect(hud.banners).to_contain_text("xmsg serve")
    cold_node.start()
    expect(hud.page.locator("#begin")).to_be_visible()


def test_unread_mail_shows_however_much_came_after_it(node, server, visit):
    node.send("user", "Long ago.", from_="ci")
    with node.connect() as connection:
        for _ in range(210):
            connection.call("send", to="ci", text="noise")
    expect(visit(server.url).needs()).to_contain_text("Long ago.")


def test_started_within_an_agent_it_says_so_and_takes_none_of_its_mail(node, a, visit):
    printed = node.world.root / "link"
    a.shell(f"xmsg hud --no-open --json > {printed} 2>&1 &")
    hud = visit(json.loads(wait(lambda: printed.exists() and printed.read_text()))["url"])
    expect(hud.banners).to_contain_text("started from within Fix login")

    with a.busy():
        waiting = node.send(a.id, "for the agent")
        expect(hud.entry(waiting).locator(".state")).to_have_text("queued")
        expect(hud.page.locator("#needs")).to_be_hidden()
    hud.button("Stop").click()
    expect(hud.banners).to_contain_text("Fix login stopped all agent traffic")
    expect(hud.button("Resume")).to_have_count(0)
