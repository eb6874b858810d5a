"""Terminals to run programs in, and a driver for terminal_agent.py on each of xmsg's keyboards."""

from __future__ import annotations

import os
import shlex
import signal
import subprocess
import sys
import termios
import textwrap
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from tests.rig.model import Json
from tests.rig.node import Node, only
from tests.rig.session import TerminalSession
from tests.rig.world import World, alive, read_jsonl, wait

SHELL = ("env", "PS1=shell$ ", "bash", "--norc", "--noprofile")


class Pty:
    """A program on a pty whose other end the test holds."""

    def __init__(self, world: World, *argv: str) -> None:
        self.master, slave = os.openpty()
        termios.tcsetwinsize(slave, (30, 100))
        self.modes = termios.tcgetattr(slave)
        self.process = world.adopt(
            subprocess.Popen(
                ["setsid", "--ctty", *argv], stdin=slave, stdout=slave, stderr=slave, cwd=world.work, env=world.env
            )
        )
        os.close(slave)
        self.output = b""
        threading.Thread(target=self._read, daemon=True).start()

    def _read(self) -> None:
        with suppress(OSError), open(os.dup(self.master), "rb", buffering=0) as master:
            while data := master.read(65536):
                self.output += data

    def __del__(self) -> None:
        os.close(self.master)

    def press(self, keys: str) -> None:
        os.write(self.master, keys.encode())

    def screen(self) -> str:
        return self.output.decode(errors="replace")

    def shows(self, text: str, times: int = 1) -> None:
        wait(lambda: self.screen().count(text) >= times, what=lambda: f"{text!r} in {self.screen()[-2000:]!r}")


class Pane:
    """The same in a tmux pane."""

    def __init__(self, world: World, *argv: str) -> None:
        self.session = TerminalSession(world, list(argv), world.work, None)

    def press(self, keys: str) -> None:
        self.session.keys("-H", *(f"{byte:x}" for byte in keys.encode()))

    def screen(self) -> str:
        return self.session.screen()

    shows = Pty.shows


class TerminalAgent:
    """A conformance Agent. `shell` puts an interactive shell in the terminal, and starts the agent from that."""

    terminal: Pty | Pane

    def __init__(self, node: Node, title: str = "Fix the login", *, shell: bool = False) -> None:
        self.node, self.world, self.title, self.cwd, self._shell = node, node.world, title, node.world.work, shell
        self._log = self.world.root / self.world.unique("prompts")
        self._results = self._log.with_suffix(".results")
        self.program = (sys.executable, str(Path(__file__).with_name("terminal_agent.py")), str(self._log))
        self.resume()

    def launch(self) -> tuple[type[Pty | Pane], tuple[str, ...]]:
        raise NotImplementedError

    def resume(self) -> None:
        (pid := self._log.with_suffix(".pid")).unlink(missing_ok=True)
        known = {address for address, row in self.node.recipients().items() if row["status"] != "parked"}
        terminal, argv = self.launch()
        self.terminal = terminal(self.world, *(SHELL if self._shell else argv))
        if self._shell:
            self.terminal.shows("shell$")
            self.terminal.press(shlex.join(argv) + "\r")
        self.terminal.shows("agent>")
        self.pid = int(pid.read_text())

        def new() -> list[str]:
            rows = self.node.recipients()
            return [
                a
                for a, row in rows.items()
                if row["harness"] == "terminal" and row["status"] != "parked" and a not in known
            ]

        self.id = only(wait(new, what="the agent to be listed")).partition("@")[0]

    def kill(self) -> None:
        os.kill(self.pid, signal.SIGKILL)
        wait(lambda: not alive(self.pid))

    def inputs(self) -> list[str]:
        return read_jsonl(self._log)

    def got(self, text: str) -> str:
        """Wait for the one prompt that holds this text."""
        found = wait(
            lambda: [prompt for prompt in self.inputs() if text in prompt],
            what=lambda: f"{text[:80]!r}; the terminal shows {self.terminal.screen()[-2000:]!r}",
        )
        return only(found)

    def draft(self, text: str) -> None:
        self.terminal.press(text)
        self.terminal.shows(text)

    def submit(self) -> None:
        self.terminal.press("\r")

    def type(self, text: str) -> None:
        self.terminal.press(text + "\r")
        self.got(text)

    def doing(self, code: str) -> str:
        """A word that, in a prompt or a message, makes the agent run this Python."""
        script = self.world.root / self.world.unique("deed")
        script.write_text("import os, subprocess, sys, termios, time, tty\n" + textwrap.dedent(code))
        return f"DO:{script}"

    @contextmanager
    def running(self, step: str, before: str = "", after: str = "") -> Iterator[None]:
        """For the length of the block the agent repeats `step`, with its terminal raw as a full-screen program's is."""
        flag = self.world.root / self.world.unique("running")
        self.type(
            self.doing(f"""
                modes = termios.tcgetattr(0)
                tty.setraw(0)
                os.write(1, b"\\x1b[?2004h")
                {before}
                open("{flag}", "w").close()
                while os.path.exists("{flag}"):
                    {step}
                    time.sleep(0.05)
                {after}
                termios.tcsetattr(0, termios.TCSANOW, modes)
            """)
        )
        wait(flag.exists)
        yield
        flag.unlink()

    def busy(self):
        return self.running("os.write(1, b'\\rworking %f' % time.time())", after="os.write(1, b'\\r\\n')")

    def calling(self, tool: str, **arguments: object) -> str:
        return self.doing(f"""
            import json, xmsg
            try:
                result = xmsg.Client().call({tool!r}, **{arguments!r})
            except xmsg.Refused as refused:
                result = {{"error": refused.code}}
            with open("{self._results}", "a") as results:
                print(json.dumps(result), file=results)
        """)

    def results(self) -> list[Json]:
        return read_jsonl(self._results)


class UnderRun(TerminalAgent):
    def launch(self):
        return Pty, ("xmsg", "run", *(("--name", self.title) if self.title else ()), "--", *self.program)


class InTmux(TerminalAgent):
    def launch(self):
        return Pane, (*self.program, shlex.join(["xmsg", "register", "terminal", "--name", self.title]))


class OnPlainTerminal(InTmux):
    def launch(self):
        return Pty, super().launch()[1]
