"""The threads that Codex has loaded, as sessions and their subagents."""

import asyncio
import time
from contextlib import suppress
from dataclasses import dataclass, field
from datetime import date
from pathlib import Path

from xmsg.bus.ports import Host
from xmsg.core.addresses import Status
from xmsg.core.harness import Harness, SessionInfo, Subagent
from xmsg.harnesses.codex.home import Holder, Home, Lock, Mode, holder_of, revision
from xmsg.harnesses.codex.rollout import Event, Header, RolloutTail, read_header
from xmsg.harnesses.codex.shared import SharedServer, View
from xmsg.system import processes

CODEX = Harness(
    name="codex",
    label="Codex",
    frames=(
        "# AGENTS.md instructions",
        "<codex_delegation",
        "<collaboration_mode",
        "<environment_context",
        "<hook_prompt",
        "<multi_agent_",
        "<permissions instructions",
        "<skill>",
        "<skills_instructions",
        "<subagent_notification",
        "<turn_aborted",
        "<user_instructions",
        "<user_shell_command",
    ),
    speaks_as_user=True,
    offer_timeout=25,  # outside the shared server, a thread looks at its queue every 10 s
)

SETTLING = 2.0  # seconds after loading in which a thread that tells nothing of itself may yet prove to be a subagent
_RETRY_AFTER = 10.0  # seconds for which a thread is unreachable after a fault
_LAG = 10.0  # seconds by which a rollout may trail the shared server, with a margin
_PAUSED = "its last turn was interrupted, which pauses Codex's queue until the person's next prompt"
_ONE_SHOT = "it is a one-shot run, which would lose the message"
_UNUSED = "outside its shared server, Codex takes no mail until the person's first prompt"


@dataclass(slots=True)
class Thread:
    id: str
    holder: Holder
    loaded_at: float
    files: list[Path] = field(default_factory=list)  # its rollouts, oldest first
    header: Header | None = None
    tail: RolloutTail = field(default_factory=RolloutTail)
    _searched: date | None = None
    _fault: str = ""
    _fault_until: float = 0

    def fail(self, reason: str) -> None:
        """Be unreachable for a while. Only another try can show that the fault is gone."""
        self._fault, self._fault_until = reason, processes.uptime() + _RETRY_AFTER

    async def catch_up(self, home: Home) -> None:
        today = date.today()
        self.files = sorted({*self.files, *home.rollouts(self.id, self._searched)}, key=revision)
        self._searched = today
        if self.files and (not self.header or self.header.fault):
            self.header = read_header(self.files[-1])
        if self.is_behind:
            await asyncio.to_thread(self.tail.catch_up_all, self.files)

    @property
    def is_behind(self) -> bool:
        return bool(self.files) and self.tail.is_behind(self.files[-1])

    def parent(self, view: View) -> str | None:
        """None unless it is a subagent. Empty for one that Codex runs for itself, such as a reviewer of approvals."""
        if self.header and self.header.is_subagent:
            return "" if self.header.session == self.id else self.header.session
        return view.parent or None

    def is_settling(self, view: View) -> bool:
        known = view.status is not Status.UNREACHABLE if self.holder.mode is Mode.SHARED else self.header is not None
        return not known and 0 <= time.time() - self.loaded_at < SETTLING

    def is_running(self, view: View) -> bool:
        if self.holder.mode is Mode.SHARED:
            return view.status in (Status.BUSY, Status.WAITING)
        return self._has_open_turn()

    def _has_open_turn(self) -> bool:
        # A turn that was killed has no end in the rollout, not even after a resume.
        return self.tail.turn is Event.TURN_STARTED and self.tail.turn_at >= self.loaded_at

    def subagent(self, view: View) -> Subagent:
        header = self.header or Header()
        return Subagent(self.id, header.name, header.role, self.is_running(view))

    def info(self, view: View, title: str, subagents: tuple[Subagent, ...] = ()) -> SessionInfo:
        """`view` counts only for a thread on the shared server."""
        status, reason = self._status(view)
        paused = status is Status.IDLE and self.tail.turn is Event.TURN_INTERRUPTED
        folders = (view.cwd, self.tail.cwd, self.header and self.header.cwd)
        return SessionInfo(
            harness=CODEX,
            conversation=self.id,
            process=self.holder.process,
            status=status,
            reason=reason,
            hold=_PAUSED if paused else "",
            title=title,
            cwd=next(filter(None, folders), "" if self.holder.mode is Mode.SHARED else self.holder.cwd),
            prompted=self.tail.prompted,
            is_one_shot=self.holder.mode is Mode.ONE_SHOT,
            subagents=subagents,
        )

    def _status(self, view: View) -> tuple[Status, str]:
        if self.holder.mode is Mode.ONE_SHOT:
            return Status.UNREACHABLE, _ONE_SHOT
        if processes.uptime() < self._fault_until:
            return Status.UNREACHABLE, self._fault
        if self.header and self.header.fault:
            return Status.UNREACHABLE, self.header.fault
        if self.holder.mode is Mode.SHARED:
            # Only the rollout says how a turn ended, and so whether the queue is paused. It may be the later to tell.
            is_early = view.status is Status.IDLE and self._has_open_turn() and processes.uptime() < view.since + _LAG
            return Status.BUSY if is_early else view.status, view.reason
        if not self.header:
            return Status.UNREACHABLE, _UNUSED
        return Status.BUSY if self._has_open_turn() else Status.IDLE, ""


