"""A daemon that knows nothing of the person: its own home, socket, settings and database, all removed at the end."""

import asyncio
import multiprocessing
import os
import shutil
import signal
import site
import subprocess
import tempfile
import time
from collections.abc import Callable, Coroutine, Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from xmsg import paths
from xmsg.client import sockets
from xmsg.client.autostart import own_command
from xmsg.client.errors import Refused, no_daemon
from xmsg.hud.line import Daemon
from xmsg.hud.server import ENDING_SIGNALS

Play = Callable[[Daemon, Path], Coroutine[None, None, None]]  # acts for the agents, in folders under that path

_DAEMON_TIMEOUT = 60.0  # seconds
_SETTINGS = 'node = "demo"\nnotify = false\nautostart = false\npasses = 6\n'
_KEPT = ("PATH", "LANG", "LC_", "LD_LIBRARY_PATH", "PYTHON")  # what it takes to run this Python


@contextmanager
def running(play: Play) -> Iterator[Daemon]:
    """Call it before any thread or event loop exists, since it forks. Raises NoDaemon."""
    for number in ENDING_SIGNALS:
        signal.signal(number, signal.default_int_handler)  # so that the folder goes, however early the end comes
    with ExitStack() as stack:
        try:
            home = Path(tempfile.mkdtemp(prefix="xmsg-demo-"))
            stack.callback(shutil.rmtree, home, ignore_errors=True)
            process = stack.enter_context(_start_daemon(home))
        except OSError as error:
            raise no_daemon(f"The demo cannot start: {error}.", "Set TMPDIR to a folder you can write to.") from None
        stack.callback(process.kill)
        daemon = Daemon(str(home / paths.SOCKET_NAME))
        _await_socket(process, home)
        # Every call from a plugin's process counts as an agent's, so the HUD cannot share it.
        agents = multiprocessing.get_context("fork").Process(target=_act, args=(play, daemon, home, process.pid))
        agents.start()
        stack.callback(agents.join)
        stack.callback(agents.kill)
        yield daemon


def _start_daemon(home: Path) -> "subprocess.Popen[bytes]":
    (home / "config.toml").write_text(_SETTINGS)
    env = {
        "PYTHONUSERBASE": site.getuserbase(),  # `pip install --user` is found through HOME
        **{name: value for name, value in os.environ.items() if name.startswith(_KEPT)},
        **dict.fromkeys(("HOME", "TMPDIR", "TMUX_TMPDIR", "XDG_RUNTIME_DIR"), str(home)),
        "XMSG_SOCKET": str(home / paths.SOCKET_NAME),
        "XMSG_STATE_DIR": str(home / "state"),
        "XMSG_CONFIG": str(home / "config.toml"),
        "XMSG_SYSTEM_CONFIG": str(home / "system.toml"),
    }
    with (home / "daemon.log").open("wb") as log:
        argv = [*own_command(), "serve"]
        return subprocess.Popen(
            argv, stdin=subprocess.DEVNULL, stdout=log, stderr=log, env=env, cwd=home, start_new_session=True
        )


def _await_socket(process: "subprocess.Popen[bytes]", home: Path) -> None:
    deadline = time.monotonic() + _DAEMON_TIMEOUT
    while process.poll() is None and time.monotonic() < deadline:
        with suppress(OSError):
            return sockets.connect(str(home / paths.SOCKET_NAME)).close()
        time.sleep(0.03)
    last_words = (home / "daemon.log").read_text(errors="replace").strip()[-500:]
    raise no_daemon(f"The demo's daemon did not start. {last_words}", "Run `xmsg doctor`.")


def _act(play: Play, daemon: Daemon, home: Path, daemon_pid: int) -> None:
    """The agents' process. It outlives its parent only after a `kill -9`, and then clears up for it."""

    async def until_orphaned() -> None:
        parent, orphaned = multiprocessing.parent_process(), asyncio.Event()
        assert parent
        asyncio.get_running_loop().add_reader(parent.sentinel, orphaned.set)
        try:
            async with asyncio.TaskGroup() as tasks:
                playing = tasks.create_task(play(daemon, home))
                await orphaned.wait()
                playing.cancel()
        except* Refused:  # the daemon has gone, which the page says
            await orphaned.wait()
        else:
            os.kill(daemon_pid, signal.SIGKILL)

    for number in ENDING_SIGNALS:
        signal.signal(number, signal.SIG_IGN)
    try:
        asyncio.run(until_orphaned())
    finally:
        shutil.rmtree(home, ignore_errors=True)
