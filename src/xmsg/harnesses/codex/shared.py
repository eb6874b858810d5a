"""What a Codex server says of the threads that it holds. It alone knows when one waits for an approval."""

import asyncio
from collections.abc import Callable, Collection
from contextlib import AbstractAsyncContextManager, nullcontext, suppress
from pathlib import Path
from typing import Any, NamedTuple

from xmsg.bus.ports import Unreachable
from xmsg.core.addresses import Status
from xmsg.core.errors import quoted
from xmsg.harnesses.codex import rpc
from xmsg.harnesses.records import dig, string
from xmsg.system import files, processes

_RETRY = 1.0
_TIMEOUT = 5.0
_BROADCASTS = ("thread/started", "thread/status/changed", "thread/name/updated", "thread/closed")


class View(NamedTuple):
    status: Status
    reason: str = ""
    cwd: str = ""
    parent: str = ""
    since: float = 0  # the uptime at which this status was first seen


def view_of(thread: Any) -> View:
    """Interpret the `thread` that `thread/read` returns."""
    reason = ""
    match dig(thread, "status"):
        case {"type": "idle" | "systemError"}:  # after a failed turn it still takes messages
            status = Status.IDLE
        case {"type": "active", "activeFlags": list(flags)} if "waitingOnApproval" in flags:
            status, reason = Status.WAITING, "an approval"
        case {"type": "active", "activeFlags": list(flags)} if "waitingOnUserInput" in flags:
            status, reason = Status.WAITING, "an answer"
        case {"type": "active"}:
            status = Status.BUSY
        case {"type": "notLoaded"}:
            status, reason = Status.UNREACHABLE, "Codex is loading or closing it"
        case unknown:
            status, reason = Status.UNREACHABLE, f"Codex gives a status that xmsg does not know: {quoted(str(unknown))}"
    return View(status, reason, string(thread, "cwd"), string(thread, "parentThreadId"))


class _Connection(NamedTuple):
    server: rpc.Server
    socket: tuple[int, int] | None  # the identity of the file that it was made to


class SharedServer:
    def __init__(self, socket: Path, on_change: Callable[[], None]) -> None:
        self.fault = ""
        self._socket, self._on_change = socket, on_change
        self._views: dict[str, View | None] = {}
        self._outdated = asyncio.Event()
        self._looking = asyncio.Lock()  # or an older answer could replace a newer
        self._listening: _Connection | None = None

    def connection(self) -> AbstractAsyncContextManager[rpc.Server]:
        """The one that is listened on, if it still leads to the server: a new one takes longer than most calls."""
        if (held := self._listening) and held.server.is_open and held.socket == files.identity(self._socket):
            return nullcontext(held.server)
        return rpc.shared(self._socket)

    def view(self, thread: str) -> View:
        view = self._views.get(thread) or View(Status.UNREACHABLE, "Codex has not yet said how it is")
        return view._replace(status=Status.UNREACHABLE, reason=self.fault) if self.fault else view

    def track(self, threads: Collection[str]) -> None:
        """These are the threads that it holds now."""
        if set(threads) != self._views.keys():
            self._views = {thread: self._views.get(thread) for thread in threads}
            self._outdated.set()

    async def refresh(self, threads: Collection[str]) -> None:
        """Ask now, unless it is known not to answer: then only `run` waits for it."""
        if not self.fault and (held := [thread for thread in threads if thread in self._views]):
            try:
                await self._look(held)
            except asyncio.CancelledError:  # the caller's timeout is shorter than it takes to find a fault
                self._outdated.set()
                raise

    async def run(self) -> None:
        async with asyncio.TaskGroup() as tasks:
            tasks.create_task(self._listen())
            tasks.create_task(self._keep_up())

    async def _keep_up(self) -> None:
        while True:
            settled = all(self.view(thread).status is not Status.UNREACHABLE for thread in self._views)
            with suppress(TimeoutError):
                async with asyncio.timeout(None if settled else _RETRY):
                    await self._outdated.wait()
            self._outdated.clear()
            if self._views:
                await self._look(list(self._views))
                self._on_change()

    async def _listen(self) -> None:
        while True:
            with suppress(Unreachable, OSError):  # `_keep_up` finds out why
                socket = files.identity(self._socket)
                async with rpc.shared(self._socket) as server:
                    self._listening = _Connection(server, socket)
                    self._outdated.set()
                    while True:
                        await self._take_notification(server)
            self._outdated.set()
            await asyncio.sleep(_RETRY)

    async def _take_notification(self, server: rpc.Server) -> None:
        message = await server.news()
        if message.get("method") in _BROADCASTS:
            self._outdated.set()
        elif message.get("method") == "turn/started":
            # Codex subscribes every client to each new subagent, and does not unload a thread that has a subscriber.
            with suppress(rpc.Rejected):
                await server.call("thread/unsubscribe", threadId=dig(message, "params", "threadId"))

    async def _look(self, threads: Collection[str]) -> None:
        fault_before = self.fault
        async with self._looking:
            if self.fault and not fault_before:  # found out while this call waited its turn
                return
            try:
                async with self.connection() as server:
                    views = {thread: await _read(server, thread) for thread in threads}
            except Unreachable as error:
                self.fault = str(error)
            except OSError as error:
                self.fault = f"Codex's shared server does not answer ({error})"
            else:
                self.fault = ""
                self._views = {thread: _updated(view, views.get(thread)) for thread, view in self._views.items()}
        if self.fault and not fault_before:
            self._outdated.set()


def _updated(old: View | None, new: View | None) -> View | None:
    if not new:
        return old
    return new._replace(since=old.since if old and old.status is new.status else processes.uptime())


async def _read(server: rpc.Server, thread: str) -> View:
    try:
        return view_of(dig(await server.call("thread/read", _TIMEOUT, threadId=thread), "thread"))
    except rpc.Rejected as error:
        return View(Status.UNREACHABLE, str(error))
