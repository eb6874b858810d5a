"""Driver for the stand-in Claude Code, which starts in a tenth of a second and needs neither root nor an install.

It follows the scripted model as the real one does. A test can also act for it directly: call(), shell(), hook().
"""

from __future__ import annotations

import json
import signal
import sys
import uuid
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from subprocess import CompletedProcess
from typing import Any

from tests.rig.claude import frames_in, inbox_messages
from tests.rig.mcp_client import McpClient, unwrap
from tests.rig.model import Gate, Json, Step
from tests.rig.node import Node
from tests.rig.session import Session
from tests.rig.world import PATIENCE, Env, read_jsonl

BOOT = f"import sys; sys.path[0] = {str(Path(__file__).parents[2])!r}; import {__name__}_process as p; p.main()"


def start(node: Node, name: str = "", **options: Any) -> StandIn:
    """Start one, and wait until the daemon lists it. The options are StandIn's."""
    session = StandIn(node, name, **options)
    node.wait_status(session.id)
    return session


class StandIn(Session):
    def __init__(
        self,
        node: Node,
        name: str = "",
        *,
        session_id: str = "",
        cwd: Path | None = None,
        env: Env | None = None,
        entry: Json | None = None,  # changes to its registry entry; None removes a key
        mcp_args: tuple[str, ...] | None = (),  # for its `xmsg mcp`; None for a session without the tools
        hooks: bool = True,
        lag: float = 0,  # seconds until a row reaches the transcript; the real one takes about 0.1
        mode: str = "default",  # its permission mode, which it reports but does not act on
    ) -> None:
        self.node, self.world, self.cwd = node, node.world, cwd or node.world.work
        self.name = name or self.world.unique("claude-")
        self._id = session_id or str(uuid.uuid4())
        self._options = {"cwd": cwd, "env": env, "entry": entry, "mcp_args": mcp_args, "hooks": hooks, "lag": lag}
        self._options["mode"] = mode
        self._config = Path(self.world.environ(env).get("CLAUDE_CONFIG_DIR") or self.world.home / ".claude")
        assert self.world.model
        options = dict(session_id=self._id, name=self.name, entry=entry or {}, mcp_args=mcp_args, hooks=hooks, lag=lag)  # noqa: C408
        with node.log_path.open("ab") as log:
            argv = [sys.executable, "-S", "-c", BOOT, json.dumps(options | {"mode": mode}), "--permission-mode", mode]
            self._control = McpClient(argv, cwd=self.cwd, env=self.world.environ(env), stderr=log)
        self.pid = self.world.adopt(self._control.process).pid
        self.mcp_pid = self._do("state")["mcp_pid"]

    @property
    def id(self) -> str:
        return self._id

    @property
    def address(self) -> str:
        return self.node.address(self.id)

    # What it has seen

    def transcript_path(self) -> Path | None:
        return next(self._config.glob(f"projects/*/{self.id}.jsonl"), None)

    def transcript(self) -> list[Json]:
        return read_jsonl(path) if (path := self.transcript_path()) else []

    def turns(self, text: str = "") -> list[str]:
        """The whole inbox messages in its conversation that contain text, oldest first."""
        return [content for content in inbox_messages(self.transcript()) if text in content]

    def mail(self, text: str = "") -> list[str]:
        """The same, with an entry for each frame of a message that holds several."""
        return [frame for content in self.turns() for frame in frames_in(content) if text in frame]

    def joined(self, text: str = "") -> list[str]:
        """Those of `turns` that joined a running turn."""
        rows = [row for row in self.transcript() if row["type"] == "attachment"]
        return [content for content in inbox_messages(rows) if text in content]

    def got(self, text: str) -> str:
        """Wait for such a message."""
        return self.wait(lambda: self.mail(text), what=f"a message with {text[:80]!r}")[0]

    def noted(self, about: str) -> str:
        """Wait for a notice about this message that starts no turn, and then bring it in with other mail."""

        def is_waiting() -> bool:
            return any(one.get("quiet") and one.get("about") == about for one in self.node.call("log")["messages"])

        self.wait(is_waiting, what=f"a quiet notice about {about}")
        assert not self.mail(about)
        self.settle()
        return self.got(about)

    def settle(self) -> None:
        """Wait until all the mail sent to it so far has had its turn, by sending one more."""
        word = self.world.unique("settled") + "."
        last = self.node.send(self.id, word, fyi=True, from_="settler")
        self.got(word)
        self.node.wait_state(last)
        self.node.wait_status(self.id, "idle")

    def prompt(self, text: str = "carry on") -> None:
        """Type a prompt and wait for the end of its turn."""
        word = self.world.unique("typed") + "."
        self.type(f"{text} {word}")
        self.saw(word)
        self.wait(lambda: self.transcript()[-1].get("subtype") == "turn_duration", what="the turn to end")

    def frames(self) -> list[Json]:
        """The messages written to this process's inbox, whatever became of them."""
        return self._do("state")["frames"]

    def queue(self) -> list[Json]:
        """The prompts, messages and news of tasks that have yet to enter a turn."""
        return self._do("state")["queue"]

    def screen(self) -> str:
        return "\n".join(str(row["message"]["content"])[:400] for row in self.transcript()[-12:] if "message" in row)

    # What its model does

    def call(self, tool: str, **arguments: Any) -> Json:
        """Call one of xmsg's tools, without a prompt by the person. Raises Refused."""
        return self.begin(tool, **arguments)()

    def begin(self, tool: str, *, agent_id: str | None = None, keep_result: bool = True, **arguments: Any) -> Callable:
        """The same in two halves: the function returned waits for the result."""
        number = self._control.begin("call", tool=tool, arguments=arguments, agent_id=agent_id, keep_result=keep_result)
        return lambda: unwrap(self._control.finish(number)["result"]["result"])

    def shell(self, command: str) -> CompletedProcess[str]:
        return CompletedProcess(command, *self._do("shell", command=command))

    def begin_shell(self, command: str) -> None:
        """The same, without waiting for it."""
        self._control.begin("shell", command=command)

    def hook(self, event: str, **fields: Any) -> Json:
        """Run xmsg's hook as Claude Code would, and return its output."""
        return self._do("hook", event=event, fields=fields)

    def send_message(self, to: str, text: str) -> None:
        """Use Claude Code's own SendMessage tool."""
        self._do("send_message", to=to, text=text)

    def background(self, status: str | None) -> None:
        """Background work shows between turns as `busy` (a subagent) or `shell`."""
        self._do("background", status=status)

    @contextmanager
    def busy(self, then: Step | None = None) -> Iterator[None]:
        """The person types a prompt, and its turn lasts as long as the block."""
        gate = Gate(then)
        self.type(self.world.script(gate))
        self.wait(gate.reached.is_set, what="the turn to begin")
        self.node.wait_status(self.id, "busy")
        try:
            yield
        finally:
            gate.open()

    # What its person does

    def type(self, text: str) -> None:
        self._do("type", text=text)

    def interrupt(self) -> None:
        self._do("interrupt")

    def shift_tab(self, mode: str) -> None:
        """Change its permission mode, which leaves no trace."""
        self._do("mode", mode=mode)

    def approve(self) -> None:
        """Answer the permission prompt at which a `Bash` call of its model sits."""
        self._do("approve")

    def to_background(self) -> StandIn:
        """/background: this process exits, and the conversation goes on in a new one under a new id."""
        self._do("continue_in", session_id=(successor := str(uuid.uuid4())))
        self.stop()
        entry = {"kind": "bg", "jobId": successor[:8]}
        return StandIn(self.node, self.name, session_id=successor, **self._options | {"entry": entry})

    def clear(self, session_id: str = "") -> None:
        """/clear, or with an id /resume."""
        self._id = session_id or str(uuid.uuid4())
        self._do("switch", session_id=self._id)

    def register(self, **fields: Any) -> None:
        """Change its registry entry: name= is /rename."""
        self._do("register", fields=fields)

    def inbound(self, *fates: str, then: str = "accept") -> None:
        """Decide what becomes of the next messages: accept, hold, refuse, drop (with a receipt) or swallow."""
        self._do("inbound", policy=then, fates=fates)

    def release(self, approve: bool = True) -> None:
        """Answer the dialog of a held message."""
        self._do("release", approve=approve)

    def stop(self, sig: int = signal.SIGTERM) -> None:
        self._control.process.send_signal(sig)
        self._control.process.wait(PATIENCE)

    def resume(self, **options: Any) -> StandIn:
        """Open this conversation in a new process."""
        return StandIn(self.node, self.name, session_id=self.id, **self._options | options)

    def _do(self, method: str, **params: Any) -> Any:
        answer = self._control.request(method, **params)
        assert "result" in answer, (answer, self.node.log)
        return answer["result"]
