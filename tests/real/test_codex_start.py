"""`start` leaves the person's Codex as it was. test_start.py has what Codex shares with Claude Code."""

import shutil
import tomllib

import pytest

from tests.rig import codex
from tests.rig.model import say
from tests.rig.node import message_id, only
from tests.rig.world import wait

pytestmark = pytest.mark.real


@pytest.fixture
def node(cold_node):
    cold_node.world.run("xmsg", "install", "codex")
    codex.prepare(cold_node.world)
    config = cold_node.world.home / ".codex/config.toml"
    config.write_text(f'sandbox_mode = "workspace-write"\n{config.read_text()}')
    return cold_node


@pytest.fixture
def no_tmux(world):
    folder = world.root / "few"
    folder.mkdir()
    for program in ("xmsg", "codex", "node", "sh", "bash", "git", "ps"):
        (folder / program).symlink_to(shutil.which(program, path=world.env["PATH"]))
    return {"PATH": str(folder)}


def trusted(world):
    return set(tomllib.loads((world.home / ".codex/config.toml").read_text())["projects"])


def sandbox_of(world, started):
    thread = only(started["messages"])["address"].partition("@")[0]
    return [
        row["payload"]["sandbox_policy"]["type"]
        for row in codex.rollout(world, thread)
        if row["type"] == "turn_context"
    ][-1]


@pytest.mark.parametrize("is_shared_running", [False, True], ids=["alone", "shared"])
def test_no_folder_becomes_trusted(world, node, no_tmux, is_shared_running):
    if is_shared_running:
        world.run("codex", "app-server", "daemon", "start")
    node.start()
    world.run("git", "init", "-q", str(repository := world.root / "repository"))
    (plain := world.root / "plain").mkdir()

    asked = node.call("start", harness="codex", text="held back", cwd=str(repository))
    assert "whether to trust the folder" in asked["blocked"]
    unlisted = node.call("start", harness="codex", text="a task", cwd=str(plain))
    unattended = node.cli("start", "codex", world.script(say("done")), env=no_tmux, cwd=repository)
    node.wait_state(message_id(unattended), "answered")
    node.wait_state(message_id(unlisted), "answered")

    assert sandbox_of(world, unattended) == "read-only"
    assert trusted(world) == {str(world.work)}
    assert not world.model.requests("held back")


def test_the_persons_codex_keeps_its_own_environment(world, node):
    node.start(env={"MOCK_KEY": None})
    started = node.call("start", harness="codex", text="hello", cwd=str(world.work))
    node.wait_state(message_id(started))
    wait(lambda: "MOCK_KEY" in str(codex.rollout(world, only(started["messages"])["address"].partition("@")[0])))
    assert sandbox_of(world, started) == "workspace-write"

    codex.start(world).prompt()
    assert trusted(world) == {str(world.work)}
