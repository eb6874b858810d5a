"""A process that behaves as public descriptions say `agy` does: presence lock, hooks, local service and transcript.

It reads the files that `xmsg install` writes, and takes its steps from the scripted model. Each line of stdin is a
prompt, or after "!" a word for `steer`. It imports only the standard library, to start quickly.
"""

import argparse
import fcntl
import http.client
import json
import os
import re
import sqlite3
import subprocess
import sys
import threading
import time
import uuid
from contextlib import closing, suppress
from http.server import BaseHTTPRequestHandler
from pathlib import Path
from socketserver import ThreadingTCPServer

from tests.rig.mcp_client import McpClient

CONFIG = Path.home() / ".gemini/config"
MESSAGE = (
    "The following is a <SYSTEM_MESSAGE> not actually sent by the user.\n\n<SYSTEM_MESSAGE>\n"
    "[Message] timestamp={} sender={} priority=MESSAGE_PRIORITY_HIGH content={}\n</SYSTEM_MESSAGE>"
)


def now():
    return time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime())


class Conversation:
    def __init__(self, agy, name, parent=None):
        self.agy, self.id, self.parent = agy, name, parent
        self.folder = agy.app / "brain" / name
        self.transcript = self.folder / ".system_generated/logs/transcript_full.jsonl"
        self.mailbox = self.folder / ".system_generated/messages"
        for folder in (self.transcript.parent, self.mailbox):
            folder.mkdir(parents=True, exist_ok=True)
        self.transcript.touch()
        self.rows = [json.loads(line) for line in self.transcript.read_bytes().split(b"\n")[:-1]]

    def record(self, source, kind, **fields):
        row = {"step_index": len(self.rows), "source": source, "type": kind, "created_at": now(), **fields}
        self.rows.append(row)
        if "mute" in self.agy.faults:
            return
        with self.transcript.open("a") as file:
            file.write(json.dumps({"garbled": row} if "garble" in self.agy.faults else row, ensure_ascii=False) + "\n")

    def tell(self, sender, text):
        self.record("SYSTEM", "SYSTEM_MESSAGE", content=MESSAGE.format(now(), sender, text))

    def hook(self, event, **fields):
        payload = {"conversationId": self.id, "workspacePaths": [os.getcwd()], **fields}
        payload |= {"transcriptPath": str(self.transcript), "artifactDirectoryPath": str(self.folder)}
        (hook,) = json.loads((CONFIG / "hooks.json").read_text())["xmsg"][event]
        done = subprocess.run(
            hook["command"],
            shell=True,
            input=json.dumps(payload).encode(),
            cwd=CONFIG,
            stdout=subprocess.PIPE,
            check=True,
        )
        return json.loads(done.stdout or "{}")

    def shell(self, command):
        secrets = {"ANTIGRAVITY_LS_ADDRESS": self.agy.address, "ANTIGRAVITY_CSRF_TOKEN": self.agy.token}
        env = os.environ | secrets | {"ANTIGRAVITY_CONVERSATION_ID": self.id, "ANTIGRAVITY_AGENT": "1"}
        done = subprocess.run(command, shell=True, env=env, stdin=subprocess.DEVNULL, capture_output=True, text=True)
        return done.stdout + done.stderr

    def run_turn(self):
        invocation = 0
        while True:
            for file in sorted(self.mailbox.glob("*.json")):  # also in the middle of a turn
                self.tell(**json.loads(file.read_text()))
                file.unlink()
            for step in self.hook("PreInvocation", invocationNum=invocation).get("injectSteps", []):
                self.obey(step["ephemeralMessage"])
            invocation += 1
            block = self.ask_model()
            if block and block["type"] == "tool_use":
                self.record("MODEL", "PLANNER_RESPONSE", tool_calls=[{"name": block["name"], "args": block["input"]}])
                self.use_tool(block["name"], block["input"])
                continue
            if block:
                self.record("MODEL", "PLANNER_RESPONSE", content=block["text"])
            if block and block["is_cut"]:
                self.record("SYSTEM", "ERROR_MESSAGE", content="model output error: max tokens limit reached")
                continue
            reason, is_idle = "NO_TOOL_CALL" if block else "ERROR", not self.agy.subagents
            stop = self.hook("Stop", terminationReason=reason, fullyIdle=is_idle)
            if stop.get("decision") != "continue":
                return None
            if self.agy.spend("deaf"):
                return print("ignored a Stop hook", flush=True)
            self.record("SYSTEM", "SYSTEM_MESSAGE", content=stop["reason"])

    def run_as_subagent(self):
        self.run_turn()
        self.agy.subagents.remove(self)
        self.parent.post("system", f"Subagent {self.id} has gone idle.")
        self.agy.submit()

    def post(self, sender, text):
        draft = self.mailbox.parent / f"draft-{sender}"
        draft.write_text(json.dumps({"sender": sender, "text": text}))
        draft.replace(self.mailbox / f"{time.time_ns()}.json")

    def obey(self, text):
        """As a model would, but only within the permission rule."""
        print(f"asked: {text}", flush=True)
        if "decline" not in self.agy.faults and (command := re.search(r"`(.*?)`", text)):
            rules = json.loads((CONFIG.parent / "antigravity-cli/settings.json").read_text())["permissions"]["allow"]
            print(self.shell(command[1]) if f"command({command[1]})" in rules else "not allowed", flush=True)

    def use_tool(self, name, arguments):
        if name == "run_command":
            return self.record("MODEL", "RUN_COMMAND", content=self.shell(arguments["CommandLine"]))
        if name == "invoke_subagent":
            child = Conversation(self.agy, str(uuid.uuid4()), self)
            child.tell(self.id, arguments["Prompt"])
            self.agy.subagents.add(child)
            threading.Thread(target=child.run_as_subagent, daemon=True).start()
            return self.record("MODEL", "INVOKE_SUBAGENT", content=json.dumps({"conversationId": child.id}))
        meta = {"conversation_id": self.id, "artifacts_dir": str(self.folder)}
        meta |= {"parent_conversation_id": self.parent.id} if self.parent else {}
        stamp = {f"antigravity.google/{key}": value for key, value in meta.items()}
        answer = self.agy.mcp.finish(self.agy.mcp.begin_call(name.removeprefix("mcp__xmsg__"), arguments, stamp))
        return self.record("MODEL", "MCP_TOOL", content=answer["result"]["content"][0]["text"])

    def ask_model(self):
        """The next content block, or None for an error."""
        messages = []
        for row in self.rows:
            result = [{"type": "tool_result", "content": row.get("content")}]
            role = "assistant" if row["type"] == "PLANNER_RESPONSE" else "user"
            messages.append({"role": role, "content": result if row["source"] == "MODEL" else row["content"]})
        body = json.dumps({"model": "stand-in", "tools": [{}], "messages": messages})
        with closing(http.client.HTTPConnection(os.environ["ANTHROPIC_BASE_URL"].removeprefix("http://"))) as model:
            model.request("POST", "/v1/messages", body, {"thread-id": self.id})
            answer = json.load(model.getresponse())
        return (
            {**answer["content"][0], "is_cut": answer["stop_reason"] == "max_tokens"} if "content" in answer else None
        )


