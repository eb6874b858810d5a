"""The sessions that xmsg opens: `start` and `close`."""

import asyncio
import tempfile
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple
from weakref import WeakValueDictionary

from xmsg.bus.accept import Acceptor, Sent, Submission
from xmsg.bus.adapters import Adapters
from xmsg.bus.context import Context
from xmsg.bus.directory import Caller, Directory, located
from xmsg.bus.endings import Endings
from xmsg.bus.launches import Attempt, Launches, own_launcher
from xmsg.bus.ports import Adapter, Launch, Started, Unreachable
from xmsg.bus.sessions import Session, SessionChange, Sessions
from xmsg.bus.start_checks import Places, StartChecks, StartOptions
from xmsg.client import shipped
from xmsg.core.addresses import Address, Kind, Party, Recipient, Status
from xmsg.core.errors import Code, Refusal, quoted
from xmsg.core.grants import Grant
from xmsg.core.messages import Message, Process
from xmsg.store.names import Start
from xmsg.system import processes, worktrees
from xmsg.system.git import checkout

__all__ = ["Closed", "Opened", "StartOptions", "Workers"]

_CONSULTANTS = "consult"  # the adapter that runs every harness's read-only sessions
_PLUGINS = "plugin"  # the adapter that knows a harness only once its plugin has attached


class Opened(NamedTuple):
    session: Recipient
    sent: Sent
    attach: str
    blocked: str = ""
    left_behind: Sequence[str] = ()  # as in `worktrees.Made`
    faults: Sequence[str] = ()


class Closed(NamedTuple):
    session: Recipient
    requests: list[Message]  # those that were open
    uncommitted: Sequence[str] = ()  # in its worktree