class LoadedThreads:
    """Keeps track of the loaded threads, and reports them."""

    def __init__(self, host: Host, home: Home) -> None:
        self.threads: dict[str, Thread] = {}
        self.sessions: dict[str, SessionInfo] = {}
        self._host, self._home = host, home
        self._outdated = asyncio.Event()
        self.shared = SharedServer(home, self._outdated.set)
        self._unlocked: dict[str, Lock] = {}
        self._reading = asyncio.Lock()

    async def run(self) -> None:
        try:
            async with asyncio.TaskGroup() as tasks:
                tasks.create_task(self.shared.listen())
                tasks.create_task(self.shared.keep_up())
                while True:
                    self._outdated.clear()
                    await self._read_files()
                    self._report()
                    settling = any(one.is_settling(self.shared.view(one.id)) for one in self.threads.values())
                    with suppress(TimeoutError):
                        async with asyncio.timeout(SETTLING / 4 if settling else None):
                            await self._outdated.wait()
        finally:
            self._host.watch((), self._outdated.set)

    async def refresh(self, thread: str = "") -> None:
        """Look at the locks and rollouts, and ask the shared server about this thread, or else about all."""
        known = set(self.threads)
        await self._read_files()
        await self.shared.refresh({thread, *(self.threads.keys() - known)} if thread else list(self.threads))
        self._report()
        if self.threads.keys() != known:
            self._outdated.set()

    def adopt(self, thread: str, holder: Holder) -> None:
        """Count a thread as loaded although it has no lock, as under `codex exec --ephemeral`."""
        self._unlocked[thread] = Lock(holder.process, 0)

    def fail(self, thread: str, reason: str) -> None:
        if thread in self.threads:
            self.threads[thread].fail(reason)
            self._outdated.set()

    def session_of(self, thread: Thread) -> SessionInfo | None:
        """The session that is this thread, or whose subagent it is."""
        parent = thread.parent(self.shared.view(thread.id))
        return self.sessions.get(thread.id if parent is None else parent)

    def is_running(self, thread: str) -> bool:
        return thread in self.threads and self.threads[thread].is_running(self.shared.view(thread))

    async def _read_files(self) -> None:
        async with self._reading:
            self._unlocked = {key: lock for key, lock in self._unlocked.items() if processes.is_alive(lock.holder)}
            found = (self._thread(key, lock) for key, lock in (self._unlocked | await self._home.locks()).items())
            threads = {thread.id: thread for thread in found if thread}
            for thread in threads.values():
                if thread.is_behind:
                    self._host.changed(thread.id)
                await thread.catch_up(self._home)
            self.threads = threads
        self.shared.track([thread.id for thread in threads.values() if thread.holder.mode is Mode.SHARED])
        folders = {thread.files[-1].parent for thread in threads.values() if thread.files}
        today = [self._home.day_folder(date.today())] if threads else []
        self._host.watch([self._home.locks_folder, *folders, *today], self._outdated.set)

    def _thread(self, key: str, lock: Lock) -> Thread | None:
        if (known := self.threads.get(key)) and (known.holder.process, known.loaded_at) == lock:
            return known
        if any(process.pid in self._home.own_servers for process in processes.ancestry(lock.holder.pid)):
            return None  # it is only making the thread, for `start`
        holder = holder_of(lock.holder)
        return Thread(key, holder, lock.taken_at) if holder else None

    def _report(self) -> None:
        views = [(thread, self.shared.view(thread.id)) for thread in self.threads.values()]
        self.sessions = {
            thread.id: thread.info(
                view,
                self._home.name_of(thread.id),
                tuple(child.subagent(its_view) for child, its_view in views if child.parent(its_view) == thread.id),
            )
            for thread, view in views
            if thread.parent(view) is None and (thread.id in self.sessions or not thread.is_settling(view))
        }
        self._host.fault(self.shared.fault)
        self._host.report(list(self.sessions.values()))
