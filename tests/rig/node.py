"""xmsg on one World's machine, driven from outside: its settings, daemon, command line, socket and MCP server."""

from __future__ import annotations

import json
import re
import signal
import socket
import subprocess
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import pytest
import tomlkit

from tests.rig.mcp_client import McpClient, Refused
from tests.rig.model import Json
from tests.rig.world import PATIENCE, Env, World, merged, wait


@contextmanager
def refused(code: str) -> Iterator[pytest.ExceptionInfo[Refused]]:
    """Expect the block to be refused with this code, and with a remedy."""
    with pytest.raises(Refused) as caught:
        yield caught
    assert caught.value.code == code, caught.value.error
    assert caught.value.remedy


def only(items: Any) -> Any:
    assert len(items) == 1, items
    return next(iter(items))


def message_id(result: Json) -> str:
    """The id of the one message that a send or reply made. A tool's result may give only its answer."""
    if "messages" in result:
        return only(result["messages"])["message_id"]
    answer = only(result["replies"])
    return answer.get("reply_to", answer["message_id"])


def checked(answer: Json) -> Json:
    if answer.get("status") == "error":
        raise Refused(answer)
    return answer


def _columns(*keys: str) -> Callable[[Json], str]:
    return lambda row: "  ".join(str(row.get(key) or "-") for key in keys)


class Connection:
    """One connection to agent.sock."""

    def __init__(self, path: Path, env: Env | None = None) -> None:
        self._env = env
        self.socket = socket.socket(socket.AF_UNIX)
        self.socket.settimeout(2 * PATIENCE)
        try:
            self.socket.connect(str(path))
        except OSError:
            self.socket.close()
            raise
        self._lines = self.socket.makefile("rb")

    def __enter__(self) -> Connection:
        return self

    def __exit__(self, *exc_info: object) -> None:
        self.close()

    def write(self, frame: Json | bytes) -> None:
        """Bytes go out as they are."""
        self.socket.sendall(frame if isinstance(frame, bytes) else json.dumps(frame).encode() + b"\n")

    def read(self) -> Json:
        if not (line := self._lines.readline()):
            raise ConnectionResetError("the daemon hung up")
        return json.loads(line)

    def call(self, action: str, **fields: Any) -> Json:
        """Raises Refused. `from_` stands for `from`."""
        if self._env and action in ("start", "send", "reply"):  # or a new session would get this process's environment
            fields["context"] = {"environ": self._env, **fields.get("context", {})}
        self.write({"action": action, **{name.rstrip("_"): value for name, value in fields.items()}})
        return checked(self.read())

    def close(self) -> None:
        self._lines.close()
        self.socket.close()


