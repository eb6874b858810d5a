"""What the drivers have in common whose harness sends the model no session id."""

from __future__ import annotations

import os
import signal
from contextlib import suppress
from pathlib import Path
from typing import Self

import psutil

from tests.rig.model import Request
from tests.rig.session import TerminalSession
from tests.rig.world import DUMMY_KEY, PATIENCE, Env, World, alive

START_PATIENCE = 4 * PATIENCE  # these start slowly on a loaded machine


class KeyedSession(TerminalSession):
    """Each process gets a dummy key of its own, so requests() lists that process's, its subagents' too."""

    key_variable = "MOCK_KEY"
    first_id: str

    def __init__(self, world: World, argv: list[str], cwd: Path, env: Env | None, defaults: Env) -> None:
        self.key = world.unique(f"{DUMMY_KEY}-")
        super().__init__(world, argv, cwd, {**defaults, **(env or {}), self.key_variable: self.key})
        self.env = env

    @classmethod
    def open(cls, world: World, argv: list[str], session_id: str) -> Self:
        """Run a command that opens this session, and wait until the screen names the model."""
        session = cls(world, argv, world.work, None, {})
        session.first_id = session_id
        session.wait_for("mock-model")
        return session

    @property
    def id(self) -> str:
        """The session it started with. Does not follow /new or /clear."""
        return self.first_id

    def requests(self, text: str = "") -> list[Request]:
        return [request for request in self.world.model.requests(text) if request.key == self.key]

    def wait_for(self, text: str, timeout: float = START_PATIENCE) -> None:
        """Wait until the screen shows text."""
        self.wait(lambda: text in self.screen(), timeout, f"{text!r} to show")

    def stop(self, sig: int = signal.SIGTERM) -> None:
        """Signals the pane's process group: several of these are a launcher with the real program as its child."""
        members = []
        for pid in psutil.pids():
            with suppress(ProcessLookupError):
                members += [pid] if os.getpgid(pid) == self.pid else []
        with suppress(ProcessLookupError):
            os.killpg(self.pid, sig)
        self.wait(lambda: not any(map(alive, members)), what="the harness to exit")
