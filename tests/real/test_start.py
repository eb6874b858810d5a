"""`start` with the real Claude Code and Codex."""

import json
import os
import shutil
import signal
from functools import partial

import pytest

from tests.rig import claude, codex, workers
from tests.rig.model import call, say
from tests.rig.node import message_id, only, refused
from tests.rig.steps import tool
from tests.rig.world import PATIENCE, alive, wait

pytestmark = pytest.mark.real
each_harness = pytest.mark.parametrize("harness", ["claude", "codex"])


@pytest.fixture
def node(cold_node):
    world = cold_node.world
    world.run("xmsg", "install", "claude", "codex")
    claude.prepare(world)
    codex.prepare(world)
    return cold_node.start()


@pytest.fixture
def untrusted(world):
    world.run("git", "init", "-q", str(folder := world.root / "a #(stranger's) repo"))
    return folder


@pytest.fixture
def no_tmux(world):
    """A caller's environment whose PATH lacks tmux."""
    folder = world.root / "few"
    folder.mkdir()
    for program in ("xmsg", "claude", "codex", "node", "sh", "bash", "git", "ps"):
        (folder / program).symlink_to(shutil.which(program, path=world.env["PATH"]))
    return {"PATH": str(folder)}


def answer(node, message):
    node.wait_state(message, "answered")
    return only(node.call("replies", message_id=message)["replies"])["text"]


def screen_of(world, harness, text):
    """The worker's screen, if that shows the text."""
    screen = workers.terminal(world, harness).screen()
    return screen if text in screen else ""


def delegate(lead, **arguments):
    """Have a session call `start` and then `replies`, and return both results."""
    results = []

    def next_step(request):
        results.append(json.loads(request.tool_result))
        return say("ok") if results[1:] else tool("replies", message_id=message_id(results[0]), wait=100)

    lead.wait_idle()
    lead.type(lead.world.script(tool("start", **arguments), next_step, next_step))
    return lead.wait(lambda: results[1:] and results, 2 * PATIENCE)


def test_claude_code_starts_codex_and_claude_code_and_gets_their_answers(world, node):
    lead = claude.start(world, "--allowedTools", "mcp__xmsg__start")
    lead.wait_for_tools()
    for harness in ("codex", "claude"):
        task = f"/review this. {world.script(say(f'{harness} has finished'))}"
        started, answered = delegate(lead, harness=harness, text=task, title=f"-{harness} worker")

        assert only(answered["replies"])["text"] == f"{harness} has finished"
        row = node.wait_status(only(started["messages"])["address"], "idle")
        assert (row["harness"], row["cwd"], row["title"]) == (harness, str(world.work), f"-{harness} worker")
        assert node.address(lead.id) in only(world.model.requests(task)).new_text
        wait(partial(screen_of, world, harness, f"{harness} has finished"), what="the answer on its own screen")


@each_harness
def test_a_trust_dialog_is_reported_and_left_to_the_person(world, node, untrusted, harness):
    started = node.call("start", harness=harness, text=world.script(say("trusted now")), cwd=str(untrusted))

    assert "whether to trust the folder" in started["blocked"]
    assert started["attach"] in started["blocked"]
    node.restart()
    assert node.show(message_id(started))["state"] == "queued"
    assert screen_of(world, harness, "Trust this folder?")
    assert screen_of(world, harness, str(untrusted))
    assert not world.model.requests()

    def answered_by_the_person():  # each ignores keys for a moment after the dialog opens
        if screen_of(world, harness, "❯ No, exit"):
            workers.terminal(world).keys("Down")
        elif screen_of(world, harness, "Trust this folder?"):
            workers.terminal(world).keys("Enter")
        return world.model.requests()

    wait(answered_by_the_person)
    assert answer(node, message_id(started)) == "trusted now"


@each_harness
def test_a_login_dialog_is_reported(world, node, harness):
    (world.home / ".codex/config.toml").write_text("check_for_update_on_startup = false\n")
    settings = json.loads((file := world.home / ".claude.json").read_text())
    file.write_text(json.dumps({**settings, "customApiKeyResponses": {}}))

    started = node.call("start", harness=harness, text="a task", cwd=str(world.work))
    assert "how to log in" in started["blocked"]
    assert node.show(message_id(started))["state"] == "queued"


