"""Driver for the agent runtime in Google's Antigravity SDK, with a scripted model that speaks OpenAI chat.

It is the only real Antigravity that can be installed. It makes MCP calls and transcripts as `agy` does, but has no
hooks, presence locks or local service. Scripts are the World's: see model.py.
"""

import json
import re
import shutil
import subprocess
import threading
import uuid
from http.server import BaseHTTPRequestHandler
from pathlib import Path
from socketserver import ThreadingTCPServer

from tests.rig.model import Step, call, say
from tests.rig.world import World


def mcp(tool, **arguments):
    """The step that calls one of xmsg's tools."""
    return call("call_mcp_tool", {"ServerName": "xmsg", "ToolName": tool, "Arguments": arguments, **_LABELS})


def shell(command, cwd):
    return call("run_command", {"CommandLine": command, "Cwd": str(cwd), "WaitMsBeforeAsync": 10_000, **_LABELS})


def subagent(prompt):
    one = {"TypeName": "self", "Role": "Helper", "Prompt": prompt}
    return call("invoke_subagent", {"Subagents": [one], **_LABELS})


_LABELS = {"toolSummary": "A step", "toolAction": "Taking a step"}


class Runtime:
    def __init__(self, world: World, server=("xmsg", "mcp")) -> None:
        world.allow_harnesses()
        self.world, self.id = world, ""
        self.app = world.home / ".gemini/antigravity"
        self.requests = []
        self._model = ThreadingTCPServer(("127.0.0.1", 0), type("Handler", (_Chat,), {"runtime": self}))
        self._model.daemon_threads = True
        threading.Thread(target=self._model.serve_forever, daemon=True).start()
        python = Path(shutil.which("dsh")).parents[1] / "antigravity/bin/python"
        url = f"http://127.0.0.1:{self._model.server_address[1]}"
        argv = [python, Path(__file__).with_name("antigravity_runtime_process.py"), url, self.app, *server]
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
        self.process = world.adopt(subprocess.Popen(argv, cwd=world.work, env=world.env, **pipes))

    def __enter__(self):
        return self

    def __exit__(self, *exc_info):
        self.process.kill()
        self.process.communicate()
        self._model.shutdown()
        self._model.server_close()

    def begin(self, prompt: str) -> None:
        self.process.stdin.write(json.dumps(prompt) + "\n")
        self.process.stdin.flush()

    def finish(self) -> None:
        self.id = self.process.stdout.readline().strip()
        assert self.id, "the runtime exited"

    def chat(self, prompt: str) -> None:
        self.begin(prompt)
        self.finish()

    def step_for(self, messages) -> Step:
        script, done = [], 0
        for message in messages:
            if message["role"] == "assistant":
                done += 1
            elif message["role"] == "user" and (names := re.findall(r"RUN:(\w+)", json.dumps(message))):
                script, done = self.world.model.scripts[names[-1]], 0
        step = script[done] if done < len(script) else say("ok")
        return step if isinstance(step, Step) else step(messages)


class _Chat(BaseHTTPRequestHandler):
    runtime: Runtime

    def log_message(self, *args):
        pass

    def do_POST(self):
        request = json.loads(self.rfile.read(int(self.headers["content-length"])))
        self.runtime.requests.append(request)
        step = self.runtime.step_for(request["messages"]) if request.get("tools") else say("Mock title")
        if step.kind == "say":
            delta, reason = {"content": step.text}, "length" if step.is_cut else "stop"
        else:
            function = {"name": step.text, "arguments": json.dumps(step.args)}
            one = {"index": 0, "id": f"call_{uuid.uuid4().hex}", "type": "function", "function": function}
            delta, reason = {"tool_calls": [one]}, "tool_calls"
        chunks = [{"delta": {"role": "assistant", **delta}}, {"delta": {}, "finish_reason": reason}]
        self.send_response(200)
        self.send_header("content-type", "text/event-stream")
        self.end_headers()
        for chunk in chunks:
            self.wfile.write(f"data: {json.dumps({'choices': [{'index': 0, **chunk}]})}\n\n".encode())
        self.wfile.write(b"data: [DONE]\n\n")
