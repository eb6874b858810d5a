"""`xmsg serve`: settings in, parts wired together, every task owned."""

import asyncio
import gc
import logging
import resource
import signal
import socket
from collections.abc import Mapping
from contextlib import ExitStack, closing, suppress
from pathlib import Path
from typing import Any

from xmsg import __version__, paths
from xmsg.api import listener, pairing
from xmsg.api.server import Server
from xmsg.bus.bus import Bus
from xmsg.bus.context import Context
from xmsg.core.errors import Refusal, StorageError
from xmsg.federation.service import Federation
from xmsg.harnesses import registry
from xmsg.settings import Settings, reading
from xmsg.store import Store
from xmsg.system import build, files

log = logging.getLogger(__name__)

_OPEN_FILES = 10240  # two for each session; macOS allows 256 by default, and no more than this
_YOUNG_OBJECTS = 10_000  # between two collections; at Python's 700 they take a sixth of the SDK's import


def serve(flags: Mapping[str, Any], *, replace: bool = False) -> None:
    """Run until SIGTERM or SIGINT. `flags` are settings from the command line. Raises Refusal if it cannot start."""
    logging.basicConfig(format="%(asctime)s %(levelname)s %(message)s", level=logging.WARNING)
    logging.getLogger("xmsg").setLevel(logging.INFO)
    logging.getLogger().handlers[0].addFilter(lambda record: record.name != "root")  # mcp 1.x logs bad requests there
    gc.set_threshold(_YOUNG_OBJECTS)
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    with suppress(ValueError):
        resource.setrlimit(resource.RLIMIT_NOFILE, (max(soft, min(_OPEN_FILES, hard % 2**63)), hard))
    settings = reading.load(flags)
    build.identity()  # now, before an upgrade can change the files
    with listener.listening(replace=replace) as (listening, path):
        try:
            asyncio.run(_run(settings, flags, listening, path))
        except StorageError as error:
            raise error.refusal from error


async def _run(settings: Settings, flags: Mapping[str, Any], listening: socket.socket, path: str) -> None:
    finished = asyncio.Event()
    running = Path(paths.running_file(path))

    def end_on_purpose() -> None:
        with suppress(OSError):
            running.unlink()
        finished.set()

    for number in (signal.SIGTERM, signal.SIGINT, signal.SIGHUP):
        asyncio.get_running_loop().add_signal_handler(number, end_on_purpose)
    store = Store(Path(paths.database_file()))
    store.database.on_vanish = finished.set
    with closing(store.database), ExitStack() as stack:
        bus = Bus(Context(store, settings, socket=path), registry.factories())
        federation = Federation(bus.border)
        stack.enter_context(bus.observed_by(federation))  # before the bus recovers, so that it misses nothing
        server = Server(bus, pairing.operations(federation.pairing))
        _follow_settings(bus, flags)
        _finish_with_socket(bus, path, finished)
        with suppress(StorageError):  # on a full disk, serve what can be served
            await bus.recover()
        with suppress(OSError):  # only now, or a daemon that cannot start would be started for ever
            if not finished.is_set():
                running.touch(0o600)
        log.info("xmsg %s serves %s on %s", __version__, settings.node, path)
        async with asyncio.TaskGroup() as tasks:
            parts = [tasks.create_task(part) for part in (bus.run(), federation.run(), server.run(listening))]
            await finished.wait()
            for part in parts:
                part.cancel()
    log.info("stopped")


def _follow_settings(bus: Bus, flags: Mapping[str, Any]) -> None:
    def reload() -> None:
        settings, fault = bus.settings, ""
        try:
            settings = reading.load(flags)
        except Refusal as refusal:
            fault = refusal.detail
        if (settings, fault) != (bus.settings, bus.health().settings_fault):
            log.info("%s", f"{fault} The old ones stay." if fault else "new settings")
            with suppress(StorageError):
                bus.use_settings(settings, fault)

    # Both ends of a link: Home Manager replaces the link, and an editor writes to what it points at.
    bus.watch({folder for file in reading.files() for folder in (file.parent, file.resolve())}, reload)


def _finish_with_socket(bus: Bus, path: str, finished: asyncio.Event) -> None:
    """A daemon that nobody can reach would only keep the lock from one that they can."""
    ours = files.identity(path)

    def check() -> None:
        if files.identity(path) != ours:
            log.warning("%s was removed or replaced", path)
            finished.set()

    bus.watch([Path(path)], check)
