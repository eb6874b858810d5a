"""Ending a process together with all that it has started."""

import asyncio
from collections.abc import Callable
from contextlib import suppress

from xmsg.core.messages import Process
from xmsg.system import processes

_GRACE = 5.0  # seconds for a clean exit
_POLL_INTERVAL = 0.05


async def end(root: Process, is_spared: Callable[[Process], bool] = lambda _: False) -> None:
    """Ask `root` and its descendants to exit, and kill those that do not. One that is spared keeps its own too."""
    import psutil

    def members(process: Process) -> list[tuple[Process, psutil.Process]]:
        with suppress(psutil.Error):
            if processes.is_alive(process) and not is_spared(process):
                handle = psutil.Process(process.pid)  # it signals no other process that gets this pid
                children = filter(None, (processes.find(child.pid) for child in handle.children()))
                return [(process, handle), *(member for child in children for member in members(child))]
        return []

    family = await asyncio.to_thread(members, root)
    for send in (psutil.Process.terminate, psutil.Process.kill):
        for _, handle in family:
            with suppress(psutil.Error):
                send(handle)
        deadline = processes.uptime() + _GRACE
        while any(processes.is_alive(one) for one, _ in family) and processes.uptime() < deadline:  # noqa: ASYNC110
            await asyncio.sleep(_POLL_INTERVAL)
