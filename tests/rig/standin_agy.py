"""Driver for the stand-in `agy`. Run `xmsg install antigravity` first: the stand-in reads what that writes."""

from __future__ import annotations

import shlex
import signal
import subprocess
import sys
import uuid
from pathlib import Path

from tests.rig.model import Step, call
from tests.rig.node import Node
from tests.rig.session import Session
from tests.rig.world import PATIENCE

BOOT = f"import sys; sys.path[0] = {str(Path(__file__).parents[2])!r}; import {__name__}_process as p; p.main()"


def install(node: Node) -> None:
    """Put it on PATH as `agy`, and wire it."""
    assert node.world.model
    node.world.program("agy", f'exec {shlex.join([sys.executable, "-S", "-c", BOOT])} "$@"')
    done = node.run("install", "antigravity")
    assert done.returncode == 0, done


def start(node: Node, *args: str) -> Agy:
    """One that has had a first turn, and so has registered unless it declines."""
    agy = Agy(node, str(uuid.uuid4()), args)
    if {"decline", "--print"}.isdisjoint(args):
        agy.register()
    else:
        agy.prompt()
    return agy


def shell(command: str) -> Step:
    return call("run_command", {"CommandLine": command})


def subagent(prompt: str) -> Step:
    return call("invoke_subagent", {"Prompt": prompt})


class Agy(Session):
    def __init__(self, node: Node, conversation: str, args: tuple[str, ...] = ()) -> None:
        self.node, self.world, self.cwd = node, node.world, node.world.work
        self._id, self._args = conversation, args
        self._output = self.world.root / f"{self.world.unique('agy')}.log"
        with self._output.open("w") as output, node.log_path.open("ab") as log:
            argv, env = ["agy", "--conversation", conversation, *args], self.world.env
            process = subprocess.Popen(argv, cwd=self.cwd, env=env, stdin=subprocess.PIPE, stdout=output, stderr=log)
        self.process = self.world.adopt(process)
        self.wait(lambda: "idle" in self.screen(), what="the stand-in to start")

    @property
    def id(self) -> str:
        return self._id

    def screen(self) -> str:
        return self._output.read_text()

    def type(self, text: str) -> None:
        self.process.stdin.write(text.encode() + b"\n")
        self.process.stdin.flush()

    def prompt(self, text: str = "carry on") -> None:
        """Type a prompt, and wait for the end of its turn."""
        word = self.world.unique("typed") + "."
        before = len(self.screen())
        self.type(f"{text} {word}")
        self.saw(word)
        self.wait(lambda: self.screen()[before:].endswith("idle\n"), what="the turn to end")

    def register(self) -> None:
        """Take turns until it has registered. One is enough, unless the machine is so loaded that a hook gives up."""
        before = len(self.screen())
        self.wait(lambda: self.prompt() or "Registered" in self.screen()[before:], what="it to register")

    def steer(self, command: str) -> None:
        before = len(self.screen())
        self.type(f"!{command}")
        self.wait(lambda: f"done !{command}" in self.screen()[before:], what=command)

    def new(self) -> None:
        """Leave this conversation for a new one."""
        self._id = str(uuid.uuid4())
        self.steer(f"new {self._id}")

    def stop(self, sig: int = signal.SIGTERM) -> None:
        self.process.send_signal(sig)
        self.process.wait(PATIENCE)
        self.process.stdin.close()

    def resume(self) -> Agy:
        return Agy(self.node, self.id, self._args)
