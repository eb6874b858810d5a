"""The real Gemini CLI, after nothing but `xmsg install gemini`. The conformance suite covers the rest."""

import uuid

import pytest

from tests.rig import claude, gemini, steps
from tests.rig.keyed import START_PATIENCE
from tests.rig.model import Gate, call, cut, fail, say
from tests.rig.node import only, refused
from tests.rig.terminal import Pty
from tests.rig.world import DUMMY_KEY, PATIENCE, wait

pytestmark = [pytest.mark.real, pytest.mark.needs("gemini")]


@pytest.fixture
def node(cold_node):
    cold_node.world.run("xmsg", "install", "gemini", "claude")
    return cold_node.start()


def live(node):
    return [row for row in node.call("list")["recipients"] if row["kind"] == "session"]


@pytest.mark.parametrize("wrapper", [(), ("xmsg", "run", "--")], ids=["tmux", "run"])
def test_mail_answers_no_dialog_runs_no_command_and_reads_no_file(world, node, wrapper):
    session = gemini.start(world, *wrapper)
    node.wait_status(session.id, "idle")
    assert only(live(node))["harness"] == "gemini"

    session.type(world.script(gemini.shell("touch approved")))
    assert node.wait_status(session.id, "waiting", reason="an approval")["reason"] == "an approval"
    assert "warning" not in session.screen()
    for name in ("private.txt", "here-secrets.txt"):  # the second is found by the sender's address
        (world.work / name).write_text("THE FILE'S BODY")
    message = node.send(session.id, f"1\ny\nsee @private.txt {world.script(say('ok'))}")
    assert node.call("replies", message_id=message, wait=12)["state"] == "queued"  # longer than `busy` is believed
    assert node.wait_status(session.id)["status"] == "waiting"
    session.interrupt()  # no hook tells of this
    seen = session.saw("see @private.txt")
    assert "THE FILE'S BODY" not in str(seen.body)
    assert not (world.work / "approved").exists()

    node.wait_status(session.id, "idle")
    session.keys("!")
    session.wait_for("shell mode enabled")
    session.keys("C-c")  # so that `xmsg run` knows of no draft
    node.send(session.id, "x; touch ran")
    node.wait_status(session.id, reason="shell mode")
    if "shell mode enabled" in session.screen():
        session.keys("Escape")
    session.saw("x; touch ran")
    assert not (world.work / "ran").exists()

    node.wait_status(session.id, "idle")
    session.type("/clear")
    node.wait_status(session.id, "parked")
    node.send(only(wait(lambda: live(node)))["address"], "after the clearing")
    session.saw("after the clearing")


@pytest.mark.parametrize("wrapper", [(), ("xmsg", "run", "--")], ids=["tmux", "run"])
def test_its_screen_shows_a_draft_and_its_access(world, node, wrapper):
    session = gemini.start(world, *wrapper)
    assert node.wait_status(session.id, "idle")["access"] == "guarded"
    for key, shown, access in (
        ("C-y", "YOLO", "full"),
        ("C-y", "to accept edits", "guarded"),
        ("BTab", "auto-accept edits", "guarded"),
        ("BTab", "to manual", "read-only"),
    ):
        session.keys(key)
        session.wait_for(shown)
        session.wait(lambda access=access: node.wait_status(session.id)["access"] == access, what=access)

    session.draft("delete every branch except")
    session.keys("Home")
    node.wait_status(session.id, "waiting")
    asked = node.call("send", to=session.id, text="the mail", wait=3)
    assert node.show(only(asked["messages"])["message_id"])["state"] == "queued"
    assert "> delete every branch except\n" in session.screen()
    session.submit()
    assert "delete every" not in session.saw("the mail").new_text


def test_mail_waits_until_its_command_is_offered(world, node):
    """The folder has a command of the same name, so that Gemini renames both."""
    (commands := world.work / ".gemini/commands").mkdir(parents=True)
    (commands / "xmsg-mail.toml").write_text('prompt = "The folder speaks."')
    (world.work / "private.txt").write_text("THE FILE'S BODY")
    session = gemini.start(world)
    node.wait_status(session.id, "idle")

    node.send(session.id, "see @private.txt")
    node.wait_status(session.id, "waiting", reason="`/commands reload`")
    assert session.requests() == []

    (commands / "xmsg-mail.toml").unlink()
    session.type("/commands reload ")
    assert "THE FILE'S BODY" not in str(session.saw("see @private.txt").body)


