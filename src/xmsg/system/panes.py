"""A program in a detached tmux session of its own, where it outlives the daemon. Its screen is read, never typed into.

The session is in the person's tmux server if one runs. Otherwise it is in one of xmsg's, since a server hands the
environment that it was started with to all of its later sessions.
"""

import asyncio
import errno
import json
import os
import re
import secrets
import shlex
import sys
from collections.abc import Awaitable, Callable, Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple, TypeVar

from xmsg import paths
from xmsg.core.messages import Process
from xmsg.system import pane_entry, processes
from xmsg.system.launch import POLL_INTERVAL, TIMEOUT, Env, Launcher, failure

T = TypeVar("T")

_SIZE = ("-x", "160", "-y", "50")  # until someone attaches; wide enough that a dialog's words do not wrap
# With none of the person's tmux.conf, which may open their usual sessions, or restore and then overwrite saved ones.
_OWN_SERVER = ("-L", "xmsg", "-f", os.devnull)
# tmux drops what it has not yet read when a pane's process ends, so after a failure the shell stays a moment longer.
_LINGER = 'trap : INT QUIT; "$@" || command -p sleep 1'
_PIPE_POLL_INTERVAL = 0.005


class Terminal(NamedTuple):
    """Where a tmux session is, whatever the environment of whoever looks for it."""

    socket: str
    session: str

    @property
    def target(self) -> str:
        return f"={self.session}:"

    @property
    def attach(self) -> str:
        return shlex.join(["tmux", "-S", self.socket, "attach", "-t", self.session])

    async def screen(self, launcher: Launcher, *, with_history: bool = False) -> str:
        """Empty once the session has gone."""
        lines = ("-S", "-") if with_history else ()
        return await self.tmux(launcher, "capture-pane", "-p", "-J", *lines, "-t", self.target)

    async def close(self, launcher: Launcher) -> None:
        await self.tmux(launcher, "kill-session", "-t", self.target)

    async def tmux(self, launcher: Launcher, *args: str) -> str:
        output = await launcher.execute(["tmux", "-u", "-S", self.socket, *args])
        return "" if output.status else output.text


class Blocked(NamedTuple):
    cause: str


class Pane(NamedTuple):
    launcher: Launcher
    terminal: Terminal
    process: Process  # the shell that runs the program
    pipe: Path

    @classmethod
    async def open(cls, launcher: Launcher, name: str) -> "Pane":
        """A pane that waits to be told what to `run`. Raises Refusal."""
        session = f"xmsg-{name}-{secrets.token_hex(3)}"
        server, pipe = await _server(launcher), Path(paths.state_dir(), f"{session}.pipe")
        os.mkfifo(pipe, 0o600)
        entry = sys.executable, "-I", "-S", pane_entry.__file__, str(pipe)
        try:
            started = await launcher.run([
                "tmux", "-u", *server, "new-session", "-d", "-s", session, *_SIZE,
                "-P", "-F", "pane=#{pane_pid} #{socket_path}", "/bin/sh", "-c", _LINGER, "sh", *entry,
                ";", "set-option", "-t", f"={session}:", "destroy-unattached", "off",
                ";", "set-option", "-w", "-t", f"={session}:", "remain-on-exit", "on",
            ])  # fmt: skip
            found = re.search(r"^pane=(\d+) (.+)$", started.text, re.MULTILINE)
            process = processes.find(int(found[1])) if found else None
            if not (found and process):
                raise failure("tmux", started.text)
        except BaseException:
            pipe.unlink(missing_ok=True)
            raise
        return cls(launcher, Terminal(found[2], session), process, pipe)

    async def run(self, argv: Sequence[str], env: Env | None = None) -> None:
        """Start the program. Follow this with `wait`."""
        order = {"argv": self.launcher.resolve(argv), "cwd": str(self.launcher.cwd), "env": self.launcher.environ(env)}
        while processes.is_alive(self.process):
            try:
                pipe = os.open(self.pipe, os.O_WRONLY | os.O_NONBLOCK)
            except OSError as error:
                if error.errno != errno.ENXIO:  # which means that the pane has not opened its end yet
                    return
                await asyncio.sleep(_PIPE_POLL_INTERVAL)
            else:
                await asyncio.to_thread(_write, pipe, json.dumps(order).encode())
                return

    async def wait(
        self, program: str, ready: Callable[[], Awaitable[T | None]], dialogs: Mapping[str, str]
    ) -> T | Blocked:
        """The first thing that `ready` finds, or else what is in the way. Raises Refusal if the program ends.

        `dialogs` maps a regular expression for the screen to what that dialog asks: "whether to trust the folder".
        """
        deadline = processes.uptime() + TIMEOUT
        try:
            while processes.uptime() < deadline:
                if (found := await ready()) is not None:
                    return found
                is_alive = processes.is_alive(self.process)
                screen = await self.terminal.screen(self.launcher, with_history=True)
                if not is_alive:
                    await self.close()
                    raise failure(program, re.sub(r"Pane is dead.*", "", screen))
                if asks := next((asks for shown, asks in dialogs.items() if re.search(shown, screen)), None):
                    return Blocked(f"it is asking {asks}")
                await asyncio.sleep(POLL_INTERVAL)
            return Blocked("it has not finished starting, and may be asking something")
        finally:  # the pane outlasted its program only so that its last output could be read
            await self.terminal.tmux(
                self.launcher, "set-option", "-w", "-t", self.terminal.target, "remain-on-exit", "off"
            )

    async def close(self) -> None:
        await self.terminal.close(self.launcher)
        self.pipe.unlink(missing_ok=True)


async def _server(launcher: Launcher) -> Sequence[str]:
    """tmux's options for the server that the caller is in, or else for the default one, or else for xmsg's own."""
    inside = launcher.env.get("TMUX", "").rsplit(",", 2)[0]
    for options in (("-S", inside), ()) if inside else ((),):
        # Asking starts no server. One that exits when the person detaches would take the worker with it.
        asked = await launcher.execute(["tmux", *options, "show-options", "-s", "-v", "exit-unattached"])
        if asked.text.strip() == "off":
            return options
    return _OWN_SERVER


def _write(pipe: int, data: bytes) -> None:
    os.set_blocking(pipe, True)
    with suppress(BrokenPipeError), open(pipe, "wb") as opened:  # `wait` finds that the pane has ended
        opened.write(data)
