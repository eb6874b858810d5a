"""Codex's terminals. Each serves tools of its own to the threads that it loads, on a port that leads to its process."""

import asyncio
import os
from collections.abc import Container
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple
from urllib.parse import urlsplit

from xmsg.core.messages import Process
from xmsg.harnesses.codex import rpc
from xmsg.harnesses.records import dig, string
from xmsg.system import processes, terminals

TERMINALS_TOOLS = "codex_tui"  # the name of that MCP server
_INPUT_TIME_STEP = 8  # seconds. Linux keeps the time of a terminal's last input no finer, so that it gives no keys away
_KEY_TAKES_EFFECT_WITHIN = 3  # seconds


class Window(NamedTuple):
    terminal: Process | None  # None if it had quit by the time that xmsg looked


async def window_of(server: rpc.Server, thread: str, timeout: float) -> Window | None:
    """None for a thread that no terminal has loaded, such as an editor's."""
    try:
        listing = await server.call(
            "mcpServerStatus/list", timeout, threadId=thread, serverName=TERMINALS_TOOLS, detail="toolsAndAuthOnly"
        )
    except rpc.Rejected:
        return None
    for tools in dig(listing, "data") or ():
        with suppress(ValueError):
            if dig(tools, "name") == TERMINALS_TOOLS and (port := urlsplit(string(tools, "httpUrl")).port):
                return Window(await asyncio.to_thread(_listener, port))
    return None


def in_use(at: float, homes: Container[Path]) -> frozenset[Process]:
    """The terminals of these resolved folders that may have had a key at this time, or have had one since."""
    since = (at - _KEY_TAKES_EFFECT_WITHIN) // _INPUT_TIME_STEP * _INPUT_TIME_STEP
    return frozenset(
        terminal.process
        for terminal in _terminals()
        if terminal.home in homes and terminal.started_at <= at and terminal.input_at >= since and _ports(terminal)
    )


class _Terminal(NamedTuple):
    process: Process
    home: Path
    started_at: float
    input_at: float


def _listener(port: int) -> Process | None:
    newest_first = sorted(_terminals(), key=lambda terminal: -terminal.started_at)
    return next((terminal.process for terminal in newest_first if port in _ports(terminal)), None)


def _terminals() -> list[_Terminal]:
    """Codex's processes that have a terminal device."""
    import psutil

    found = []
    for process in psutil.process_iter():
        with suppress(psutil.Error, OSError):
            is_codex = "codex" in process.name() and process.uids().real == os.getuid()
            if is_codex and (device := terminals.of(process.pid)) and (known := processes.find(process.pid)):
                env = process.environ()
                home = Path(process.cwd(), env.get("CODEX_HOME") or Path(env.get("HOME", ""), ".codex"))
                found.append(_Terminal(known, home.resolve(), process.create_time(), os.stat(device).st_atime))
    return found


def _ports(terminal: _Terminal) -> list[int]:
    """Those that it listens on. This takes over 10 ms for each process, but on macOS only root may ask for all."""
    import psutil

    with suppress(psutil.Error, OSError):
        sockets = psutil.Process(terminal.process.pid).net_connections("tcp")
        return [socket.laddr.port for socket in sockets if socket.status == psutil.CONN_LISTEN]
    return []