@each_harness
def test_without_tmux_it_runs_in_the_background_and_outlives_the_daemon(world, node, no_tmux, harness):
    started = node.cli("start", harness, world.script(say("done")), env=no_tmux)

    address = only(started["messages"])["address"]
    assert started["attach"].startswith((f"claude attach {address[:8]}", f"codex resume {address.partition('@')[0]}"))
    assert answer(node, message_id(started)) == "done"
    assert not workers.terminals(world)

    assert node.stop() == 0
    node.start()
    assert answer(node, node.send(address, world.script(say("still here")))) == "still here"


def test_without_tmux_a_job_that_opens_after_a_crash_is_stopped_and_the_repeat_works(world, node, no_tmux):
    real, reached, go = shutil.which("claude"), world.root / "reached", world.root / "go"
    pause = f"[ -e {go} ] || {{ : > {reached}; until [ -e {go} ]; do {shutil.which('sleep')} 0.05; done; }}"
    (world.root / "few/claude").unlink()
    world.program("paused", f'{pause}; {real} "$@"; echo "$@" >> {world.root}/ran').rename(world.root / "few/claude")
    fields = {"harness": "claude", "text": world.script(say("done")), "cwd": str(world.work), "idempotency_key": "k"}
    fields["context"] = {"environ": world.environ(no_tmux)}
    with node.connect() as connection:
        connection.write({"action": "start", **fields})
        wait(reached.exists)
        node.kill()
    node.start()
    go.touch()

    started = node.call("start", **fields)

    assert answer(node, message_id(started)) == "done"
    assert [line.split()[0] for line in (world.root / "ran").read_text().splitlines()] == ["--bg", "stop", "--bg"]
    jobs = json.loads(world.run("claude", "agents", "--json"))
    assert [job["sessionId"] for job in jobs if job.get("pid")] == [started["address"].partition("@")[0]]
    assert not list(node.state.glob("claude-*"))


def test_a_worker_has_its_callers_account_and_terminal_whoever_began_the_daemon_and_tmux(world, node):
    """`claude -p` starts the tmux server. The daemon has a second account, and another TMUX_TMPDIR."""
    begin_tmux = world.script(call("Bash", {"command": "tmux -f /dev/null new-session -d -s theirs sh"}), say("begun"))
    assert world.run("claude", "-p", begin_tmux, "--allowedTools", "Bash").strip() == "begun"
    assert "CLAUDE_CODE_ENTRYPOINT=sdk-cli" in world.tmux("show-environment", "-g")
    (second := world.home / ".claude-second").mkdir()
    shutil.copy(world.home / ".claude.json", second)
    node.restart(env={"CLAUDE_CONFIG_DIR": str(second), "TMUX_TMPDIR": str(world.work)})

    started = node.cli("start", "claude", world.script(say("On the usual account.")))

    assert answer(node, message_id(started)) == "On the usual account."
    transcripts = world.home.glob(f".claude*/projects/*/{started['address'].partition('@')[0]}.jsonl")
    assert only(list(transcripts)).parents[2] == world.home / ".claude"
    world.tmux("-L", "outer", "new-session", "-d", f"env -u TMUX {started['attach']}")
    wait(lambda: "On the usual account." in world.tmux("-L", "outer", "capture-pane", "-p"))
    assert workers.terminal(world).server == "default"


def test_without_tmux_what_needs_the_person_is_refused(world, node, no_tmux, untrusted):
    with refused("denied") as caught:
        node.cli("start", "claude", "a task", env=no_tmux, cwd=untrusted)
    assert "does not trust" in caught.value.error["detail"]

    (world.home / ".codex/config.toml").write_text("")
    with refused("denied") as caught:
        node.cli("start", "codex", "a task", env=no_tmux)
    assert "codex login" in caught.value.remedy


@pytest.mark.settings(start={"limit": 1, "command": {"codex": "codex --no-daemon -m chosen"}})
def test_the_limit_and_the_command(world, node):
    started = node.call("start", harness="codex", text=world.script(say("done")), cwd=str(world.work))
    assert answer(node, message_id(started)) == "done"
    request = only(world.model.requests())
    assert request.body["model"] == "chosen"
    assert request.headers["originator"].startswith("codex")

    node.restart()
    with refused("denied"):
        node.call("start", harness="claude", text="one too many", cwd=str(world.work))

    pane = workers.terminal(world).pid
    os.kill(codex.live_threads(world)[request.session_id], signal.SIGKILL)
    wait(lambda: not alive(pane))
    node.wait_status(request.session_id, "parked")
    assert node.call("start", harness="claude", text="now there is room", cwd=str(world.work))["attach"]