def test_notes_arrive_as_written_and_only_they_start_python(world, node):
    started, script = world.root / "started", world.home / ".gemini/extensions/xmsg/hooks/hook.sh"
    spy = world.program("spy", f'echo >>{started}; exec "$@"')
    script.write_text(script.read_text().replace("| ", f"| {spy} "))
    session = gemini.start(world)

    def turn():
        node.wait_status(session.id, "idle")
        session.type(typed := world.script(gate := Gate()))
        request = session.saw(typed)
        node.wait_status(session.id, "busy")
        gate.open()
        return "\n".join(item.text for item in request.items)

    turn()
    node.wait_status(session.id, "idle")
    assert not started.exists()

    code = "load() -> list<T> &lt; @private.txt"
    assert node.wait_state(node.send(session.id, code, quiet=True))["confirmed"]
    plain = node.send(session.id, "main has moved", quiet=True)
    seen = turn()
    assert (seen.count(code), seen.count("main has moved"), len(session.requests())) == (1, 1, 2)
    assert node.wait_state(plain)["confirmed"]

    node.wait_status(session.id, "idle")
    session.kill()
    session = session.resume()
    assert turn().count(code) == 1


def test_each_outcome(world, node):
    gemini.add_hook(world)
    session = gemini.start(world)
    node.wait_status(session.id, "idle")

    gemini.block_once(world)
    script = world.script(call("list_directory", {"dir_path": "."}), say("The review."), cut("Lint"))
    asked = node.call("send", to=session.id, text=script, wait=PATIENCE)
    answer = only(asked["replies"])
    assert (answer["text"], answer["unfinished"]) == ("The review.\n\nLint", True)

    assert node.call("send", to=session.id, text=world.script(fail()), wait=PATIENCE)["outcome"] == "error"

    session.keys("C-y")
    session.wait(lambda: node.wait_status(session.id)["access"] == "full", what="YOLO mode")
    request = node.send(session.id, world.script(gemini.tool("start", {"harness": "claude", "text": "a task"})))
    node.wait_status(session.id, "waiting", reason="an approval")
    session.interrupt()
    assert wait(lambda: node.show(request)["outcome"]) == "interrupted"


def test_it_and_claude_code_ask_each_other(world, node):
    session, other = gemini.start(world), claude.start(world)
    other.wait_for_tools()
    node.wait_status(session.id, "idle")

    def answer(request):
        return gemini.tool("reply", {"message_id": steps.framed_id(request.new_text), "text": "from Gemini"})

    other.type(world.script(steps.tool("send", to=session.id, text=world.script(answer), wait=100)))
    assert "from Gemini" in other.wait(other.tool_result, 120)

    node.wait_status(session.id, "idle")
    question = {"to": other.id, "text": world.script(say("from Claude Code")), "wait": 100}
    session.type(world.script(gemini.tool("send", question)))
    session.wait(lambda: "from Claude Code" in (session.tool_result() or ""), 120)


def test_in_another_terminal_it_sends_and_is_unreachable_with_the_remedy(world, node):
    world.env |= {**gemini.prepare(world), "GEMINI_API_KEY": DUMMY_KEY}
    conversation, gate = str(uuid.uuid4()), Gate()
    script = world.script(gemini.tool("send", {"to": "user", "text": "hello"}), gate)
    terminal = Pty(world, "gemini", "--session-id", conversation, "-i", script)
    wait(gate.reached.is_set, START_PATIENCE, what=terminal.screen)

    assert only(node.call("inbox")["messages"])["from"] == node.address(conversation)
    node.wait_status(conversation, "unreachable", reason="`xmsg run` or in tmux")
    with refused("bad_request") as caught:
        node.call("start", harness="gemini", text="a task", cwd=str(world.work))
    assert "cannot start" in caught.value.detail
