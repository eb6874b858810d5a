"""The sessions that xmsg opens: `start` and `close`."""

import os
import tempfile
import uuid
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from xmsg.bus import environment
from xmsg.bus.accept import Acceptor, Sent, Submission
from xmsg.bus.context import Context
from xmsg.bus.directory import Caller, Directory, located
from xmsg.bus.endings import Endings
from xmsg.bus.ports import Adapter, Evidence, Launch, Started, Unreachable
from xmsg.bus.sessions import Adapters, SessionChange, Sessions
from xmsg.core import escaping
from xmsg.core.addresses import Address, Kind, Party, Recipient, Status
from xmsg.core.errors import Code, Refusal, quoted
from xmsg.core.grants import Grant
from xmsg.core.messages import Message
from xmsg.store.names import Start
from xmsg.system import processes, worktrees

NEW_FOLDER = "new"


class StartOptions(NamedTuple):
    harness: str
    evidence: Evidence  # the call's, for its environment
    cwd: str = ""
    title: str = ""
    worktree: str = ""  # its branch
    model: str = ""
    effort: str = ""
    access: Grant | None = None  # by default, a resumed session's own
    resume: Recipient | None = None


class Opened(NamedTuple):
    session: Recipient
    sent: Sent
    attach: str
    blocked: str = ""


