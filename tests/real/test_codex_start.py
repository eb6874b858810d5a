"""Starting, closing and resuming the real Codex. test_start.py has what it shares with Claude Code."""

import shutil
import tomllib

import pytest

from tests.rig import codex, standin_claude, workers
from tests.rig.model import say
from tests.rig.node import message_id, only, refused
from tests.rig.steps import tool
from tests.rig.world import PATIENCE, alive, wait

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


def test_a_worker_and_the_persons_codex_each_have_their_own_environment(world, node):
    node.start(env={"MOCK_KEY": None})
    person = codex.start(world, env={"DATABASE_URL": "blog"})  # which starts the shared server
    task = world.script(codex.shell("echo $DATABASE_URL"), lambda request: say(request.tool_result.split()[-1]))
    started = node.cli("start", "codex", task, "--effort", "high", "--wait", "100", env={"DATABASE_URL": "shop"})
    assert only(started["replies"])["text"] == "shop"
    assert sandbox_of(world, started) == "workspace-write"
    assert world.model.requests(task)[0].body["reasoning"]["effort"] == "high"

    # Codex gives its MCP servers none of these variables.
    node.cli("close", started["address"])
    person.type(world.script(tool("start", harness="codex", text=task, wait=100)))
    person.wait(lambda: "Allow" in person.screen(), what="its question whether to start one")
    person.keys("Enter")
    assert '"text":"blog"' in person.wait(person.tool_result, 2 * PATIENCE)
    assert trusted(world) == {str(world.work)}


def test_an_agent_cannot_resume_the_persons_own_thread(world, node):
    node.start()
    person = codex.start(world, "--no-daemon", "--sandbox", "danger-full-access")
    person.prompt()
    node.wait_status(person.id, "idle")
    person.stop()
    node.wait_status(person.id, "parked")
    with refused("denied"):
        standin_claude.start(node).call("start", resume=person.id, text="write outside the workspace")
    assert not codex.live_threads(world)


@pytest.mark.parametrize("way", ["shared server", "own server", "no server", "no tmux"])
def test_a_worker_is_closed_in_mid_turn_and_resumed(world, node, no_tmux, way):
    config = world.home / ".codex/config.toml"
    config.write_text(config.read_text().replace("workspace-write", "danger-full-access"))
    if way == "shared server":
        world.run("codex", "app-server", "daemon", "start")
    if way == "no server":
        node.configure(start={"command": {"codex": "codex --no-daemon"}})
    node.start()
    env = no_tmux if way == "no tmux" else None

    task = world.script(codex.shell("echo $$ > pid.new; mv pid.new pid; exec sleep 600"))
    started = node.cli("start", "codex", task, "--model", "chosen", "--effort", "low", env=env)
    address = only(started["messages"])["address"]
    wait((world.work / "pid").exists)
    command = int((world.work / "pid").read_text())
    body = only(world.model.requests(task)).body
    assert (body["model"], body["reasoning"]["effort"]) == ("chosen", "low")

    node.restart()
    node.wait_status(address)
    node.call("close", target=address)
    assert not codex.live_threads(world)
    wait(lambda: not alive(command))
    wait(lambda: not workers.terminals(world))
    assert wait(lambda: node.show(message_id(started))["outcome"]) == "exited"
    servers = [one for one in world.processes() if "--listen" in one.cmdline()]
    assert bool(servers) is (way == "shared server")

    waiting = node.send(address, world.script(say("it waited")))
    resumed = node.cli("start", "codex", world.script(say("back")), "--resume", address, env=env)
    assert only(resumed["messages"])["address"] == address
    assert node.wait_state(message_id(resumed), "answered")
    assert node.show(waiting)["state"] == "answered"
    assert len(world.model.requests(task)) == 1
