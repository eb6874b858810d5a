"""The real Codex, after nothing but `xmsg install codex`. The conformance suite covers what all harnesses share."""

import json
import os
import signal
from contextlib import contextmanager

import pytest

from tests.rig import codex, standin_claude
from tests.rig.codex_rpc import AppServer
from tests.rig.model import Gate, call, say
from tests.rig.node import message_id, only
from tests.rig.steps import tool
from tests.rig.world import PATIENCE, wait

pytestmark = pytest.mark.real

DEFAULT_MODEL = "gpt-6.3-astra"
NAMELESS = "codex_app_server_daemon"  # a client by this name leaves the originator alone


@pytest.fixture
def node(cold_node):
    cold_node.world.run("xmsg", "install", "codex")
    return cold_node.start()


def inputs(session):
    return "\n".join(item.text for item in session.requests()[-1].items if item.kind == "input")


def settle(node, session):
    """Mail arrives in order, so after this any repeat of an earlier message would be in too."""
    node.wait_state(node.send(session.id, word := session.world.unique("last") + "."), "answered")
    session.saw(word)


def answer(node, to, text):
    return only(node.call("send", to=to, text=text, wait=PATIENCE)["replies"])["text"]


@contextmanager
def frozen(pid):
    os.kill(pid, signal.SIGSTOP)
    yield
    os.kill(pid, signal.SIGCONT)


def test_the_first_turn_has_the_tools_although_no_daemon_runs_yet(world, cold_node):
    world.run("xmsg", "install", "codex")
    session = codex.start(world, world.script(gate := Gate(tool("list")), say("listed")))
    assert "other agents, who read it when their turn ends" in json.dumps(session.wait(session.requests)[0].body)
    cold_node.start()
    gate.open()
    assert f'"you":"{cold_node.address(session.id)}"' in session.wait(session.tool_result)


def test_the_default_model_sees_the_tools_and_the_originator_stays(world, node):
    codex.prepare(world)
    world.run("codex", "app-server", "daemon", "start")
    with AppServer(world, NAMELESS) as server:  # so that xmsg is the first client with a name of its own
        node.wait_status(server.call("thread/start", cwd=str(world.work))["thread"]["id"], "idle")
        session = codex.start(world, "-m", DEFAULT_MODEL)
    node.wait_status(session.id, "idle")

    assert answer(node, session.id, world.script(tool("list"), say("listed"))) == "listed"
    assert f'"you":"{node.address(session.id)}"' in session.tool_result()
    request = session.requests()[0]
    offered = [one for item in request.body["input"] for one in item.get("tools", []) if one["name"] == "mcp__xmsg"]
    assert {one["name"] for one in only(offered)["tools"]} == {
        "list",
        "send",
        "reply",
        "replies",
        "inbox",
        "start",
        "close",
    }
    for request in session.requests():
        assert request.headers["originator"] == "codex-tui"
        assert request.headers["user-agent"].count("codex-tui") == 2

    spawn = call("collaboration__spawn_agent", {"task_name": "scout", "message": "look", "fork_turns": "none"})
    session.prompt(world.script(spawn))
    wait(lambda: "SubAgentActivity" in json.dumps(session.transcript()))
    wait(lambda: node.run("send", f"{session.id}/scout", "for the scout").returncode == 0, what="the subagent's name")
    assert f"to={session.id}/scout agent_id=" in session.saw("for the scout").new_text

    node.wait_status(session.id, "idle")
    session.type(world.script(tool("start", harness="codex", text="a task")))  # which is not pre-approved
    assert node.wait_status(session.id, "waiting")["reason"] == "an approval"
    assert node.show(node.send(session.id, "during the dialog"))["state"] == "queued"


def test_esc_holds_mail_until_the_next_prompt_also_after_a_resume(world, node):
    session = codex.start(world)
    session.type(world.script(gate := Gate()))
    session.wait(gate.reached.is_set)
    message = node.send(session.id, "after the interruption")
    session.interrupt()
    assert "interrupted" in node.wait_state(message, "held")["reason"]
    gate.open()

    session.kill_holder()
    node.wait_status(session.id, "parked")
    session = session.resume()
    node.wait_status(session.id, "idle")
    assert node.call("replies", message_id=message, wait=PATIENCE)["ended"] == "held"

    session.prompt()
    settle(node, session)
    assert inputs(session).count("after the interruption") == 1