@dataclass(slots=True)
class Workers:
    _context: Context
    _adapters: Adapters
    _sessions: Sessions
    _directory: Directory
    _acceptor: Acceptor
    _endings: Endings
    _on_change: Callable[[SessionChange], None]
    _launching: int = 0

    async def start(self, task: Submission, options: StartOptions) -> Opened:
        """Open a session, with the task as its first message. One that is resumed needs none. Raises Refusal."""
        names, sender = self._context.store.names, task.caller.party
        if sent := await self._acceptor.repeated(task):
            party = sent.messages[0][0].recipient
            earlier = names.start(party.address.name)
            return Opened(self._locate(party), sent, earlier.attach if earlier else "")
        try:
            adapter, launch = await self._checked(task, options)
        except Refusal as refusal:
            await self._acceptor.tell_of_refusal(sender, [], refusal)
            raise
        async with self._once(task, launch), self._folder(launch, options, task.caller) as folder:
            try:
                started = await adapter.start(launch._replace(cwd=folder))
            except Unreachable as error:
                detail = f"{self._adapters.harness(launch.harness).label} did not start: {error}"
                raise Refusal(Code.UNAVAILABLE, detail, "Run `xmsg doctor`.") from error
            party = Party(Address(started.conversation), Kind.SESSION, launch.harness, launch.title)
            if not (launch.resume or self._sessions.forks(started.conversation)):
                names.remember(party, str(folder), self._context.calendar())
            self._save(Start(started.conversation, sender.address, started.attach, started.handle, started.process))
        sent = await self._acceptor.send(task, [party]) if task.text else Sent()
        await self._context.store.batch.stored()
        blocked = started.blocked and f"{started.blocked}; to answer, run: {started.attach}"
        return Opened(self._locate(party), sent, started.attach, blocked)

    async def close(self, caller: Caller, target: Party) -> tuple[Recipient, list[Message]]:
        """End a session that xmsg started. Returns it, and the requests that were open. Raises Refusal."""
        name, start = target.address.name, await self._start_of(caller, target)
        async with self._endings.closing(name, f"{self._context.show(caller.address)} closed it") as requests:
            if not start.is_closed:
                adapter, session = self._adapter(target.harness), self._sessions.heir(Address(name))
                started = Started(name, start.attach, process=start.process, handle=start.handle)
                try:
                    await adapter.close(target.harness, started, session.info if session else None)
                except Unreachable as error:
                    raise Refusal(Code.UNAVAILABLE, f"It was not closed: {error}.", "Try again.") from error
                self._save(start._replace(is_closed=True))
        await self._context.store.batch.stored()
        return self._locate(target), requests

    def session_arrived(self, address: Address) -> None:
        """A conversation that the person has opened again is theirs: it takes no worker's place, and is not closed."""
        start = self._context.store.names.start(address.name)
        if start and start.process and not (start.is_closed or self._launching or processes.is_alive(start.process)):
            self._save(start._replace(is_closed=True))

    async def _checked(self, task: Submission, options: StartOptions) -> tuple[Adapter, Launch]:
        """Whatever would refuse it must do so before anything is made."""
        harness, cwd = options.harness.strip().lower(), options.cwd
        if parked := options.resume:
            if parked.party.kind is not Kind.SESSION or parked.status is not Status.PARKED:
                detail = f"{self._context.show(parked.address)} is no parked conversation."
                raise Refusal(Code.CONFLICT, detail, "Send to it as it is. `list` with `parked` shows the others.")
            if cwd or options.worktree or harness not in ("", parked.party.harness):
                detail = "A conversation is resumed in its own folder and harness."
                raise Refusal(Code.BAD_REQUEST, detail, "Leave out `cwd`, `worktree` and `harness`.")
            if task.caller.party.is_agent and not self._context.store.names.start(parked.address.name):
                detail = f"xmsg did not start {self._context.show(parked.address)}, so only the person can resume it."
                raise Refusal(Code.DENIED, detail, "Start a new session, or ask your user to open that one.")
            harness, cwd = parked.party.harness, parked.cwd
        adapter = self._adapter(harness)
        receiver = parked.party if parked else Party(Address(NEW_FOLDER), Kind.SESSION, harness)
        self._acceptor.check_task(task, receiver, may_be_empty=bool(parked))
        if cwd == NEW_FOLDER and options.worktree:
            raise Refusal(Code.BAD_REQUEST, "A new folder has no repository.", "Leave out `cwd` or `worktree`.")
        is_new = _needs_folder(cwd, task.caller)
        folder = self._state if is_new else Path(task.caller.cwd, os.path.expanduser(cwd))
        if not (folder.is_absolute() and os.path.isdir(folder)):
            remedy = f'Give the full path of a folder that exists, or "{NEW_FOLDER}" for a fresh one.'
            raise Refusal(
                Code.BAD_REQUEST, f"{quoted(str(folder), 300)} is no folder.", "Restore it." if parked else remedy
            )
        launch = Launch(
            harness,
            folder.resolve(),
            escaping.plain_title(options.title),
            environment.of_caller(options.evidence, task.caller),
            self._context.settings.start.command_for(harness),
            model=options.model,
            effort=options.effort,
            access=options.access or Grant.DEFAULT,
            resume=parked.address.name if parked else "",
        )
        await adapter.check_start(launch)
        self._check_limit()  # last, so that no other start comes between this and taking the place
        return adapter, launch

    def _check_limit(self) -> None:
        running = self._launching + sum(
            bool(self._sessions.forks(one.conversation) or (one.process and processes.is_alive(one.process)))
            for one in self._context.store.names.open_starts()
        )
        if running >= (limit := self._context.settings.start.limit):
            detail = f"{running} sessions that xmsg started are still running, and `start.limit` is {limit}."
            raise Refusal(Code.DENIED, detail, "Send the task to one of them, or `close` one.")

    @asynccontextmanager
    async def _once(self, task: Submission, launch: Launch) -> AsyncIterator[None]:
        """Stores the call's key before the launch, so that a repeat after a restart launches no second session."""
        store, fact = self._context.store, f"launching {task.caller.address} {task.key or uuid.uuid4()}"
        if store.fact(fact):
            detail = f"This start was cut off while it opened a session from {launch.cwd}, and the task was not sent."
            raise Refusal(Code.CONFLICT, detail, "If `list` shows that session, send it the task. If not, start anew.")
        store.set_fact(fact, launch.harness)
        self._launching += 1
        try:
            await store.batch.stored()
            yield
        except Refusal:  # nothing is left running
            store.set_fact(fact, "")
            raise
        finally:
            self._launching -= 1
        store.set_fact(fact, "")  # in the task's batch

    @asynccontextmanager
    async def _folder(self, launch: Launch, options: StartOptions, caller: Caller) -> AsyncIterator[Path]:
        """Where the session runs. A worktree goes again if it does not start, so that the same call can be repeated."""
        if options.worktree:
            folder = await worktrees.add(launch.launcher, options.worktree, self._state / "worktrees")
            try:
                yield folder
            except Refusal:
                await worktrees.undo(launch.launcher, options.worktree, folder)
                raise
        elif not options.resume and _needs_folder(options.cwd, caller):
            (tasks := self._state / "tasks").mkdir(exist_ok=True)
            yield Path(tempfile.mkdtemp(prefix="task-", dir=tasks))
        else:
            yield launch.cwd

    async def _start_of(self, caller: Caller, target: Party) -> Start:
        names, shown = self._context.store.names, self._context.show(target.address)
        start = names.start(target.address.name) if target.kind is Kind.SESSION and target.address.fork == 1 else None
        if not start or (start.is_closed and self._sessions.forks(start.conversation)):
            raise Refusal(Code.DENIED, f"xmsg did not start {shown}.", "Only its person can end it, in that session.")
        known = names.get(start.starter.name)
        starter = await self._directory.continued(known.party) if known else None
        if not (caller.is_user or (starter and starter.address.name == caller.address.name)):
            detail = f"{shown} was started by {self._context.show(start.starter)}."
            raise Refusal(Code.DENIED, detail, "Only its starter or the person can close it.")
        return start

    def _adapter(self, harness: str) -> Adapter:
        if not (found := self._adapters.serving(harness)):
            known = ", ".join(one.name for one in self._adapters.harnesses())
            raise Refusal(Code.NOT_FOUND, f"xmsg knows no harness called {quoted(harness)}.", f"Use one of: {known}.")
        return found[0]

    def _save(self, start: Start) -> None:
        self._context.store.names.save_start(start)
        self._on_change(SessionChange(Address(start.conversation)))

    def _locate(self, party: Party) -> Recipient:
        return located([self._directory.lookup(party.address) or self._directory.describe(party)])[0]

    @property
    def _state(self) -> Path:
        return self._context.store.database.file.parent


def _needs_folder(cwd: str, caller: Caller) -> bool:
    return cwd == NEW_FOLDER or not (cwd or caller.cwd)
