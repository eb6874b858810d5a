"""Which threads a person can see.

Codex keeps a thread loaded, and runs its queue, after its terminal has quit or has moved on with /new, /resume or
/fork. It does not say which thread is on screen. But each terminal serves tools of its own to the threads that it
loads, on a port that leads to its process. Of one terminal's threads, the one that it turned to last is on screen.
"""

import asyncio
import os
from contextlib import suppress
from typing import NamedTuple
from urllib.parse import urlsplit

from xmsg.core.messages import Process
from xmsg.harnesses.codex import rpc
from xmsg.harnesses.records import dig, string
from xmsg.system import processes

TERMINALS_TOOLS = "codex_tui"  # the name of that MCP server


class Window(NamedTuple):
    terminal: Process | None  # None if it had quit by the time that xmsg looked

    @property
    def is_open(self) -> bool:
        return bool(self.terminal and processes.is_alive(self.terminal))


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


def _listener(port: int) -> Process | None:
    """Asked of each of Codex's processes, since on macOS only root may list all sockets."""
    import psutil

    for process in psutil.process_iter():
        with suppress(psutil.Error, OSError):
            if "codex" in process.name() and process.uids().real == os.getuid():
                sockets = process.net_connections("tcp")
                if any(socket.status == psutil.CONN_LISTEN and socket.laddr.port == port for socket in sockets):
                    return processes.find(process.pid)
    return None