class Node:
    """The test is outside any agent, so what it does through a Node it does as `user`.

    `autostart` is off, so that the only daemon is the one whose log and pid the test holds.
    """

    def __init__(self, world: World, name: str = "here", **settings: Any) -> None:
        self.world, self.name = world, name
        self.socket = world.runtime / "xmsg/agent.sock"
        self.state = world.home / ".local/state/xmsg"
        self.config = world.home / ".config/xmsg/config.toml"
        self.settings: Json = {}
        self.process: subprocess.Popen[bytes] | None = None
        self.log_path = world.root / "xmsg.log"
        self.log_path.touch()
        self.configure(**{"node": name, "autostart": False, **settings})

    def configure(self, **settings: Any) -> None:
        """Merge settings into config.toml. A running daemon notices in its own time: wait for the effect."""
        self.settings = merged(self.settings, settings)
        self.write_config(tomlkit.dumps(self.settings))

    def write_config(self, text: str) -> None:
        self.config.parent.mkdir(parents=True, exist_ok=True)
        draft = self.world.root / "config.draft"
        draft.write_text(text)
        draft.replace(self.config)

    # The daemon

    def start(self, *args: str, env: Env | None = None, prefix: tuple[str, ...] = ()) -> Node:
        """Run `PREFIX xmsg serve ARGS` and wait until it answers."""
        process = self.process = self.world.spawn(*prefix, "xmsg", "serve", *args, log=self.log_path, env=env)
        wait(lambda: process.poll() is not None or self.answers(), what="the daemon to answer")
        assert process.poll() is None, f"xmsg serve exited with {process.returncode}:\n{self.log}"
        return self

    def answers(self) -> bool:
        try:
            with self.connect() as connection:
                connection.write({"action": "whoami"})
                return bool(connection.read())
        except OSError:
            return False

    def stop(self, sig: int = signal.SIGTERM) -> int:
        """Returns the daemon's exit status."""
        self.process.send_signal(sig)
        return self.process.wait(PATIENCE)

    def kill(self) -> None:
        self.stop(signal.SIGKILL)

    def restart(self, *args: str, env: Env | None = None) -> None:
        """kill -9, then start."""
        self.kill()
        self.start(*args, env=env)

    @property
    def log(self) -> str:
        """What the daemons, MCP servers and stand-ins have written to stderr."""
        return self.log_path.read_text(errors="replace")

    def report(self) -> str:
        """For a failed test: the log, then the recipients and the latest messages if the daemon still answers."""
        lines = [self.log]
        with suppress(OSError, Refused, KeyError), self.connect() as connection:  # what answers may be a mock
            connection.socket.settimeout(5)
            lines += map(_columns("address", "status", "reason"), connection.call("list", parked=True)["recipients"])
            lines += map(_columns("message_id", "from", "to", "state", "reason"), connection.call("log")["messages"])
        return "\n".join(lines)

    # Its three surfaces

    def run(
        self, *args: str, stdin: str | bytes = b"", env: Env | None = None, cwd: Path | None = None
    ) -> subprocess.CompletedProcess[str]:
        """Run `xmsg ARGS`, whatever its exit status. A traceback fails the test."""
        done = subprocess.run(
            ["xmsg", *args], input=stdin.encode() if isinstance(stdin, str) else stdin, capture_output=True,
            cwd=cwd or self.world.work, env=self.world.environ(env), timeout=2 * PATIENCE, check=False,
        )  # fmt: skip
        out, err = done.stdout.decode(), done.stderr.decode()
        assert "Traceback" not in err, err
        return subprocess.CompletedProcess(done.args, done.returncode, out, err)

    def cli(self, *args: str, **options: Any) -> Any:
        """Run `xmsg ARGS --json` and return what it prints. Raises Refused."""
        done = self.run(*args, "--json", **options)
        if done.returncode == 1 and done.stdout:
            raise Refused(json.loads(done.stdout))
        assert done.returncode == 0, done
        return json.loads(done.stdout)

    def connect(self) -> Connection:
        return Connection(self.socket, self.world.env)

    def call(self, action: str, **fields: Any) -> Json:
        """One call on agent.sock, which is far quicker than the command line. Raises Refused."""
        with self.connect() as connection:
            return connection.call(action, **fields)

    def mcp(self, *args: str, env: Env | None = None) -> McpClient:
        """Start `xmsg mcp ARGS` and open its session."""
        with self.log_path.open("ab") as log:
            client = McpClient(["xmsg", "mcp", *args], cwd=self.world.work, env=self.world.environ(env), stderr=log)
        self.world.adopt(client.process)
        client.initialize()
        return client

    # Shorthands

    def address(self, name: str) -> str:
        return name if "@" in name else f"{name}@{self.name}"

    def short(self, name: str) -> str:
        """How a tool's result names the author of an answer."""
        return name[:13] if re.fullmatch(r"[0-9a-f-]{36}", name) else self.address(name)

    def send(self, to: str, text: str, **fields: Any) -> str:
        """Returns the message's id."""
        return message_id(self.call("send", to=to, text=text, **fields))

    def show(self, message: str) -> Json:
        return self.call("show", message_id=message)

    def recipients(self) -> dict[str, Json]:
        """By address, parked ones included."""
        return {row["address"]: row for row in self.call("list", parked=True)["recipients"]}

    def wait_status(self, name: str, *statuses: str, reason: str = "") -> Json:
        """Wait until a recipient has one of these statuses (by default any but `parked`), and return its row.

        Give part of the `reason` where the same status may come first for another.
        """

        def found() -> Json | None:
            row = self.recipients().get(self.address(name))
            matches = row and (row["status"] in statuses if statuses else row["status"] != "parked")
            return row if matches and reason in (row.get("reason") or "") else None

        wanted = f"{' or '.join(statuses) or 'live'} {reason}".strip()
        return wait(found, what=lambda: f"{name} to be {wanted} in {self.recipients()}")

    def wait_state(self, message: str, *states: str) -> Json:
        """Wait until a message is in one of these states (by default, has arrived), and return what `show` gives."""
        states = states or ("delivered", "answered")
        return wait(
            lambda: shown if (shown := self.show(message))["state"] in states else None,
            what=lambda: f"{' or '.join(states)} in {str(self.show(message))[:1000]}",
        )
