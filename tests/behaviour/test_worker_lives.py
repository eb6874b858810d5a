"""Starting and closing are all or nothing, and spare what the person began."""

import json
import signal
import uuid
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.rig import workers
from tests.rig.mcp_client import Refused
from tests.rig.model import Gate, say
from tests.rig.node import message_id, only, refused
from tests.rig.workers import branches, terminals, worktrees
from tests.rig.world import alive, wait

pytestmark = pytest.mark.needs("git", "tmux")
PAUSE = "echo $$ > {0}/pid.new; mv {0}/pid.new {0}/pid; until [ -e {0}/go ]; do sleep 0.05; done"


@pytest.fixture(autouse=True)
def repository(world):
    workers.install_stand_in(world)
    workers.make_repository(world)


def paused(world):
    """The pid of the program that has come to PAUSE."""
    wait((world.root / "pid").exists)
    return int((world.root / "pid").read_text())


def answered(node, started):
    node.wait_state(message_id(started), "answered")
    node.wait_status(started["address"], "idle")
    return started["address"]


def test_two_resumes_at_once_make_one_process(node, world):
    node.call("close", target=answered(node, node.cli("start", "claude", "a task", "--worktree", "fix")))
    workers.install_stand_in(world, PAUSE.format(world.root))

    def resume(_):
        try:
            return node.call("start", resume="fix")["branch"]
        except Refused as refusal:
            return refusal.code

    with ThreadPoolExecutor() as pool:
        results = pool.map(resume, range(3))
        paused(world)
        (world.root / "go").touch()
        assert sorted(results) == ["conflict", "conflict", "fix"]
    assert len(terminals(world)) == 1


@pytest.mark.settings(start={"limit": 1})
@pytest.mark.parametrize("stage", ["checkout", "harness"])
@pytest.mark.parametrize("sig", [signal.SIGKILL, signal.SIGTERM])
def test_a_start_that_a_restart_cuts_off_is_taken_back_and_its_repeat_works(node, world, stage, sig):
    if stage == "checkout":
        workers.hook(world, "post-checkout", PAUSE.format(world.root))
    else:
        workers.install_stand_in(world, PAUSE.format(world.root))
    call = {"harness": "claude", "text": "a task", "cwd": str(world.work), "worktree": "fix", "idempotency_key": "k"}
    with node.connect() as connection:
        connection.write({"action": "start", "context": {"environ": world.env}, **call})
        pid = paused(world)
        node.stop(sig)
        node.start()
    wait(lambda: not alive(pid) and not terminals(world) and branches(world) == ["main"])
    assert worktrees(world) == []

    (world.root / "go").touch()
    node.call("close", target=answered(node, node.call("start", **call)), remove=True)


def test_a_worker_whose_resume_was_cut_off_is_still_its_leads(node, world, a):
    worker = answered(node, a.call("start", harness="claude", text="a task"))
    a.call("close", target=worker)
    workers.install_stand_in(world, PAUSE.format(world.root))
    with node.connect() as connection:
        connection.write({"action": "start", "context": {"environ": world.env}, "resume": worker})
        pid = paused(world)
        node.kill()
    (world.root / "go").touch()
    wait((world.home / f".claude/sessions/{pid}.json").exists)
    node.start()

    wait(lambda: not alive(pid))
    node.wait_status(worker, "parked")
    assert a.call("start", resume=worker)["address"] == worker


@pytest.mark.parametrize("cause", ["stop", "cancel"])
def test_a_start_that_is_stopped_or_cancelled_leaves_nothing(node, world, a, cause):
    workers.install_stand_in(world, PAUSE.format(world.root))
    result = a.begin("start", harness="claude", text="a task", worktree="fix") if cause == "stop" else None
    if cause == "cancel":
        client = node.mcp("--name", "lead")
        number = client.begin_call("start", {"harness": "claude", "text": "a task", "worktree": "fix"})
    pid = paused(world)
    if cause == "stop":
        node.call("stop")
        (world.root / "go").touch()
        with refused("stopped"):
            result()
    else:
        client.cancel(number)
    wait(lambda: not alive(pid) and not terminals(world) and branches(world) == ["main"])
    assert worktrees(world) == []


