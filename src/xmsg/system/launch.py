"""Running an agent's command so that it outlives the daemon: in a detached tmux session, or in its background mode."""

import asyncio
import os
import re
import secrets
import shlex
import shutil
import subprocess
import tempfile
from collections.abc import Awaitable, Callable, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple, TypeVar

from xmsg.core.errors import Code, Refusal, quoted
from xmsg.core.messages import Process
from xmsg.system import processes

T = TypeVar("T")
Env = Mapping[str, str | None]  # changes to an environment; None unsets a variable

TIMEOUT = 45.0  # seconds for a harness to come up; Codex's first start copies 400 MB
POLL_INTERVAL = 0.15
_SIZE = ("-x", "160", "-y", "50")  # until someone attaches; wide enough that a dialog's words do not wrap
# What describes the daemon's own unit or terminal, and would mislead a program that inherited it.
_NOT_INHERITED = re.compile(r"INVOCATION_ID|JOURNAL_STREAM|LISTEN_\w+|NOTIFY_SOCKET|SYSTEMD_EXEC_PID|TMUX|TMUX_PANE")
# Stopping a unit ends all that is in its control group, however well detached. A scope is a group of its own.
_OWN_SCOPE = ("systemd-run", "--user", "--scope", "--quiet", "--collect", "--")
# tmux drops what it has not yet read when a pane's process ends, so after a failure the shell stays a moment longer.
_LINGER = "trap : INT QUIT; {} || sleep 1 2>/dev/null"


class Output(NamedTuple):
    status: int
    text: str  # stdout and stderr together


class Blocked(NamedTuple):
    cause: str
    remedy: str


class Launcher(NamedTuple):
    """Runs commands in one folder, with the caller's PATH."""

    cwd: Path
    path: str  # empty for the daemon's own

    @property
    def has_tmux(self) -> bool:
        return self._which("tmux") is not None

    async def run(self, argv: Sequence[str], env: Env | None = None) -> Output:
        """Run a command that soon returns. Whatever it leaves running is no part of the daemon. Raises Refusal."""
        script = f"{_exports(env or {})}exec {shlex.join(self.resolve(argv))} </dev/null"
        scope = _OWN_SCOPE if await self._has_scopes() else ()
        # The command goes in on stdin because systemd-run expands `$` in its arguments.
        return await self._execute([*scope, "/bin/sh"], script)

    async def in_tmux(self, name: str, argv: Sequence[str], env: Env | None = None) -> "Pane":
        """Start a command in a new session of the user's tmux server. Follow this with `Pane.wait`. Raises Refusal."""
        session = f"xmsg-{name}-{secrets.token_hex(3)}"
        # Quoted for a shell, or tmux would split at a final ";". The folder is the client's: `-c` would expand "#(…)".
        script = _exports({"PATH": self._path, **(env or {})}) + _LINGER.format(shlex.join(self.resolve(argv)))
        started = await self.run([
            "tmux", "new-session", "-d", "-s", session, *_SIZE, "-P", "-F", "pid=#{pane_pid}", "/bin/sh", "-c", script,
            ";", "set-option", "-t", f"={session}:", "destroy-unattached", "off",
            ";", "set-option", "-w", "-t", f"={session}:", "remain-on-exit", "on",
        ])  # fmt: skip
        if not (pid := re.search(r"^pid=(\d+)$", started.text, re.MULTILINE)):
            raise failure("tmux", started.text)
        return Pane(self, argv[0], session, processes.find(int(pid[1])))

    async def tmux(self, *args: str) -> str:
        return (await self._execute(self.resolve(["tmux", *args]))).text

    @property
    def _path(self) -> str:
        return self.path or os.environ.get("PATH", os.defpath)

    def _which(self, program: str) -> str | None:
        return shutil.which(os.path.expanduser(program), path=self._path)

    def resolve(self, argv: Sequence[str]) -> list[str]:
        """The command with its program's full path. Raises Refusal."""
        if not (program := self._which(argv[0])):
            raise Refusal(
                Code.UNAVAILABLE,
                f"There is no program {quoted(argv[0])} on the caller's PATH.",
                "Install it, or name the command in the setting start.command.<harness>.",
            )
        return [os.path.abspath(program), *argv[1:]]

    async def _has_scopes(self) -> bool:
        if not self._which(_OWN_SCOPE[0]):
            return False
        return (await self._execute([*_OWN_SCOPE, "/bin/sh"])).status == 0

    async def _execute(self, argv: Sequence[str], script: str = "") -> Output:
        env = {key: value for key, value in os.environ.items() if not _NOT_INHERITED.fullmatch(key)}
        env |= {"PATH": self._path, "PWD": str(self.cwd)}

        def execute() -> Output:
            with tempfile.TemporaryFile() as output:  # a pipe would stay open in whatever the command leaves running
                done = subprocess.run(
                    argv, input=os.fsencode(script), stdout=output, stderr=output, cwd=self.cwd, env=env,
                    start_new_session=True, timeout=TIMEOUT, check=False,
                )  # fmt: skip
                output.seek(0)
                return Output(done.returncode, output.read().decode(errors="replace"))

        try:
            return await asyncio.to_thread(execute)
        except subprocess.TimeoutExpired:
            raise failure("The command", f"it did not return within {TIMEOUT:.0f} s") from None
        except (OSError, ValueError) as error:
            raise failure("The command", str(error)) from error