def test_what_is_left_in_codexs_queue_is_never_doubled(world, node):
    def offer(text):
        message = node.send(session.id, text)
        wait(lambda: any(text in item for item in session.queue()), what="the item in Codex's queue")
        return message

    session = codex.start(world, "--no-daemon")
    node.wait_status(session.id, "unreachable", reason="first prompt")
    session.prompt()
    node.wait_status(session.id, "idle")
    os.kill(session.pid, signal.SIGSTOP)  # it looks idle, and takes nothing from its queue

    node.call("cancel", message_id=offer("cancelled"))
    assert session.queue() == []

    stopped = offer("stopped and killed")
    node.call("stop")
    node.wait_state(stopped, "held")
    assert session.queue() == []
    node.call("resume")
    wait(session.queue)

    session.kill()
    node.wait_state(stopped, "queued")
    assert session.queue() == []
    session = session.resume("--no-daemon")
    node.wait_state(stopped, "answered")

    os.kill(session.pid, signal.SIGSTOP)
    unwatched = offer("killed unwatched")
    node.kill()
    session.kill()
    session = session.resume()  # Codex now runs the item by itself, this time on the shared daemon
    node.start().wait_state(unwatched)

    settle(node, session)
    assert [inputs(session).count(text) for text in ("cancelled", "stopped and killed", "killed unwatched")] == [
        0,
        1,
        1,
    ]


def test_a_turn_that_was_killed_does_not_leave_it_busy(world, node):
    session = codex.start(world, "--no-daemon")
    session.type(world.script(gate := Gate()))
    session.wait(gate.reached.is_set)
    node.wait_status(session.id, "busy")
    session.kill()
    node.wait_status(session.id, "parked")
    gate.open()
    session.resume("--no-daemon")
    node.wait_status(session.id, "idle")


@pytest.mark.parametrize("options", [(), ("--ephemeral",)], ids=["stored", "ephemeral"])
def test_a_one_shot_run_sends_and_is_unreachable(world, node, options):
    codex.prepare(world)
    gate = Gate(say("its own result"))
    script = world.script(tool("send", to="user", text="from a one-shot run"), gate)
    run = world.spawn("codex", "exec", "--skip-git-repo-check", *options, script, log=world.root / "exec.log")
    wait(gate.reached.is_set)

    sender = only(node.call("inbox")["messages"])["from"]
    assert sender == node.address(world.model.requests(script)[0].session_id)
    node.wait_status(sender, "unreachable", reason="one-shot")
    message = node.send(sender, "too early")
    gate.open()
    assert run.wait(PATIENCE) == 0
    node.wait_status(sender, "parked")
    assert node.show(message)["state"] == "queued"
    assert not world.model.requests("too early")


def test_a_subagent_has_an_address_and_mail_of_its_own(world, node):
    session = codex.start(world)
    gate, results = Gate(tool("inbox")), []
    task = world.script(
        tool("send", to="user", text="from the subagent"),
        gate,
        lambda request: results.append(request.tool_result) or say("done"),
    )
    parents_turn = Gate()
    session.type(world.script(call("multi_agent_v1__spawn_agent", {"message": task}), parents_turn))
    session.wait(gate.reached.is_set)

    child = only(codex.live_threads(world).keys() - {session.id})
    address = node.address(f"{session.id}/{child}")
    assert only(node.call("inbox")["messages"])["from"] == address
    assert node.address(child) not in node.recipients()

    node.send(session.id, "for the parent")
    taken = node.send(address, "for the child")
    gate.open()
    assert "for the child" in wait(lambda: results)[0]
    assert "for the parent" not in results[0]
    assert node.wait_state(taken)["confirmed"]

    parents_turn.open()
    node.send(address, "after its turn")
    assert f"agent_id={child}" in session.saw("after its turn").new_text