def test_a_leads_close_spares_a_turn_that_the_person_began(node, world, a):
    worker = answered(node, a.call("start", harness="claude", text="a task"))
    gate = Gate(say("theirs"))
    workers.terminal(world).steer("type", text=world.script(gate))
    wait(gate.reached.is_set)
    node.restart()
    node.wait_status(a.id)
    with refused("conflict"):
        a.call("close", target=worker)
    gate.open()
    node.wait_status(worker, "idle")

    gate = Gate()
    running = message_id(a.call("send", to=worker, text=world.script(gate)))
    wait(gate.reached.is_set)
    node.wait_state(running)
    assert only(a.call("close", target=worker)["messages"])["outcome"] == "exited"


def test_a_leads_close_spares_a_conversation_that_the_person_began(node, world, a):
    worker = answered(node, a.call("start", harness="claude", text="a task"))
    workers.terminal(world).steer("switch", session_id=(theirs := str(uuid.uuid4())))
    node.wait_status(theirs)
    a.call("close", target=worker)
    node.wait_state(node.send(theirs, "still there?"), "answered")


def test_a_worker_that_the_person_has_reopened_is_theirs(node, world, claude, a):
    worker = answered(node, a.call("start", harness="claude", text="a task"))
    a.call("close", target=worker)
    a.call("start", resume=worker)
    a.call("close", target=worker)
    claude(session_id=worker.partition("@")[0]).stop()
    node.wait_status(worker, "parked")
    with refused("denied"):
        a.call("start", resume=worker)


def test_edit_needs_a_worktree_and_full_needs_the_person(node, world, a):
    workers.install_stand_in(world, f'echo "$@" >> {world.root}/arguments')
    with refused("bad_request"):
        a.call("start", harness="claude", text="a task", access="edit")
    with refused("denied"):
        a.call("start", harness="claude", text="a task", access="full")
    with refused("bad_request"):
        a.call("start", harness="pi", text="a task", access="edit", worktree="fix")
    assert (terminals(world), branches(world)) == ([], ["main"])

    worker = answered(node, node.cli("start", "claude", "a task", "--access", "full"))
    node.call("close", target=worker)
    for access, code in ((None, "denied"), ("default", "bad_request")):
        with refused(code):
            a.call("start", resume=worker, access=access)
    node.call("start", resume=worker)
    assert (world.root / "arguments").read_text().count("--permission-mode=bypassPermissions") == 2


@pytest.mark.settings(start={"command": {"claude": "claude --dangerously-skip-permissions"}})
def test_a_command_that_would_overrule_the_access_is_refused(node):
    with refused("conflict"):
        node.cli("start", "claude", "a task", "--access", "edit", "--worktree", "fix")


def test_start_lists_only_the_harnesses_that_it_opens(node):
    listed = node.mcp("--name", "lead").tools()["start"]["inputSchema"]["properties"]["harness"]["description"]
    opened = [name for name in listed.split(", ") if not name.endswith("(only read-only)")]
    assert opened == ["antigravity", "claude", "codex", "copilot", "dsh", "opencode", "pi"]


def test_the_person_alone_sees_a_workers_screen(node, world, a):
    workers.install_stand_in(world, "echo 'On its screen'")
    worker = answered(node, a.call("start", harness="claude", text="a task"))
    assert "\nOn its screen\n" in node.run("peek", worker).stdout
    assert json.loads(a.shell(f"xmsg peek {worker} --json").stdout)["error"] == "denied"
    assert "no terminal" in node.run("attach", a.id).stderr
    node.call("close", target=worker)
    assert f"xmsg start --resume {worker}" in node.run("attach", worker).stderr


@pytest.mark.parametrize("server", ["default", "xmsg"])
def test_attach_opens_it_from_inside_tmux_wherever_the_daemon_looks_for_tmux(cold_node, world, server):
    node = cold_node.start(env={"TMUX_TMPDIR": str(world.work)})
    if server == "xmsg":
        started = node.cli("start", "claude", "a task")
    world.tmux("new-session", "-d", "-s", "theirs", "sh")
    world.tmux("-L", "outer", "new-session", "-d", "env -u TMUX tmux attach -t theirs")
    wait(lambda: world.tmux("list-clients"))
    if server == "default":
        started = node.cli("start", "claude", "a task")

    assert started["attach"] == f"xmsg attach {started['address']}"
    world.tmux("send-keys", "-t", "theirs:", f"env PATH={world.env['PATH']} {started['attach']}", "Enter")
    pane = only(terminals(world)).pane
    wait(lambda: pane in world.tmux("-L", server, "list-clients", "-F", "#{session_name}"))
