"""The three ways in which editors and apps host Claude Code and Codex. Each test plays the editor."""

import json
import shutil
import subprocess
import threading

import pytest

from tests.rig import claude, codex
from tests.rig.model import Gate, say
from tests.rig.node import only
from tests.rig.world import PATIENCE, wait

pytestmark = pytest.mark.real

STREAMS = ("--input-format", "stream-json", "--output-format", "stream-json", "--verbose")


class Hosted:
    """A program that speaks lines of JSON on its standard input and output."""

    def __init__(self, world, *argv, env=None):
        self.events = []
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
        self._process = world.adopt(subprocess.Popen(argv, cwd=world.work, env=world.environ(env), **pipes))
        threading.Thread(target=self._listen, daemon=True).start()

    def _listen(self):
        with self._process.stdin, self._process.stdout as lines:
            for line in lines:
                self.events.append(json.loads(line))

    def write(self, **fields):
        self._process.stdin.write(json.dumps(fields).encode() + b"\n")
        self._process.stdin.flush()

    def call(self, method, **params):
        self.write(jsonrpc="2.0", id=(number := len(self.events) + 1), method=method, params=params)
        return only(wait(lambda: [one for one in self.events if one.get("id") == number and "method" not in one]))[
            "result"
        ]

    def shown(self, text):
        wait(lambda: text in json.dumps(self.events), what=lambda: f"{text!r} in {self.events[-5:]}")


def answer(node, session, *steps):
    asked = node.call("send", to=session, text=node.world.script(*steps), wait=PATIENCE)
    return only(asked["replies"])["text"]


def listed(node):
    return only(wait(lambda: node.call("list")["recipients"]))


@pytest.mark.needs("claude-agent-acp")
def test_claude_code_under_zed_s_adapter_answers_and_the_next_prompt_gets_its_own_answer(node, world):
    claude.prepare(world)
    zed = Hosted(world, "claude-agent-acp", env={"CLAUDE_CODE_EXECUTABLE": shutil.which("claude")})
    zed.call("initialize", protocolVersion=1, clientCapabilities={})
    session = zed.call("session/new", cwd=str(world.work), mcpServers=[])["sessionId"]
    node.wait_status(session, "idle")

    assert answer(node, session, say("for the sender")) == "for the sender"
    zed.shown("for the sender")

    prompt = [{"type": "text", "text": world.script(say("for the person"))}]
    assert zed.call("session/prompt", sessionId=session, prompt=prompt)["stopReason"] == "end_turn"
    assert "for the person" in json.dumps(zed.events)


def test_claude_code_on_an_editor_s_stream_answers(node, world):
    claude.prepare(world)
    editor = Hosted(world, "claude", *STREAMS, env={"CLAUDE_CODE_ENTRYPOINT": "claude-vscode"})
    assert answer(node, listed(node)["address"], say("for the sender")) == "for the sender"
    editor.shown("for the sender")


@pytest.mark.parametrize(("entrypoint", "options"), [("sdk-ts", STREAMS), ("claude-vscode", ())])
def test_a_run_that_expects_only_its_own_result_takes_no_mail(node, world, entrypoint, options):
    """The second is `claude -p` in the shell of an editor's session."""
    claude.prepare(world)
    prompt, env = world.script(gate := Gate()), {"CLAUDE_CODE_ENTRYPOINT": entrypoint}
    if options:
        Hosted(world, "claude", *options, env=env).write(type="user", message={"role": "user", "content": prompt})
    else:
        world.spawn("claude", "-p", prompt, env=env)
    wait(gate.reached.is_set)
    assert listed(node)["status"] == "unreachable"
    assert "one-shot" in listed(node)["reason"]


def test_codex_s_app_server_answers_once_it_has_had_a_prompt(node, world):
    codex.prepare(world)
    editor = Hosted(world, "codex", "app-server")
    editor.call("initialize", clientInfo={"name": "an_editor", "version": "0"})
    editor.write(method="initialized")
    thread = editor.call("thread/start", cwd=str(world.work))["thread"]["id"]
    editor.call("turn/start", threadId=thread, input=[{"type": "text", "text": "hello"}])
    editor.shown("turn/completed")
    node.wait_status(thread, "idle")

    assert answer(node, thread, say("for the sender")) == "for the sender"
    editor.shown("for the sender")
