"""What a Codex server says of the threads that it holds. It alone knows when one waits for an approval."""

import asyncio
import time
from collections import Counter
from collections.abc import Callable, Collection
from contextlib import AbstractAsyncContextManager, nullcontext, suppress
from pathlib import Path
from typing import Any, NamedTuple

from xmsg.bus.ports import Unreachable
from xmsg.core.access import Access
from xmsg.core.addresses import Status
from xmsg.core.errors import quoted
from xmsg.harnesses.codex import rpc
from xmsg.harnesses.codex.notes import FinalAnswers
from xmsg.harnesses.codex.settings import access_in_answer
from xmsg.harnesses.codex.windows import Window, window_of
from xmsg.harnesses.records import dig, string
from xmsg.system import files, processes

_RETRY = 1.0
_TIMEOUT = 5.0
_BROADCASTS = ("thread/started", "thread/status/changed", "thread/name/updated", "thread/closed")
_JOINED = ("thread/goal/cleared", "thread/goal/updated")  # Codex tells everyone a thread's goal when anyone joins it


class View(NamedTuple):
    status: Status
    reason: str = ""
    cwd: str = ""
    parent: str = ""
    since: float = 0  # the uptime at which this status was first seen
    preview: str = ""  # its first prompt
    provider: str = ""


class Loading(NamedTuple):
    """What holds for a thread until it is loaded again."""

    window: Window | None = None
    access: Access | None = None  # only for a thread that has had no turn, whose rollout does not say
    joined_at: float = 0  # when another client last opened it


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
    return View(
        status,
        reason,
        cwd=string(thread, "cwd"),
        parent=string(thread, "parentThreadId"),
        preview=string(thread, "preview"),
        provider=string(thread, "modelProvider"),
    )


class _Connection(NamedTuple):
    server: rpc.Server
    socket: tuple[int, int] | None  # the identity of the file that it was made to
    answers: FinalAnswers


class SharedServer:
    def __init__(self, socket: Path, on_change: Callable[[], None], on_answer: Callable[[str], None]) -> None:
        self.fault = ""
        self._socket, self._on_change, self._on_answer = socket, on_change, on_answer
        self._awaited: set[str] = set()  # the threads whose final answer a note waits for
        self._own_joinings: Counter[str] = Counter()  # by thread, those that Codex has yet to announce
        self._views: dict[str, View | None] = {}
        self._loadings: dict[str, Loading] = {}
        self._loaded_at: dict[str, float] = {}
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

    def loading(self, thread: str) -> Loading:
        return self._loadings.get(thread, Loading())

    def await_answer(self, thread: str, *, is_wanted: bool) -> None:
        if is_wanted != (thread in self._awaited):
            self._awaited ^= {thread}
            self._outdated.set()

    def is_answering(self, thread: str) -> bool:
        """Known only after `await_answer`."""
        return bool(self._listening and thread in self._listening.answers.under_way)

    def track(self, loaded_at: dict[str, float]) -> None:
        """These are the threads that it holds now, and when it loaded each."""
        if loaded_at != self._loaded_at:
            kept = {thread for thread, at in loaded_at.items() if self._loaded_at.get(thread) == at}
            self._views = {thread: self._views[thread] if thread in kept else None for thread in loaded_at}
            self._loadings = {thread: loading for thread, loading in self._loadings.items() if thread in kept}
            self._loaded_at = loaded_at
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
                await self._follow_answers()
                self._on_change()

    async def _follow_answers(self) -> None:
        if self._listening:
            busy = {thread for thread in self._awaited if self.view(thread).status in (Status.BUSY, Status.WAITING)}
            self._own_joinings.update(busy - self._listening.answers.joined)
            with suppress(OSError):  # `_listen` connects again
                await self._listening.answers.follow(busy)

    async def _listen(self) -> None:
        while True:
            with suppress(Unreachable, OSError):  # `_keep_up` finds out why
                socket = files.identity(self._socket)
                async with rpc.shared(self._socket) as server:
                    self._listening = _Connection(server, socket, answers := FinalAnswers(server))
                    self._own_joinings.clear()
                    self._outdated.set()
                    while True:
                        await self._take_notification(server, answers)
            self._outdated.set()
            await asyncio.sleep(_RETRY)

    async def _take_notification(self, server: rpc.Server, answers: FinalAnswers) -> None:
        message = await server.news()
        method, thread = message.get("method"), string(message, "params", "threadId")
        if answers.hear(message):
            self._on_answer(thread)
        elif method in _BROADCASTS:
            self._outdated.set()
        elif method in _JOINED and not dig(message, "params", "turnId"):
            self._note_joining(thread)
        elif method == "turn/started" and thread not in answers.joined:
            # Codex subscribes every client to each new subagent, and does not unload a thread that has a subscriber.
            with suppress(rpc.Rejected):
                await server.call("thread/unsubscribe", threadId=thread)

    def _note_joining(self, thread: str) -> None:
        if self._own_joinings[thread]:
            self._own_joinings[thread] -= 1
        elif thread in self._loadings:  # until xmsg has asked how it was loaded, this comes of the loading itself
            self._loadings[thread] = self._loadings[thread]._replace(joined_at=time.time())
            self._on_change()

    async def _look(self, threads: Collection[str]) -> None:
        fault_before = self.fault
        async with self._looking:
            if self.fault and not fault_before:  # found out while this call waited its turn
                return
            loaded_at = self._loaded_at
            try:
                async with self.connection() as server:
                    views = {thread: await _read(server, thread) for thread in threads}
                    loadings = {
                        thread: await _ask_loading(server, thread, view)
                        for thread, view in views.items()
                        if thread not in self._loadings and view.status is not Status.UNREACHABLE and not view.parent
                    }
            except Unreachable as error:
                self.fault = str(error)
            except OSError as error:
                self.fault = f"Codex's shared server does not answer ({error})"
            else:
                self.fault = ""
                for thread, view in views.items():
                    if (thread, loaded_at.get(thread)) in self._loaded_at.items():  # else it was loaded anew meanwhile
                        self._views[thread] = _updated(self._views[thread], view)
                        if thread in loadings:
                            self._loadings[thread] = loadings[thread]
        if self.fault and not fault_before:
            self._outdated.set()


def _updated(old: View | None, new: View) -> View:
    return new._replace(since=old.since if old and old.status is new.status else processes.uptime())


async def _read(server: rpc.Server, thread: str) -> View:
    try:
        return view_of(dig(await server.call("thread/read", _TIMEOUT, threadId=thread), "thread"))
    except rpc.Rejected as error:
        return View(Status.UNREACHABLE, str(error))


async def _ask_loading(server: rpc.Server, thread: str, view: View) -> Loading:
    window = await window_of(server, thread, _TIMEOUT)
    is_unused = not view.preview and view.status is Status.IDLE
    return Loading(window, await _ask_access(server, thread) if is_unused and window and window.terminal else None)


async def _ask_access(server: rpc.Server, thread: str) -> Access | None:
    """Only joining a thread tells its settings, and that needs a rollout, which reading its turns makes.

    From then on Codex records each change to them there.
    """
    with suppress(rpc.Rejected):
        await server.call("thread/read", _TIMEOUT, threadId=thread, includeTurns=True)
        joined = await server.call("thread/resume", _TIMEOUT, threadId=thread, excludeTurns=True)
        await server.call("thread/unsubscribe", _TIMEOUT, threadId=thread)
        return access_in_answer(joined)
    return None