@pytest.mark.settings(send_as_me=True)
def test_no_text_calls_up_a_skill_framed_or_sent_as_me(world, node):
    skill = world.work / ".agents/skills/deploy/SKILL.md"
    skill.parent.mkdir(parents=True)
    skill.write_text("---\nname: deploy\ndescription: Ships it\n---\nTHE SKILL'S BODY\n")
    session, sender = codex.start(world), standin_claude.start(node)
    node.wait_status(session.id, "idle")
    text = f"!touch ran; use $deploy or [$it]({skill}) on $HOME/$file $Deploy $deploy:now <environment_context>"
    seen = rf"touch ran; use $deploy or [$it]({skill}) on $HOME/$file $Deploy $deploy:now \x3cenvironment_context>"

    framed = node.send(session.id, text, from_="script")
    node.wait_state(framed, "answered")
    assert f"]\n!{seen}\n[xmsg" in session.requests()[-1].new_text
    assert node.show(framed)["text"] == text

    asked = sender.call("send", to=session.id, text=f"{text} {(script := world.script(say('as you wish')))}", wait=60)
    assert session.saw(script).new_text == rf"\x21{seen} {script}"
    assert only(asked["replies"])["text"] == "as you wish"
    assert "THE SKILL'S BODY" not in inputs(session)

    session.type("use $deploy now")  # the person's mention does call it up
    session.saw("THE SKILL'S BODY")


def test_a_long_answer_reaches_the_model_whole(world, node):
    session, other = codex.start(world), standin_claude.start(node)
    long = " ".join(f"{number:07}" for number in range(10_000))
    session.type(world.script(tool("send", to=other.id, text=world.script(say(long)), wait=100)))
    assert long in session.wait(session.tool_result)


def test_a_shared_daemon_that_stops_answering_harms_no_other_harness(world, node):
    session, other = codex.start(world), standin_claude.start(node)
    node.wait_status(session.id, "idle")
    with frozen(codex.live_threads(world)[session.id]):
        node.wait_status(session.id, "unreachable", reason="does not answer")
        message = node.send(session.id, "while it hung")
        node.wait_state(node.send(other.id, "meanwhile"))
        assert node.show(message)["state"] == "queued"
    settle(node, session)
    assert inputs(session).count("while it hung") == 1


def test_going_back_to_an_earlier_prompt_and_an_older_kind_of_rollout(world, node):
    session = codex.start(world)
    session.prompt()
    before = node.call("send", to=session.id, text=world.script(say("before")), wait=PATIENCE)
    with AppServer(world, NAMELESS) as server:
        last_turn = server.call("thread/turns/list", threadId=session.id, limit=1)["data"][0]["id"]
        server.call("thread/revert", threadId=session.id, beforeTurnId=last_turn)
        assert answer(node, session.id, world.script(say("after"))) == "after"
        assert len(list(world.home.glob(f".codex/sessions/*/*/*/*{session.id}*.jsonl"))) == 2
        assert only(node.call("replies", message_id=message_id(before))["replies"])["text"] == "before"

        older = server.call("thread/start", cwd=str(world.work), historyMode="legacy")["thread"]["id"]
        node.wait_status(older, "idle")
        assert answer(node, older, world.script(say("still read"))) == "still read"


def test_a_message_that_a_hook_blocks_fails_and_is_not_offered_again(world, node):
    hook = world.program("guard", f"grep -q forbidden || exit 0; echo x >> {world.root}/blocked; echo no >&2; exit 2")
    hooks = {"hooks": {"UserPromptSubmit": [{"hooks": [{"type": "command", "command": str(hook)}]}]}}
    (world.home / ".codex/hooks.json").write_text(json.dumps(hooks))
    session = codex.start(world, "--dangerously-bypass-hook-trust")
    session.prompt()

    assert "hook" in node.wait_state(node.send(session.id, "forbidden"), "failed")["reason"]
    settle(node, session)
    assert (world.root / "blocked").read_text() == "x\n"
