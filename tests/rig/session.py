"""What the drivers of the real harnesses have in common."""

from __future__ import annotations

import os
import shlex
import signal
import time
from collections.abc import Callable
from pathlib import Path

from tests.rig.model import Request
from tests.rig.world import PATIENCE, Env, T, World, alive, wait


class Session:
    """One conversation in a real harness."""

    world: World
    cwd: Path

    @property
    def id(self) -> str:
        """The harness's own session or thread id."""
        raise NotImplementedError

    def type(self, text: str) -> None:
        """Submit a prompt as the human."""
        raise NotImplementedError

    def screen(self) -> str:
        raise NotImplementedError

    def stop(self, sig: int = signal.SIGTERM) -> None:
        raise NotImplementedError

    def kill(self) -> None:
        self.stop(signal.SIGKILL)

    def requests(self, text: str = "") -> list[Request]:
        """This session's model requests whose new input contains text, oldest first. Not its subagents'."""
        own = self.id
        return [r for r in self.world.model.requests(text) if r.session_id == own and not r.agent_id]

    def saw(self, text: str, timeout: float = PATIENCE) -> Request:
        """Wait for the first such request."""
        return self.wait(lambda: self.requests(text), timeout, f"the model to see {text!r}")[0]

    def times_seen(self, text: str) -> int:
        """How often text is in the input of the whole conversation, as the model last saw it."""
        return sum(item.text.count(text) for item in self.requests()[-1].items if item.kind == "input")

    def tool_result(self) -> str | None:
        """The latest tool result this session has shown the model."""
        requests = self.requests()
        return requests[-1].tool_result if requests else None

    def wait(self, check: Callable[[], T | None], timeout: float = PATIENCE, what: str = "a condition") -> T:
        """Like World.wait, with the screen in the error."""
        return wait(check, timeout, lambda: f"{what}; the screen shows:\n{self.screen()}")


class TerminalSession(Session):
    """A harness in a tmux pane. The screen stays readable after it exits."""

    def __init__(self, world: World, argv: list[str], cwd: Path, env: Env | None) -> None:
        self.world, self.cwd, self.env = world, cwd, env
        self.pane = world.unique("pane")
        command = ["env", "-i", *(f"{name}={value}" for name, value in world.environ(env).items()), *argv]
        self.pid = int(world.tmux(
            "start-server", ";", "set-option", "-g", "remain-on-exit", "on", ";",
            "new-session", "-d", "-s", self.pane, "-x", "160", "-y", "50", "-c", str(cwd),
            "-P", "-F", "#{pane_pid}", "exec " + shlex.join(command),
        ))  # fmt: skip

    def screen(self) -> str:
        lines = self.world.tmux("capture-pane", "-p", "-J", "-t", f"={self.pane}:").splitlines()
        return "\n".join(line.rstrip() for line in lines if line.strip(" ─"))

    def keys(self, *keys: str) -> None:
        """Press keys, by their tmux names."""
        self.world.tmux("send-keys", "-t", f"={self.pane}:", *keys)

    def draft(self, text: str) -> None:
        """Type one line without submitting it."""
        self.keys("-l", "--", text[:-1] + "\\;" if text.endswith(";") else text)  # tmux eats a bare final ";"
        self.wait(lambda: text[:40].strip() in self.screen(), what="the typed text to show")

    def submit(self, key: str = "Enter") -> None:
        """Press this key on the draft."""
        time.sleep(0.4)  # an Enter right behind the text counts as part of a paste
        self.keys(key)

    def type(self, text: str) -> None:
        self.draft(text)
        self.submit()

    def interrupt(self) -> None:
        self.keys("Escape")

    def stop(self, sig: int = signal.SIGTERM) -> None:
        if alive(self.pid):
            os.kill(self.pid, sig)
            self.wait(lambda: not alive(self.pid), what="the harness to exit")
