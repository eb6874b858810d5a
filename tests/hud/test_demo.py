"""`xmsg demo`, on a machine that has a daemon, a session and settings of its own."""

import signal
from pathlib import Path

import psutil
import pytest
from playwright.sync_api import expect

from tests.hud.driver import Server
from tests.rig.node import only
from tests.rig.world import PATIENCE, alive, wait


def files(folder):
    return {path: path.stat().st_mtime_ns for path in folder.rglob("*") if "xmsg.db" not in path.name}


@pytest.mark.browser
@pytest.mark.settings(enabled=False)
def test_it_plays_every_scene_and_touches_nothing_of_the_users(node, a, visit):
    before = files(node.world.home)
    as_in_an_agent = {"CLAUDE_CODE_SESSION_ID": a.id, "XMSG_SOCKET": str(node.socket), "XMSG_CONFIG": str(node.config)}
    demo = Server(node, "demo", env=as_in_an_agent)
    hud = visit(demo.url)
    threads = hud.page.locator("#threads")

    expect(hud.page.locator(".group h3:visible")).to_have_text(["billing@demo", "storefront@demo"])
    expect(hud.banners.locator(".banner")).to_have_count(0)
    expect(threads).to_contain_text("codex consultant")
    expect(threads).to_contain_text("still passes as a relative path")
    expect(threads).to_contain_text("Rebase when you can")
    hud.button("Reply").click()
    hud.point_away()
    hud.page.keyboard.type("Store credit.\n")
    expect(hud.needs("mail").filter(has_text="I am only a script")).to_have_count(1)
    expect(threads).to_contain_text("answered in its own session")
    expect(threads).to_contain_text("no answer: exited")
    expect(threads).to_contain_text("my tester exited before it answered")
    expect(threads).to_contain_text("refused: too_many_passes")
    hud.button("Let them go on").click()
    hud.point_away()
    expect(threads).to_contain_text("7 passes")

    listed = node.cli("list", env={"XMSG_SOCKET": demo.printed["socket"]})["recipients"]
    assert a.name not in [one["title"] for one in listed]
    assert only(node.recipients()) == a.address
    assert node.call("log")["messages"] == []
    assert not node.world.notifications()
    assert files(node.world.home) == before


@pytest.mark.parametrize("ending", [signal.SIGINT, signal.SIGKILL])
def test_it_leaves_nothing_behind(cold_node, ending):
    demo = Server(cold_node, "demo")
    children = psutil.Process(demo.process.pid).children()
    scratch = Path(demo.printed["socket"]).parent
    assert len(children) == 2

    demo.process.send_signal(ending)

    assert demo.process.wait(PATIENCE) == (0 if ending == signal.SIGINT else -ending)
    wait(lambda: not any(alive(child.pid) for child in children), what="its processes to end")
    assert not scratch.exists()
    assert not cold_node.state.exists()