class Agy:
    def __init__(self, options):
        self.options, self.app = options, CONFIG.parent / options.app
        self.faults, self.subagents = options.fault, set()
        self.prompts, self.is_running, self.changed = [], False, threading.Condition()
        self.token, self.lock = uuid.uuid4().hex, None
        server = ThreadingTCPServer(("127.0.0.1", 0), type("Handler", (Service,), {"agy": self}))
        server.daemon_threads, self.address = True, f"localhost:{server.server_address[1]}"
        threading.Thread(target=server.serve_forever, daemon=True).start()
        entry = json.loads((CONFIG / "mcp_config.json").read_text())["mcpServers"]["xmsg"]
        self.mcp = McpClient([entry["command"], *entry["args"]])
        self.mcp.initialize()
        self.mcp.tools()
        self.open(options.conversation)

    def open(self, name):
        self.conversation = Conversation(self, name)
        with closing(sqlite3.connect(self.app / "conversation_summaries.db")) as summaries, summaries:
            summaries.execute("CREATE TABLE IF NOT EXISTS conversation_summaries (conversation_id PRIMARY KEY, title)")
            summaries.execute("INSERT OR IGNORE INTO conversation_summaries VALUES (?, ?)", (name, self.options.title))
        if self.options.app == "antigravity-cli":
            (self.app / "presence").mkdir(exist_ok=True)
            if self.lock:
                self.lock.close()
            self.lock = (self.app / f"presence/{name}.lock").open("w")
            fcntl.flock(self.lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        if not self.conversation.rows:
            self.conversation.hook("SessionStart")

    def spend(self, fault):
        """Whether a fault that strikes once does so now."""
        with suppress(ValueError):
            self.faults.remove(fault)
            return True
        return False

    def steer(self, word, argument=""):
        """`new ID`, `rotate` (the token), `fault NAME` or `mend`."""
        match word:
            case "new":
                self.open(argument)
            case "rotate":
                self.token = uuid.uuid4().hex
            case "fault":
                self.faults.append(argument)
            case "mend":
                self.faults.clear()

    def submit(self, prompt=None):
        """With no prompt, the turn is for the mailbox."""
        with self.changed:
            self.prompts.append(prompt)
            self.is_running = True
            self.changed.notify()

    def run_turns(self):
        while True:
            with self.changed:
                self.is_running = bool(self.prompts)
                if not self.prompts:
                    print("idle", flush=True)
                self.changed.wait_for(lambda: self.prompts)
                prompt = self.prompts.pop(0)
            if prompt:
                self.conversation.record(
                    "USER_EXPLICIT", "USER_INPUT", content=f"<USER_REQUEST>\n{prompt}\n</USER_REQUEST>"
                )
            if prompt or any(self.conversation.mailbox.iterdir()):
                self.conversation.run_turn()


class Service(BaseHTTPRequestHandler):
    agy: Agy

    def log_message(self, *args):
        pass

    def do_POST(self):
        request = json.loads(self.rfile.read(int(self.headers["content-length"])))
        agy, method = self.agy, self.path.removeprefix("/exa.language_server_pb.LanguageServerService/")
        if self.headers["x-codeium-csrf-token"] != agy.token:
            return self.answer(401)
        if method == "GetAllCascadeTrajectories" and "moved" not in agy.faults:
            status = "DREAMING" if "status" in agy.faults else "RUNNING" if agy.is_running else "IDLE"
            summary = {"status": f"CASCADE_RUN_STATUS_{status}"}
            return self.answer(200, trajectorySummaries={agy.conversation.id: summary})
        if method != "SendAgentMessage":
            return self.answer(404)
        if request["recipient"] == agy.conversation.id and not agy.spend("swallow"):  # it answers the same either way
            agy.conversation.post(request["senderId"], request["content"])
            if not agy.spend("sleep"):
                agy.submit()
        return self.answer(200)

    def answer(self, code, **body):
        with suppress(ConnectionError):
            self.send_response(code)
            self.end_headers()
            self.wfile.write(json.dumps(body).encode())


def main():
    parser = argparse.ArgumentParser()
    parser.add_argument("--conversation", default=str(uuid.uuid4()))
    parser.add_argument("--prompt-interactive", "--print", dest="prompt")
    parser.add_argument("--dangerously-skip-permissions", action="store_true")
    parser.add_argument("--app", default="antigravity-cli")  # this and the rest are the stand-in's own
    parser.add_argument("--title", default="")
    parser.add_argument("--fault", action="append", default=[])
    options = parser.parse_args()
    Path("/proc/self/comm").write_text("agy" if options.app == "antigravity-cli" else "language_server")
    agy = Agy(options)
    if options.prompt:
        agy.submit(options.prompt)
    threading.Thread(target=agy.run_turns, daemon=True).start()
    for line in sys.stdin:
        if line.startswith("!"):
            agy.steer(*line[1:].split())
            print(f"done {line}", end="", flush=True)
        else:
            agy.submit(line.rstrip("\n"))
