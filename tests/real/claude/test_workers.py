"""Starting the real Claude Code with a model, closing it, and resuming it."""

import json
import shutil

import pytest

from tests.real.claude.observing import outcome
from tests.rig import claude, standin_claude, workers
from tests.rig.model import Gate, call, say
from tests.rig.node import message_id, only, refused
from tests.rig.steps import tool
from tests.rig.world import PATIENCE, alive, wait

pytestmark = pytest.mark.real


@pytest.mark.settings(start={"limit": 1, "command": {"claude": "claude --permission-mode manual --allowedTools=Bash"}})
@pytest.mark.parametrize("has_tmux", [True, False])
def test_a_worker_is_closed_in_mid_turn_and_resumed_on_its_own_account(node, world, has_tmux):
    (few := world.root / "few").mkdir()
    for program in ("xmsg", "claude", "sh", "bash", "git", "ps", "sleep", *["tmux"] * has_tmux):
        (few / program).symlink_to(shutil.which(program, path=world.env["PATH"]))
    path, job = {"PATH": str(few)}, {"CLAUDE_CONFIG_DIR": str(world.home / ".claude-job")}
    claude.prepare(world, env=job)

    with refused("bad_request"):
        node.cli("start", "claude", "a task", "--model=--dangerously-skip-permissions", env=path | job)
    task = world.script(call("Bash", {"command": "sh -c 'echo $$ > pid; exec sleep 600'"}))
    started = node.cli("start", "claude", task, "--model", "claude-sonnet-5", "--effort", "low", env=path | job)
    address = only(started["messages"])["address"]
    command = int(wait(lambda: (world.work / "pid").exists() and (world.work / "pid").read_text()))
    assert only(world.model.requests(task)).body["output_config"]["effort"] == "low"

    node.restart()
    node.wait_status(address, "busy")
    node.cli("close", address)
    assert node.recipients()[address]["status"] == "parked"
    assert outcome(node, message_id(started))[0] == "exited"
    wait(lambda: not alive(command), what="its command to end")
    wait(lambda: not workers.terminals(world), what="its terminal to close")

    parked = node.send(address, script := world.script(say("back again")))
    if has_tmux:
        node.cli("start", "--resume", address, env=path, cwd=world.home)
        assert outcome(node, parked)[0] == "answered"
        node.cli("close", address)
        (few / "tmux").unlink()  # and once more, as its first time in the background
        parked = node.send(address, script := world.script(say("back once more")))
    else:
        with refused("bad_request"):
            node.cli("start", "--resume", address, "--model", "opus", env=path)
    node.cli("start", "--resume", address, env=path, cwd=world.home)
    assert outcome(node, parked)[0] == "answered"
    request = only(world.model.requests(script))
    assert (node.address(request.session_id), request.body["model"]) == (address, "claude-sonnet-5")
    assert node.recipients()[address]["cwd"] == str(world.work)
    assert list(world.home.glob(".claude/projects/*")) == []
    node.cli("close", address)
    assert node.recipients()[address]["status"] == "parked"


def test_a_subagent_reads_the_answer_to_its_own_start_and_closes_its_worker(node, world, start):
    lead, results = start("Lead", "--allowedTools", "mcp__xmsg__start"), []

    def noting(step):
        return lambda request: results.append(json.loads(request.tool_result)) or step()

    task = world.script(
        tool("start", harness="claude", text=world.script(say("found it"))),
        noting(lambda: tool("replies", message_id=message_id(results[0]), wait=100)),
        noting(lambda: tool("close", target=only(results[0]["messages"])["address"])),
        noting(lambda: say("done")),
    )
    lead.type(world.script(call("Agent", {"description": "d", "prompt": task, "subagent_type": "general-purpose"})))
    started, answered, _ = lead.wait(lambda: results[2:] and results, 2 * PATIENCE)

    assert node.show(message_id(started))["from"].startswith(f"{lead.id}/")
    assert only(answered["replies"])["text"] == "found it"
    assert node.recipients()[only(started["messages"])["address"]]["status"] == "parked"


def test_claude_code_s_own_sendmessage_reaches_a_full_worker_only_from_bypass_mode(node, world, start, bypass):
    claude.prepare(world)
    first, last = Gate(call("Bash", {"command": "true"})), Gate(say("done"))
    lead = standin_claude.start(node, **bypass)
    task = message_id(
        lead.call("start", harness="claude", text=world.script(first, last), access="full", title="Builder")
    )
    worker, guarded = workers.terminal(world), start("Guarded")

    def send_natively(sender, text):
        steps = (
            call("ToolSearch", {"query": "select:SendMessage"}),
            call("SendMessage", {"to": "Builder", "message": text}),
        )
        sender.type(world.script(*steps))
        sender.wait(lambda: "inbox" in (sender.tool_result() or ""), what="the result of SendMessage")

    worker.wait(first.reached.is_set)
    send_natively(guarded, "in mid-turn")
    first.open()
    guarded.saw("was not delivered")
    last.open()
    assert node.wait_state(task, "answered")["answer"] == "done"

    send_natively(guarded, "when idle")
    worker.wait(lambda: worker.screen().count("xmsg kept out") == 2)
    send_natively(start("Like", **bypass), "from its like")
    given = only(worker.wait(lambda: world.model.requests("from its like\n</cross-session-message>")))
    assert "in mid-turn" not in json.dumps(given.body)
    assert "when idle" not in json.dumps(given.body)
