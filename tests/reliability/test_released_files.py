"""What each release left on disk beside its mail is still understood. releases/make_files.py makes the fixtures."""

import hashlib
import json
import re
import sqlite3
import tomllib
from contextlib import closing

import pytest

from tests.plugin.conftest import Plugin
from tests.reliability.releases.make import FOLDER, RELEASED, SETTINGS
from tests.reliability.releases.make_files import HARNESSES, ROOT, THEIR_SETTINGS
from tests.rig import standin_agy, terminal
from tests.rig.node import only
from tests.rig.world import contents, wait
from xmsg.settings import Settings
from xmsg.settings.cards import read_card
from xmsg.system import processes

pytestmark = pytest.mark.parametrize("version", RELEASED)
STATE = "home/.local/state/xmsg"


@pytest.fixture
def left(version, world):
    return json.loads((FOLDER / f"{version}.files.json").read_text().replace(ROOT, str(world.root)))


def restore(world, files):
    for name, text in files.items():
        (world.root / name).parent.mkdir(0o700, parents=True, exist_ok=True)
        (world.root / name).touch(0o600)
        (world.root / name).write_text(text)


def test_each_adapter_settles_an_open_offer_from_its_mark(left, world, cold_node):
    node, offers = cold_node, left["open_offers"]["messages"]
    restore(world, left["open_offers"]["files"])
    with closing(sqlite3.connect(node.state / "xmsg.db")) as database:
        database.executescript("\n".join(left["open_offers"]["database"]))
    node.configure(**SETTINGS)
    node.start()

    for name in ("claude", "codex", "antigravity"):
        assert node.wait_state(offers[name], "answered")["confirmed"]
        assert only(node.call("replies", message_id=offers[name], from_="script")["replies"])["text"] == "forty-two"
    for name in ("tmux", "run"):
        assert not node.wait_state(offers[name], "delivered")["confirmed"]

    plugin = Plugin(node)
    plugin.attach({"id": "polly", "status": "idle", "mark": "9"})
    trace = plugin.link.read()
    assert trace.items() >= {"request": "trace", "message_id": offers["plugin"], "via": "turn", "mark": "7"}.items()
    plugin.answer(trace, state="seen")
    wait(lambda: node.show(offers["plugin"])["confirmed"], what="the offer to be confirmed")
    for connection in plugin.connections:
        connection.close()


def test_antigravity_is_reached_with_the_token_that_was_kept(left, world, node):
    """The released file is given this process, and the address and token that it has just handed over."""
    released = left["open_offers"]["files"][f"{STATE}/antigravity.json"]
    ((folder, process, *_, (address, token)),) = json.loads(released)
    standin_agy.install(node)
    agy = standin_agy.Agy(node, folder.rpartition("/")[2])
    agy.register()
    node.wait_status(agy.id, "idle")
    node.kill()
    kept = (node.state / "antigravity.json").read_text()
    released = released.replace(json.dumps(process), json.dumps(processes.find(agy.process.pid)))
    released = released.replace(address, re.search(r"127\.0\.0\.1:\d+", kept)[0])
    (node.state / "antigravity.json").write_text(released.replace(token, re.search(r"[0-9a-f]{32}", kept)[0]))

    node.start().wait_state(node.send(agy.id, "after the upgrade", from_="script"))
    agy.saw("after the upgrade")


@pytest.mark.needs("tmux")
def test_a_pane_is_typed_into_by_its_registration(left, world, node):
    """The released file is given this process and its terminal."""
    released = only([text for text in left["open_offers"]["files"].values() if '"name": "In a pane"' in text])
    agent = terminal.InTmux(node, "In a pane")
    node.kill()
    file = only(list(node.state.glob("terminal/*.json")))
    now = json.loads(file.read_text())
    file.write_text(json.dumps(json.loads(released) | {name: now[name] for name in ("process", "tty", "pane")}))

    node.start().wait_status(agent.id, "idle")
    node.send(agent.id, "after the upgrade", from_="script")
    agent.got("after the upgrade")


def test_receipts_say_what_was_chosen_and_what_to_take_back(left, world, cold_node):
    def named_for_this_home(path):
        if not (receipt := re.fullmatch(rf"{STATE}/installed/(\w+)-\w+\.json", path)):
            return path
        folder = world.home / (".gemini" if receipt[1] == "antigravity" else f".{receipt[1]}")
        return f"{STATE}/installed/{receipt[1]}-{hashlib.sha256(bytes(folder)).hexdigest()[:12]}.json"

    restore(world, {named_for_this_home(path): text for path, text in left["installed"].items()})
    cold_node.cli("install", *HARNESSES)
    assert "--reply-only" in json.loads((world.home / ".claude.json").read_text())["mcpServers"]["xmsg"]["args"]
    cold_node.cli("uninstall", *HARNESSES)
    settings = world.home / ".claude/settings.json"
    assert json.loads(settings.read_text()) == THEIR_SETTINGS
    assert {file for file in contents(world.home) if cold_node.state not in file.parents} == {
        settings,
        cold_node.config,
    }


def test_a_key_gives_the_same_card(left, world, cold_node):
    restore(world, left["key_and_card"]["files"])
    cold_node.configure(federation={"listen": "0.0.0.0:7777", "address": "laptop.example.org:7777"})
    assert cold_node.cli("peer", "card").items() >= left["key_and_card"]["card"].items()


def test_a_file_with_every_setting_is_read(version):
    settings = Settings.model_validate(tomllib.loads((FOLDER / f"{version}.toml").read_text()))
    assert (settings.node, settings.reply_ttl, settings.receives("codex")) == ("laptop", 2 * 86400, False)
    assert settings.start.command_for("claude") == ("claude", "--model", "opus")
    peer = only(settings.federation.peers)
    assert (read_card(peer.card).name, peer.own, set(peer.allow)) == ("old", True, {"list", "send", "reply"})