class Workers:
    def __init__(
        self,
        context: Context,
        adapters: Adapters,
        sessions: Sessions,
        directory: Directory,
        acceptor: Acceptor,
        endings: Endings,
        on_change: Callable[[SessionChange], None],
    ) -> None:
        self._context = context
        self._names = context.store.names
        self._adapters = adapters
        self._sessions = sessions
        self._directory = directory
        self._acceptor = acceptor
        self._endings = endings
        self._on_change = on_change
        self._places = Places(context.store.database.file.parent)
        self._checks = StartChecks(context, sessions, acceptor, self._places)
        self._launches = Launches(context, self._end_unfinished)
        self._locks: WeakValueDictionary[str, asyncio.Lock] = WeakValueDictionary()
        self._launching = 0

    # Starting

    async def start(self, task: Submission, options: StartOptions) -> Opened:
        """Open a session, with the task as its first message. One that is resumed needs none. Raises Refusal."""
        call = f"{task.caller.address} {task.key}" if task.key else ""
        await self._launches.recovered()
        async with self._lock(options.resume.address.name if options.resume else call):
            if sent := await self._acceptor.repeated(task):
                party = sent.messages[0][0].recipient
                earlier = self._names.start(party.address.name)
                return Opened(self._locate(party), sent, earlier.attach if earlier else "")
            try:
                launch = self._checks.launch_for(task, options)
                await self._adapter(launch.harness).check_start(launch)
            except Refusal as refusal:
                await self._acceptor.tell_of_refusal(task.caller.party, [], refusal)
                raise
            await self._end_remains(launch)
            with self.place():
                async with self._launches.attempt(launch, call) as attempt:
                    made = await self._make_folder(launch, options, attempt)
                    launch = launch._replace(cwd=made.cwd, note=attempt.note)
                    opened = await self._open(task, self._starter(task, options), launch, attempt)
            return opened._replace(left_behind=made.left_behind, faults=made.faults)

    @contextmanager
    def place(self) -> Iterator[None]:
        """Hold one of the places under `start.limit` while a session is launched. Raises Refusal."""
        running = self._launching + sum(
            bool(self._sessions.is_live(start.conversation) or (start.process and processes.is_alive(start.process)))
            for start in self._names.open_starts()
        )
        limit = self._context.settings.start.limit
        if running >= limit:
            detail = f"{running} sessions that xmsg started are still running, and `start.limit` is {limit}."
            raise Refusal(Code.DENIED, detail, "Send the task to one of them, or `close` one.")
        self._launching += 1
        try:
            yield
        finally:
            self._launching -= 1

    def recover(self) -> None:
        """Take back the starts that the last daemon left unfinished."""
        self._launches.recover()

    def session_arrived(self, address: Address) -> None:
        start = self._names.start(address.name)
        if not start or start.is_taken or start.access is Grant.READ_ONLY:
            return
        has_ended = start.is_closed or bool(start.process and not processes.is_alive(start.process))
        if not has_ended and start.blocked:
            self._save(start._replace(blocked=""))
        elif has_ended and not (self._lock(address.name).locked() or self._launches.is_opening(address.name)):
            # No resume is under way, so the person has opened it again. It takes no worker's place, and is not closed.
            self._save(start._replace(is_closed=True, is_taken=True))

    async def _end_remains(self, launch: Launch) -> None:
        """Part of a worker can outlive its conversation, as Codex's terminal outlives a server that was killed."""
        earlier = self._names.start(launch.resume)
        if earlier and not earlier.is_closed and earlier.process and processes.is_alive(earlier.process):
            await self._end_worker(launch.harness, earlier)

    async def _make_folder(self, launch: Launch, options: StartOptions, attempt: Attempt) -> worktrees.Made:
        if options.worktree:
            # git cannot add two worktrees to one repository at once.
            async with self._lock(checkout(str(launch.cwd)).repository):
                plan = await worktrees.plan(launch.launcher, options.worktree, self._places.worktrees)
                await attempt.note_worktree(plan)
                return await worktrees.add(launch.launcher, plan)
        if options.needs_folder:
            self._places.tasks.mkdir(exist_ok=True)
            return worktrees.Made(Path(tempfile.mkdtemp(prefix="task-", dir=self._places.tasks)))
        return worktrees.Made(launch.cwd)

    def _starter(self, task: Submission, options: StartOptions) -> Address:
        """A worker that the person asks again in an agent's name stays whose it was."""
        earlier = self._names.start(options.resume.address.name) if options.resume else None
        if earlier and not earlier.is_taken and task.caller.party != options.caller.party:
            return earlier.starter
        return options.caller.address

    async def _open(self, task: Submission, starter: Address, launch: Launch, attempt: Attempt) -> Opened:
        try:
            started = await self._adapter(launch.harness).start(launch)
        except Unreachable as error:
            detail = f"{self._adapters.harness(launch.harness).label} did not start: {error}"
            raise Refusal(Code.UNAVAILABLE, detail, "Run `xmsg doctor`.") from error
        await attempt.note(started)

        # The worker and its task are stored in one batch, so nothing may be awaited from here to the send.
        party = Party(Address(started.conversation), Kind.SESSION, launch.harness, launch.title)
        is_live = self._sessions.is_live(started.conversation)
        if not (launch.resume or is_live):
            self._names.remember(party, str(launch.cwd), self._context.calendar())
        start = Start(
            started.conversation,
            starter,
            f"xmsg attach {self._context.show(party.address)}" if started.terminal else started.attach,
            started.handle,
            started.process,
            access=launch.access,
            terminal=started.terminal,
            blocked="" if is_live else started.blocked,
            declined=started.declined,
            path=launch.path,
        )
        self._save(start)
        attempt.keep()
        sent = await self._acceptor.send(task, [party]) if task.text else Sent()
        await self._context.store.batch.stored()
        blocked = started.blocked and f"{started.blocked}; to answer, run: {start.attach}"
        return Opened(self._locate(party), sent, start.attach, blocked)

    async def _end_unfinished(self, harness: str, started: Started) -> None:
        """For a start that failed or was cut off, perhaps only as its task was sent."""
        start = self._names.start(started.conversation)
        adapter = self._adapter(harness) if self._adapters.serving(harness) else self._adapters.named(_PLUGINS)
        await self._end(adapter, harness, started)
        if start and start.process == started.process:
            self._save(start._replace(is_closed=True))

    # Closing

    async def close(self, caller: Caller, target: Party, *, remove: bool = False, path: str = "") -> Closed:
        """End a session that xmsg started, and with `remove` its worktree. `path` has git. Raises Refusal."""
        # Half a close would leave a harness in the middle of its own steps, so a cancelled call does not stop it.
        return await asyncio.shield(self._close(caller, target, remove, path))

    async def _close(self, caller: Caller, target: Party, remove: bool, path: str) -> Closed:
        name = target.address.name
        async with self._lock(name):
            start = await self._closable(caller, target)
            worktree = self._places.worktree_of(self._locate(target).cwd)
            if remove and not worktree:
                detail = f"{self._context.show(target.address)} is in no worktree that xmsg made."
                raise Refusal(Code.BAD_REQUEST, detail, "Leave `remove` out.")
            async with self._endings.closing(name, f"{self._context.show(caller.address)} closed it") as requests:
                if not start.is_closed:
                    await self._end_worker(target.harness, start)
            await self._context.store.batch.stored()
            closed = Closed(self._locate(target), requests)
            if not (worktree and worktree.exists()):
                return closed
            if not remove:
                return closed._replace(uncommitted=await worktrees.uncommitted(own_launcher(path), worktree))
            self._check_vacant(worktree)
            await worktrees.remove(own_launcher(path), worktree)
            return closed

    async def _closable(self, caller: Caller, target: Party) -> Start:
        shown = self._context.show(target.address)
        is_conversation = target.kind is Kind.SESSION and target.address.fork == 1
        start = self._names.start(target.address.name) if is_conversation else None
        if not start or (start.is_closed and self._sessions.is_live(start.conversation)):
            raise Refusal(Code.DENIED, f"xmsg did not start {shown}.", "Only its person can end it, in that session.")
        if caller.is_user:
            return start
        known = self._names.get(start.starter.name)
        starter = await self._directory.continued(known.party) if known else None
        if not (starter and starter.address.name == caller.address.name):
            detail = f"{shown} was started by {self._context.show(start.starter)}."
            raise Refusal(Code.DENIED, detail, "Only its starter or the person can close it.")
        if await self._is_in_persons_turn(target.address):
            detail = f"{shown} is working on a prompt that the person typed there."
            raise Refusal(Code.CONFLICT, detail, "Close it once it is idle, or leave that to your user.")
        return start

    async def _is_in_persons_turn(self, address: Address) -> bool:
        if not (session := self._sessions.heir(address)):
            return False
        await self._adapters.refresh(session)
        cause = self._context.store.chains.cause(session.address)
        return bool(cause and cause.is_typed and session.info.status is not Status.IDLE)

    async def _end_worker(self, harness: str, start: Start) -> None:
        adapter = self._adapters.named(_CONSULTANTS) if start.access is Grant.READ_ONLY else self._adapter(harness)
        started = Started(start.conversation, start.attach, process=start.process, handle=start.handle)
        if not self._has_moved_on(start):
            await self._end(adapter, harness, started)
        elif self._sessions.is_live(start.conversation):
            await self._end(adapter, harness, started._replace(process=None))
        self._save(start._replace(is_closed=True))

    async def _end(self, adapter: Adapter, harness: str, started: Started) -> None:
        session = self._sessions.heir(Address(started.conversation))
        try:
            await adapter.close(harness, started, session.info if session else None)
        except Unreachable as error:
            raise Refusal(Code.UNAVAILABLE, f"It was not closed: {error}.", "Try again.") from error

    def _has_moved_on(self, start: Start) -> bool:
        """The person has opened another conversation in its window, as with /clear. That process is now theirs."""
        return any(
            session.address.name != start.conversation
            and not session.info.is_one_shot
            and not self._names.start(session.address.name)
            and _runs_under(session, start.process)
            for session in self._sessions
        )

    def _check_vacant(self, worktree: Path) -> None:
        for session in self._sessions:
            if self._places.worktree_of(session.info.cwd) == worktree:
                detail = f"It is closed, but {self._context.show(session.address)} is still open in its worktree."
                raise Refusal(Code.CONFLICT, detail, "Remove it again once that session has ended.")

    # Both

    def _lock(self, subject: str) -> asyncio.Lock:
        """One for each conversation, repeated call or repository. With no subject, one that nobody shares."""
        return self._locks.setdefault(subject, asyncio.Lock()) if subject else asyncio.Lock()

    def _adapter(self, harness: str) -> Adapter:
        if not (found := self._adapters.serving(harness)):
            known = shipped.startable()
            raise Refusal(Code.NOT_FOUND, f"xmsg knows no harness called {quoted(harness)}.", f"Use one of: {known}.")
        return found[0]

    def _save(self, start: Start) -> None:
        self._names.save_start(start)
        self._on_change(SessionChange(Address(start.conversation), is_closed=start.is_closed))

    def _locate(self, party: Party) -> Recipient:
        return located([self._directory.lookup(party.address) or self._directory.describe(party)])[0]


def _runs_under(session: Session, process: Process | None) -> bool:
    return process is not None and process in processes.ancestry(session.info.process.pid)
