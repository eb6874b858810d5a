"""A process that leaves the traces of Claude Code 2.1.358: registry entry, inbox, transcript, hooks and MCP child.

Like the real one it takes its steps from the scripted model. standin_claude.py steers it with JSON-RPC on stdin, where
a method is a `do_` function here. It imports only the standard library, to start quickly.
"""

import json
import os
import re
import signal
import socket
import subprocess
import sys
import threading
import time
import tomllib
import uuid
from contextlib import contextmanager, suppress
from pathlib import Path

from tests.rig.mcp_client import McpClient
from tests.rig.standin_claude_inbox import Inbox

TOOL_PREFIX = "mcp__xmsg__"
HOOKED_TOOLS = ("send", "reply", "inbox", "list", "replies", "start", "close")
INSTALLED = Path(__file__).parents[2] / "src/xmsg/harnesses/claude/install.toml"
PEER_WRAPPER = "Another Claude session sent a message:\n{}\n\nYour user did not type this."
RESUME = "Output token limit hit. Resume directly."
NOTIFICATION = "<task-notification>\n<task-id>{}</task-id>\n<status>completed</status>\n</task-notification>"
UUID = re.compile(r"[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}")


def now_ms():
    return int(time.time() * 1000)


def timestamp():
    ms = now_ms()
    return time.strftime("%Y-%m-%dT%H:%M:%S", time.gmtime(ms // 1000)) + f".{ms % 1000:03}Z"


def pid_domain():
    machine = Path("/etc/machine-id")
    return f"linux:{machine.read_text().strip() if machine.exists() else ''}:{os.readlink('/proc/self/ns/pid')}"


class Claude:
    def __init__(self, session_id, name, entry, mcp_args, hooks, lag, mode):
        self.id, self.hooks, self.lag = session_id, hooks, lag
        self.mode = mode
        self.config = Path(os.environ.get("CLAUDE_CONFIG_DIR") or Path.home() / ".claude")
        self.changed = threading.Condition()
        self.queue = []  # inbox frames, and {"typed": text} for the person's prompts, {"news": text} of tasks
        self.turn = None  # the running turn's prompt id
        self.calls = 0  # those from do_call, which keep the turn open
        self.in_flight = set()
        self.asking = False  # it sits at a permission prompt
        self.background = None  # the status while background work runs
        self.tasks = {}  # the same for each task that its model began, by id
        self.unwritten = []
        self.load()
        self.inbox = Inbox(Path(os.environ["XDG_RUNTIME_DIR"], f"cc-socks/{os.getpid()}.sock"), self)
        self.entry_path = self.config / f"sessions/{os.getpid()}.json"
        self.entry_path.parent.mkdir(0o700, parents=True, exist_ok=True)
        self.entry = {
            "pid": os.getpid(), "sessionId": self.id, "cwd": os.getcwd(), "startedAt": now_ms(),
            "procStart": Path("/proc/self/stat").read_text().rpartition(")")[2].split()[19],
            "version": "2.1.358", "peerProtocol": 1, "peerFeatures": ["notify_idle", "reply_across_default_dirs"],
            "kind": "interactive", "entrypoint": "cli", "pidDomain": pid_domain(),
            "messagingSocketPath": str(self.inbox.path), "name": name, "nameSource": "user", **entry,
        }  # fmt: skip
        self.register()  # the first version has no status
        self.mcp = None
        if mcp_args is not None:
            self.mcp = McpClient(["xmsg", "mcp", *mcp_args], env=self.child_env())
            self.mcp.initialize()
            self.mcp.tools()
        with self.changing():
            threading.Thread(target=self.run_turns, daemon=True).start()

    # Traces

    @contextmanager
    def changing(self):
        """Every change of state happens in here, so that the registry follows it."""
        with self.changed:
            yield
            status = "busy" if self.turn else self.background or min(self.tasks.values(), default="idle")
            status = "waiting" if self.inbox.held or self.asking else status
            if status != self.entry.get("status"):
                reason = "permission prompt" if status == "waiting" else None
                self.register(status=status, statusUpdatedAt=now_ms(), waitingFor=reason)
            if status == "idle" and not self.queue:
                self.inbox.announce_idle()
            self.changed.notify_all()

    def register(self, **fields):
        """Not atomic, as in the real one: written in place, then cut to length."""
        self.entry = {k: v for k, v in {**self.entry, **fields, "updatedAt": now_ms()}.items() if v is not None}
        with open(os.open(self.entry_path, os.O_WRONLY | os.O_CREAT, 0o644), "w") as file:
            file.write(json.dumps(self.entry))
            file.truncate()

    def transcript(self, agent_id=None):
        main = self.config / "projects" / re.sub(r"[^A-Za-z0-9]", "-", os.getcwd()) / f"{self.id}.jsonl"
        return main.with_suffix("") / f"subagents/agent-{agent_id}.jsonl" if agent_id else main

    def load(self):
        lines = self.transcript().read_bytes().split(b"\n")[:-1] if self.transcript().exists() else []
        rows = [row for row in map(json.loads, lines) if "uuid" in row]
        self.messages = [row["message"] for row in rows if "message" in row]
        self.last_row = {None: rows[-1]["uuid"]} if rows else {}  # by agent id

    def record(self, kind, agent_id=None, **fields):
        row = {"type": kind, "isSidechain": bool(agent_id), "uuid": str(uuid.uuid4()), "timestamp": timestamp()}
        row |= {"sessionId": self.id, "cwd": os.getcwd(), **({"agentId": agent_id} if agent_id else {}), **fields}
        with self.changed:
            row["parentUuid"], self.last_row[agent_id] = self.last_row.get(agent_id), row["uuid"]
            if "message" in row and not agent_id:
                self.messages.append(row["message"])
            self.unwritten.append((self.transcript(agent_id), row))
        if self.lag:
            threading.Timer(self.lag, self.write_row).start()
        else:
            self.write_row()

    def write_row(self):
        with self.changed:
            if not self.unwritten:
                return
            path, row = self.unwritten.pop(0)
            path.parent.mkdir(parents=True, exist_ok=True)
            with path.open("a", encoding="utf-8", errors="backslashreplace") as file:
                file.write(json.dumps(row, ensure_ascii=False, separators=(",", ":")) + "\n")

    def record_blocks(self, blocks, stop_reason, agent_id=None):
        message = {"id": f"msg_{uuid.uuid4().hex}", "role": "assistant", "stop_reason": stop_reason}
        for block in blocks:  # a row each
            self.record("assistant", agent_id, message={**message, "content": [block]})

    def child_env(self):
        inbox = str(self.inbox.path)
        return os.environ | {
            "CLAUDECODE": "1",
            "CLAUDE_CODE_SESSION_ID": self.id,
            "CLAUDE_CODE_MESSAGING_SOCKET": inbox,
        }

    # Turns

    def run_turns(self):
        while True:
            with self.changing():
                self.changed.wait_for(lambda: self.queue and not self.turn and not self.inbox.held)
                turn = self.turn = str(uuid.uuid4())
                inputs, self.queue = self.queue, []  # all that waits is merged into one turn
                for item in inputs:
                    content, origin = self.read_input(item)
                    if origin["kind"] == "human":
                        self.register(promptedAt=now_ms())
                    self.record_prompt(content, origin)
            threading.Thread(target=self.run_turn, args=(turn,), daemon=True).start()

    def read_input(self, item):
        if "typed" in item:
            return item["typed"], {"kind": "human"}
        if "news" in item:
            return item["news"], {"kind": "task-notification"}
        content = item["message"]["content"]
        self.record("queue-operation", operation="enqueue", content=content)
        origin = {"kind": "peer", "from": item.get("from", "unknown")}
        if UUID.fullmatch(item.get("msg_id", "")):
            origin["msg_id"] = item["msg_id"]
        envelope = re.fullmatch(r"<cross-session-message ([^>]*)>\n(.*)\n</cross-session-message>", content, re.DOTALL)
        if envelope and not re.search(r'\bfrom="[^"]*[@~]', envelope[1]) and "</cross-session-" not in envelope[2]:
            name = re.search(r'from-name="([^"]*)"', envelope[1])
            origin |= {"body": envelope[2], **({"name": name[1]} if name else {})}
        return PEER_WRAPPER.format(content), origin

    def record_prompt(self, content, origin):
        fields = {"promptId": self.turn, "turnPromptId": self.turn, "turnOrigin": origin["kind"], "origin": origin}
        fields["permissionMode"] = self.mode
        meta = {"isMeta": True} if origin["kind"] == "peer" else {}
        self.record("user", message={"role": "user", "content": content}, **fields, **meta)

    def run_turn(self, turn):
        while self.turn == turn and (block := self.ask_model())["type"] in ("tool_use", "cut") and self.turn == turn:
            if block["type"] == "cut":
                self.record_blocks([{"type": "text", "text": block["text"]}], "max_tokens")
                self.record("user", ownNote=True, message={"role": "user", "content": RESUME})
            elif block["name"] == "Agent" or block["input"].get("run_in_background"):
                self.begin_task(block)
            elif block["name"] == "Bash":
                self.ask_permission(turn, block)
            else:
                self.use_tool(block["name"].removeprefix(TOOL_PREFIX), block["input"])
            with self.changing():
                self.join_turn(turn)
        with self.changing():
            self.changed.wait_for(lambda: not self.calls)
            if self.turn == turn and block["type"] == "error":
                self.fail_turn(block["status"], block["resets_at"])
            elif self.turn == turn:
                self.end_turn(block["text"])

    def begin_task(self, use):
        """A subagent, which takes one step of its script, or a background shell. Its end wakes the session."""
        task, is_agent = uuid.uuid4().hex[:17], use["name"] == "Agent"

        def work():
            if is_agent:
                self.ask_model([{"role": "user", "content": use["input"]["prompt"]}], task)
            else:
                self.do_shell(use["input"]["command"])
            with self.changing():
                del self.tasks[task]
                self.queue.append({"news": NOTIFICATION.format(task)})

        launched = {"isAsync": True, "status": "async_launched", "agentId": task}
        message = {"role": "user", "content": [{"type": "tool_result", "tool_use_id": use["id"], "content": task}]}
        with self.changing():
            self.tasks[task] = "busy" if is_agent else "shell"
            self.record_blocks([use], "tool_use")
            self.record("user", message=message, toolUseResult=launched if is_agent else {"backgroundTaskId": task})
        threading.Thread(target=work, daemon=True).start()

    def ask_permission(self, turn, use):
        """Every other command needs the person's approval. None is run."""
        with self.changing():
            self.record_blocks([use], "tool_use")
            self.asking = True
        with self.changing():
            self.changed.wait_for(lambda: not self.asking or self.turn != turn)
            if self.turn == turn:
                result = {"type": "tool_result", "tool_use_id": use["id"], "content": "(no output)"}
                self.record("user", promptId=turn, message={"role": "user", "content": [result]})

    def join_turn(self, turn):
        """After a tool result, the turn takes in all that is not marked `later`."""
        for item in [item for item in self.queue if item.get("priority") != "later" and self.turn == turn]:
            self.queue.remove(item)
            content, origin = self.read_input(item)
            self.record("attachment", attachment={"type": "queued_command", "prompt": content, "origin": origin})
            self.messages.append({"role": "system", "content": content})

    def end_turn(self, answer):
        self.record_blocks([{"type": "text", "text": part} for part in answer.split("\f")], "end_turn")
        self.record("system", subtype="turn_duration", durationMs=1)
        self.turn = None

    def fail_turn(self, status, resets_at):
        """No turn_duration row follows."""
        message = {"id": str(uuid.uuid4()), "role": "assistant", "model": "<synthetic>", "stop_reason": "stop_sequence"}
        message["content"] = [{"type": "text", "text": f"API Error: {status} scripted failure"}]
        error = "rate_limit" if status == 429 else "server_error" if status >= 500 else "unknown"
        limit = {"apiError": "usage_limit_reached", "quotaLimits": {"resetsAt": resets_at}} if resets_at else {}
        self.record("assistant", message=message, error=error, isApiErrorMessage=True, apiErrorStatus=status, **limit)
        self.turn = None

    def ask_model(self, messages=None, agent_id=None):
        """The next content block, or one of type `error`, or `cut` for text that reached the output limit."""
        with self.changed:
            body = json.dumps({"model": "stand-in", "tools": [{}], "messages": messages or self.messages}).encode()
        head = f"POST /v1/messages HTTP/1.0\r\nx-claude-code-session-id: {self.id}\r\n"
        head += f"x-claude-code-agent-id: {agent_id}\r\n" if agent_id else ""
        head += f"content-length: {len(body)}\r\n\r\n"
        with socket.socket() as connection:
            connection.connect(("127.0.0.1", int(os.environ["ANTHROPIC_BASE_URL"].rpartition(":")[2])))
            connection.sendall(head.encode() + body)
            head, _, answer = connection.makefile("rb").read().decode().partition("\r\n\r\n")
        if (status := int(head.split()[1])) == 200:
            response = json.loads(answer)
            return response["content"][0] | ({"type": "cut"} if response["stop_reason"] == "max_tokens" else {})
        reset = re.search(r"anthropic-ratelimit-unified-reset: (\d+)", head)
        return {"type": "error", "status": status, "resets_at": reset and int(reset[1])}

    def use_tool(self, tool, arguments, agent_id=None, keep_result=True):
        use = {"type": "tool_use", "id": f"toolu_{uuid.uuid4().hex}", "name": TOOL_PREFIX + tool, "input": arguments}
        self.record_blocks([use], "tool_use", agent_id)
        if self.hooks and tool in HOOKED_TOOLS:
            fields = {"tool_name": use["name"], "tool_input": arguments, "tool_use_id": use["id"]}
            agent = {"agent_id": agent_id, "agent_type": "general-purpose"} if agent_id else {}
            output = self.before_call({**fields, **agent})
            arguments = output.get("hookSpecificOutput", {}).get("updatedInput", arguments)
        if self.mcp:
            number = self.mcp.begin_call(tool, arguments, {"claudecode/toolUseId": use["id"]})
            self.in_flight.add(number)
            answer = self.mcp.finish(number)
            self.in_flight.discard(number)
        else:
            answer = {"error": "No such tool available"}
        result = answer.get("result") or {"isError": True, "content": [{"type": "text", "text": json.dumps(answer)}]}
        block = {"tool_use_id": use["id"], "type": "tool_result", "content": result["content"]}
        if keep_result:
            message = {"role": "user", "content": [block | ({"is_error": True} if result.get("isError") else {})]}
            self.record("user", agent_id, promptId=self.turn, message=message, toolUseResult=result["content"])
        return answer

    # What the test can do

    def do_call(self, tool, arguments, agent_id=None, keep_result=True):
        """In the running turn, or else in one that finished background work began: never a prompt by the person."""
        if agent_id:
            return self.use_tool(tool, arguments, agent_id, keep_result)
        with self.changing():
            self.calls += 1
            if own := None if self.turn else str(uuid.uuid4()):
                self.turn = own
                self.record_prompt("<task-notification>\n</task-notification>", {"kind": "task-notification"})
        answer = self.use_tool(tool, arguments, None, keep_result)
        with self.changing():
            self.calls -= 1
            if own and self.turn == own and keep_result:  # otherwise the turn hangs, until Esc or death
                self.end_turn("ok")
            elif self.turn and keep_result:
                self.join_turn(self.turn)
        return answer

    def before_call(self, fields):
        """Run the PreToolUse hook as it is installed."""
        (group,) = tomllib.loads(INSTALLED.read_text())["pieces"]["hooks"]["content"]["hooks"]["PreToolUse"]
        return self.do_hook("PreToolUse", fields, group["hooks"][0]["command"].replace("@xmsg-quoted@", "xmsg"))

    def do_hook(self, event, fields, command="xmsg register claude --hook"):
        payload = {"session_id": self.id, "transcript_path": str(self.transcript()), "cwd": os.getcwd()}
        payload["permission_mode"] = self.mode
        done = subprocess.run(
            f"{command}; exit $?", shell=True, check=True, stdout=subprocess.PIPE,
            input=json.dumps({**payload, "hook_event_name": event, **fields}, separators=(",", ":")).encode(),
            env=self.child_env() | {"CLAUDE_PID": str(os.getpid())},
        )  # fmt: skip
        return json.loads(done.stdout or "{}")

    def do_shell(self, command):
        if self.hooks:
            self.before_call({"tool_name": "Bash", "tool_input": {"command": command}})
        done = subprocess.run(command, shell=True, input="", capture_output=True, text=True, env=self.child_env())
        return [done.returncode, done.stdout, done.stderr]

    def do_type(self, text):
        with self.changing():
            self.queue.append({"typed": text})

    def do_interrupt(self):
        """Esc. It writes no turn_duration row."""
        for number in list(self.in_flight):
            self.mcp.cancel(number)
        with self.changing():
            if self.turn:
                text = f"[Request interrupted by user{' for tool use' if self.asking or self.in_flight else ''}]"
                message = {"role": "user", "content": [{"type": "text", "text": text}]}
                self.record("user", promptId=self.turn, rowSource="harness", message=message)
            self.turn, self.asking = None, False

    def do_mode(self, mode):
        self.mode = mode

    def do_approve(self):
        with self.changing():
            self.asking = False

    def do_continue_in(self, session_id):
        """/background. The process then exits."""
        row = {"type": "continued-in", "sessionId": self.id, "continuedInSessionId": session_id}
        with self.changed:
            self.unwritten.append((self.transcript(), row))
            while self.unwritten:
                self.write_row()

    def do_switch(self, session_id):
        """/clear, or /resume inside the session. The MCP server lives on."""
        with self.changing():
            self.id = session_id
            self.load()
            self.register(sessionId=session_id, promptedAt=None)

    def do_register(self, fields):
        with self.changing():
            self.register(**fields)

    def do_background(self, status):
        with self.changing():
            self.background = status

    def do_inbound(self, policy, fates):
        with self.changing():
            self.inbox.policy, self.inbox.fates = policy, fates

    def do_release(self, approve):
        with self.changing():
            self.inbox.release(approve)

    def do_send_message(self, to, text):
        """Claude Code's own SendMessage tool."""
        envelope = f'from="uds:{self.inbox.path}" from-name="{self.entry["name"]}" from-mode="prompting"'
        content = f"<cross-session-message {envelope}>\n{text}\n</cross-session-message>"
        self.inbox.post(to, type="user", priority="next", message={"role": "user", "content": content})

    def do_state(self):
        return {"frames": self.inbox.frames, "queue": self.queue, "mcp_pid": self.mcp and self.mcp.process.pid}

    def exit(self):
        for frame in self.inbox.held:
            self.inbox.receipt(frame, "expired")
        for frame in self.queue:
            self.inbox.receipt(frame, "dropped")
        for path in (self.entry_path, self.inbox.path):
            path.unlink(missing_ok=True)
        os._exit(0)


def main():
    claude, writing = Claude(**json.loads(sys.argv[1])), threading.Lock()
    signalled, wakeup = os.pipe()
    os.set_blocking(wakeup, False)
    signal.set_wakeup_fd(wakeup)
    signal.signal(signal.SIGTERM, lambda *_: None)

    def serve(request):
        answer = {"error": "see the stand-in's traceback in the log"}
        try:
            answer = {"result": getattr(claude, f"do_{request['method']}")(**request["params"])}
        finally:
            with writing, suppress(BrokenPipeError):
                print(json.dumps({"id": request["id"], **answer}), flush=True)

    def listen():
        for line in sys.stdin:
            threading.Thread(target=serve, args=(json.loads(line),), daemon=True).start()
        os.write(wakeup, b"\0")

    threading.Thread(target=listen, daemon=True).start()
    os.read(signalled, 1)  # a handler would not run if the signal came to another thread, or just before a read
    claude.exit()
