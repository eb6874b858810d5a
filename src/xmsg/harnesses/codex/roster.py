"""Keeps the bus told of the loaded threads and their subagents."""

import asyncio
from collections.abc import Callable
from contextlib import suppress
from datetime import date
from pathlib import Path

from xmsg.bus.ports import Host, SubagentEvent
from xmsg.core.harness import SessionInfo
from xmsg.harnesses.codex import holders
from xmsg.harnesses.codex.holders import Holder, Mode
from xmsg.harnesses.codex.home import Home, Lock
from xmsg.harnesses.codex.rollout import Origin
from xmsg.harnesses.codex.shared import SharedServer
from xmsg.harnesses.codex.threads import SETTLING, Thread
from xmsg.system import processes


class Roster:
    def __init__(self, host: Host, home: Home) -> None:
        self.threads: dict[str, Thread] = {}
        self.infos: dict[str, SessionInfo] = {}
        self._host, self._home = host, home
        self._stirred = asyncio.Event()
        self.shared = SharedServer(home, self._stirred.set)
        self._unlocked: dict[str, Lock] = {}
        self._watches: dict[Path, Callable[[], None]] = {}
        self._reading = asyncio.Lock()

    async def run(self) -> None:
        try:
            async with asyncio.TaskGroup() as tasks:
                tasks.create_task(self.shared.listen())
                tasks.create_task(self.shared.keep_up())
                while True:
                    self._stirred.clear()
                    await self._read_files()
                    self._report()
                    settling = any(one.is_settling(self.shared.view(one.id)) for one in self.threads.values())
                    with suppress(TimeoutError):
                        async with asyncio.timeout(SETTLING / 4 if settling else None):
                            await self._stirred.wait()
        finally:
            self._watch(set())

    async def refresh(self, thread: str = "") -> None:
        """Look at the locks and rollouts, and ask the shared server about this thread, or else about all."""
        known = set(self.threads)
        await self._read_files()
        await self.shared.refresh({thread, *(self.threads.keys() - known)} if thread else list(self.threads))
        self._report()
        if self.threads.keys() != known:
            self._stirred.set()

    def adopt(self, thread: str, holder: Holder) -> None:
        """Count a thread as loaded although it has no lock, as under `codex exec --ephemeral`."""
        self._unlocked[thread] = Lock(holder.process, 0)

    def fail(self, thread: str, reason: str) -> None:
        if thread in self.threads:
            self.threads[thread].fail(reason)
            self._stirred.set()

    def session_of(self, thread: Thread) -> SessionInfo | None:
        """The session that is this thread, or whose subagent it is."""
        parent = thread.parent(self.shared.view(thread.id))
        return self.infos.get(thread.id if parent is None else parent)

    def is_running(self, thread: str) -> bool:
        return thread in self.threads and self.threads[thread].is_running(self.shared.view(thread))

    async def _read_files(self) -> None:
        async with self._reading:
            self._unlocked = {key: lock for key, lock in self._unlocked.items() if processes.is_alive(lock.holder)}
            found = (self._thread(key, lock) for key, lock in (self._unlocked | self._home.locks()).items())
            threads = {thread.id: thread for thread in found if thread}
            for thread in threads.values():
                if thread.tail.is_behind(thread.files):
                    self._host.changed(thread.id)
                await thread.catch_up(self._home)
            self.threads = threads
        self.shared.track([thread.id for thread in threads.values() if thread.holder.mode is Mode.SHARED])
        folders = {thread.files[-1].parent for thread in threads.values() if thread.files}
        self._watch({self._home.locks_folder, *folders, *([self._home.day_folder(date.today())] if threads else [])})

    def _thread(self, key: str, lock: Lock) -> Thread | None:
        if (known := self.threads.get(key)) and (known.holder.process, known.loaded_at) == lock:
            return known
        if any(process.pid in self._home.own_servers for process in processes.ancestry(lock.holder.pid)):
            return None  # it is only making the thread, for `start`
        holder = holders.describe(lock.holder)
        return Thread(key, holder, lock.taken_at) if holder else None

    def _watch(self, folders: set[Path]) -> None:
        for folder in self._watches.keys() - folders:
            self._watches.pop(folder)()
        for folder in folders - self._watches.keys():
            self._watches[folder] = self._host.watch(folder, self._stirred.set)

    def _report(self) -> None:
        views = [(thread, self.shared.view(thread.id)) for thread in self.threads.values()]
        self.infos = {
            thread.id: thread.info(view, self._home.name_of(thread.id))
            for thread, view in views
            if thread.parent(view) is None and (thread.id in self.infos or not thread.is_settling(view))
        }
        self._host.fault(self.shared.fault)
        self._host.report(list(self.infos.values()))
        for key, info in self.infos.items():
            children = [(thread, thread.is_running(view)) for thread, view in views if thread.parent(view) == key]
            self._report_subagents(info, children)

    def _report_subagents(self, parent: SessionInfo, children: list[tuple[Thread, bool]]) -> None:
        known = {subagent.id: subagent for subagent in self._host.subagents(parent)}
        for child, running in children:
            origin, before = child.origin or Origin(), known.pop(child.id, None)
            if not before or before.active != running:
                event = SubagentEvent.START if running else SubagentEvent.STOP
                self._host.subagent(parent, event, child.id, agent_type=origin.role)
            if origin.name and not (before and before.name):
                self._host.subagent(parent, SubagentEvent.BIND, child.id, name=origin.name, agent_type=origin.role)
        for closed in known.values():
            if closed.active:
                self._host.subagent(parent, SubagentEvent.STOP, closed.id)