class Pane(NamedTuple):
    """A program in a tmux session of its own. Its screen is read, and never typed into."""

    launcher: Launcher
    program: str
    session: str
    process: Process | None  # the shell that runs it; None if that ended at once

    @property
    def attach(self) -> str:
        return f"tmux attach -t {self.session}"

    async def screen(self) -> str:
        return await self.launcher.tmux("capture-pane", "-p", "-J", "-S", "-", "-t", f"={self.session}:")

    async def wait(self, ready: Callable[[], Awaitable[T | None]], dialogs: Mapping[str, str]) -> T | Blocked:
        """The first thing that `ready` finds, or else what is in the way. Raises Refusal if the program ends.

        `dialogs` maps a regular expression for the screen to what that dialog asks: "whether to trust the folder".
        """
        deadline = processes.uptime() + TIMEOUT
        try:
            while processes.uptime() < deadline:
                if (found := await ready()) is not None:
                    return found
                alive = self.process is not None and processes.is_alive(self.process)
                screen = await self.screen()
                if not alive:
                    await self.close()
                    raise failure(self.program, re.sub(r"Pane is dead.*", "", screen))
                if asks := next((asks for shown, asks in dialogs.items() if re.search(shown, screen)), None):
                    return Blocked(f"it is asking {asks}", f"to answer, run: {self.attach}")
                await asyncio.sleep(POLL_INTERVAL)
            return Blocked("it has not finished starting, and may be asking something", f"to look, run: {self.attach}")
        finally:  # the pane outlasted its program only so that its last output could be read
            await self.launcher.tmux("set-option", "-w", "-u", "-t", f"={self.session}:", "remain-on-exit")

    async def close(self) -> None:
        await self.launcher.tmux("kill-session", "-t", f"={self.session}")


def _exports(env: Env) -> str:
    return "".join(
        f"unset {name}; " if value is None else f"export {name}={shlex.quote(value)}; " for name, value in env.items()
    )


def failure(program: str, output: str) -> Refusal:
    """The refusal for a program that did not start, with the end of its output."""
    words = " ".join(output.split())[-400:]
    return Refusal(
        Code.UNAVAILABLE,
        f"{program} did not start: {quoted(words, 400) if words else 'it ended without a word'}.",
        "Run it yourself in that folder to see what it needs, or check the setting start.command.<harness>.",
    )
