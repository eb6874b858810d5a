"""The threads that Codex has loaded, in all of its folders."""

import asyncio
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from datetime import date
from itertools import chain
from pathlib import Path

from xmsg.bus.ports import Host
from xmsg.core.addresses import Status
from xmsg.core.harness import SessionInfo, Subagent
from xmsg.core.messages import Process
from xmsg.harnesses.codex import windows
from xmsg.harnesses.codex.home import Holder, Home, Lock, holder_of
from xmsg.harnesses.codex.screens import Screens
from xmsg.harnesses.codex.shared import SharedServer
from xmsg.harnesses.codex.thread import CODEX, SETTLING, Thread
from xmsg.harnesses.folders import Folders
from xmsg.system import processes


class LoadedThreads:
    """Keeps track of the loaded threads, and reports them."""

    def __init__(self, host: Host) -> None:
        self.threads: dict[str, Thread] = {}
        self.holders: set[Process] = set()
        self.sessions: dict[str, SessionInfo] = {}
        self.reopening: set[str] = set()  # the threads that `start` is about to load again
        self._host = host
        self.folders = Folders(CODEX.name)
        self.homes: list[Home] = []  # the first is the daemon's own
        self._by_path: dict[Path, Home] = {}
        self._servers: dict[Path, SharedServer] = {}  # by socket. One that holds no thread is left alone
        self._outdated = asyncio.Event()
        self._unlocked: dict[str, Lock] = {}
        self._reading = asyncio.Lock()
        self._screens = Screens(self._terminals_in_use, processes.is_alive)
        self._exit_watches: dict[Process, Callable[[], None]] = {}  # on the terminals, each with what ends it
        self.find_homes()

    async def run(self) -> None:
        running: dict[SharedServer, asyncio.Task[None]] = {}
        self.folders.watch(self._host, self.find_homes)
        self.find_homes()
        try:
            async with asyncio.TaskGroup() as tasks:
                while True:
                    self._outdated.clear()
                    await self._read_files()
                    for server in running.keys() - self._servers.values():
                        running.pop(server).cancel()
                    for server in set(self._servers.values()) - running.keys():
                        running[server] = tasks.create_task(server.run())
                    self._report()
                    settling = any(thread.is_settling() for thread in self.threads.values())
                    loading = any(home.expects_lock for home in self.homes)
                    with suppress(TimeoutError):
                        async with asyncio.timeout(SETTLING / 4 if settling or loading else None):
                            await self._outdated.wait()
        finally:
            self._host.watch((), self._outdated.set)
            self._watch_terminals(set())

    async def refresh(self, thread: str = "") -> None:
        """Look at the locks and rollouts, and ask the servers about this thread, or else about all."""
        known, servers = set(self.threads), dict(self._servers)
        await self._read_files()
        if self.threads.keys() != known or self._servers != servers:
            self._outdated.set()
        wanted = {thread, *(self.threads.keys() - known)} if thread else set(self.threads)
        await asyncio.gather(*(server.refresh(wanted) for server in self._servers.values()))
        self._report()

    def find_homes(self) -> None:
        self.homes = [self.home_at(path) for path in self.folders.all()]
        self._outdated.set()

    def home_at(self, path: Path) -> Home:
        if path not in self._by_path:
            self._by_path[path] = Home(path)
        return self._by_path[path]

    def home_of(self, thread: str) -> Home:
        """The folder that has this thread, or else the daemon's own."""
        if thread in self.threads:
            return self.threads[thread].home
        keeping = (home for home in self.homes if home.rollouts(thread) or home.archived_rollouts(thread))
        return next(keeping, self.homes[0])

    def adopt(self, thread: str, holder: Holder) -> None:
        """Count a thread as loaded although it has no lock, as under `codex exec --ephemeral`."""
        self._unlocked[thread] = Lock(holder.process, 0)

    def fail(self, thread: Thread, reason: str) -> None:
        thread.fail(reason)
        self._outdated.set()

    def session_of(self, thread: Thread) -> SessionInfo | None:
        """The session that is this thread, or whose subagent it is."""
        parent = thread.parent()
        return self.sessions.get(thread.id if parent is None else parent)

    async def _read_files(self) -> None:
        async with self._reading:
            homes = self.homes
            self._unlocked = {key: lock for key, lock in self._unlocked.items() if processes.is_alive(lock.holder)}
            locks = {key: (homes[0], lock) for key, lock in self._unlocked.items()}
            for home in homes:
                locks |= {key: (home, lock) for key, lock in (await home.locks()).items()}
            threads = {key: thread for key, found in locks.items() if (thread := self._thread(key, *found))}
            for thread in threads.values():
                if thread.is_behind:
                    self._host.changed(thread.id)
                await thread.catch_up()
            self.threads.clear()  # followers keep this mapping
            self.threads.update(threads)
            self.holders = {thread.holder.process for thread in threads.values()}
            for socket, server in list(self._servers.items()):
                server.track(
                    held := {key: thread.loaded_at for key, thread in threads.items() if thread.server is server}
                )
                if not held:
                    del self._servers[socket]
        folders = {thread.files[-1].parent for thread in threads.values() if thread.files}
        today = {thread.home.day_folder(date.today()) for thread in threads.values()}
        self._host.watch([*(home.locks_folder for home in homes), *folders, *today], self._outdated.set)

    def _thread(self, key: str, home: Home, lock: Lock) -> Thread | None:
        if (known := self.threads.get(key)) and (known.holder.process, known.loaded_at) == lock:
            return known
        if any(process.pid in home.own_servers for process in processes.ancestry(lock.holder.pid)):
            return None  # it is only making the thread, for `start`
        if not (holder := holder_of(lock.holder)):
            return None
        thread = Thread(key, home, holder, lock.taken_at, is_reopened=key in self.reopening)
        if socket := holder.socket_in(home):
            thread.server = self._servers.setdefault(
                socket, SharedServer(socket, self._outdated.set, self._host.changed)
            )
        return thread

    def _report(self) -> None:
        parents = {key: thread.parent() for key, thread in self.threads.items()}
        children: dict[str, list[Subagent]] = {}
        for key, parent in parents.items():
            if parent:
                children.setdefault(parent, []).append(self.threads[key].subagent())
        known = [
            thread
            for key, thread in self.threads.items()
            if parents[key] is None and (key in self.sessions or not thread.is_settling())
        ]
        left, self.sessions = self._left(known), {}
        for thread in known:
            info = thread.info(thread.view, thread.home.name_of(thread.id), tuple(children.get(thread.id, ())))
            if thread.id not in left:
                self.sessions[thread.id] = info
            elif info.status is Status.BUSY:  # Codex finishes the turn, whose answer someone may be waiting for
                self.sessions[thread.id] = replace(info, takes_urgent=False)
        self.reopening -= self.sessions.keys()
        self._host.fault(next((server.fault for server in self._servers.values() if server.fault), ""))
        self._host.report(list(self.sessions.values()))

    def _left(self, threads: list[Thread]) -> set[str]:
        """The threads that need a terminal, and that none is known to show."""
        self._screens.update({thread.id: thread.signs for thread in threads if not thread.holder.serves_worker})
        showing = {thread.id: self._screens.showing(thread.id) for thread in threads if thread.window}
        self._watch_terminals(set().union(*chain.from_iterable(showing.values())))
        return {key for key, sightings in showing.items() if not sightings}

    def _terminals_in_use(self, at: float) -> frozenset[Process]:
        """A terminal that uses some other folder cannot show any of these threads."""
        return windows.in_use(at, {home.path.resolve() for home in self.homes})

    def _watch_terminals(self, terminals: set[Process]) -> None:
        for terminal in self._exit_watches.keys() - terminals:
            self._exit_watches.pop(terminal)()
        for terminal in terminals - self._exit_watches.keys():
            self._exit_watches[terminal] = processes.on_exit(terminal, self._outdated.set)
