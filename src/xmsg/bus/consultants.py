"""Consultants: read-only sessions that run only while they have mail.

A request to the name of a harness with no live session in the project gets a new one, and mail to a parked one resumes
it. Both happen while the mail is accepted, so that its sender waits on a live session. From there it is mail like any
other. When a consultant has none left, it is dismissed.
"""

import asyncio
import os
import secrets
from collections import Counter
from collections.abc import AsyncIterator, Callable, Mapping, Sequence
from contextlib import AbstractContextManager, ExitStack, asynccontextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path

from xmsg.bus import environment
from xmsg.bus.accept import Acceptor, Fresh, Submission
from xmsg.bus.adapters import Adapters
from xmsg.bus.context import Context
from xmsg.bus.directory import Directory, located
from xmsg.bus.ledger import Ledger
from xmsg.bus.ports import Consulting, Cost, Evidence, Launch
from xmsg.bus.sessions import SessionChange, Sessions
from xmsg.bus.start_checks import StartOptions
from xmsg.bus.workers import Opened
from xmsg.core import escaping
from xmsg.core.addresses import CONSULTANT_SUFFIX, Address, Kind, Party, Recipient, Status
from xmsg.core.errors import Code, Refusal, StorageError, quoted
from xmsg.core.grants import Grant
from xmsg.core.lifecycle import Refused
from xmsg.core.messages import Message, Purpose, State
from xmsg.core.targets import NoSession, Target
from xmsg.store.names import Start
from xmsg.system.git import checkout

_TIME_TO_STOP = 10.0  # seconds
_MOST_ENVIRONMENTS = 100
_ASK_THE_PERSON = 'To ask the person for a consultant, call `start` with `access: "read-only"`.'


@dataclass(slots=True)
class Consultants:
    _context: Context
    _adapters: Adapters
    _sessions: Sessions
    _directory: Directory
    _acceptor: Acceptor
    _ledger: Ledger
    _place: Callable[[], AbstractContextManager[object]]  # holds one under `start.limit`, or raises Refusal
    _on_change: Callable[[SessionChange], None]
    _environments: dict[str, Mapping[str, str]] = field(default_factory=dict)  # they hold keys, so only in memory
    _awaited: Counter[str] = field(default_factory=Counter)  # the sends under way to each, which keep it
    _stranded: asyncio.Queue[str] = field(default_factory=asyncio.Queue)  # parked, though they have mail
    _changed: asyncio.Event = field(default_factory=asyncio.Event)

    # Starting

    def instead_of(self, missing: NoSession, submission: Submission) -> Recipient:
        """The consultant for a harness's name that no live session has. Raises `missing` if there can be none."""
        is_possible = self._context.settings.consult.enabled and self._adapter and self._adapter.offers(missing.harness)
        if not (is_possible and submission.purpose is Purpose.REQUEST and submission.caller.cwd):
            raise missing
        try:
            return self.fresh(missing.harness, submission)
        except Refusal as refusal:
            remedy = f"{refusal.remedy} {missing.remedy}" if missing.extra["candidates"] else refusal.remedy
            raise Refusal(missing.code, f"{missing.detail} {refusal.detail}", remedy, **missing.extra) from None

    def fresh(self, harness: str, submission: Submission) -> Recipient:
        """A new consultant, of which nothing is made yet. Raises Refusal."""
        wishes, caller = submission.fresh or Fresh(), submission.caller
        if submission.purpose is not Purpose.REQUEST:
            raise Refusal(Code.BAD_REQUEST, "A consultant is started only to answer.", "Leave `fyi` out.")
        address = Address(secrets.token_hex(4) + CONSULTANT_SUFFIX)
        party = Party(address, Kind.SESSION, harness.strip().lower(), escaping.plain_title(wishes.title))
        consultant = Recipient(party, Status.PARKED, cwd=os.path.join(caller.cwd, os.path.expanduser(wishes.cwd)))
        launch = self._launch(consultant, self._environment(submission), wishes)
        if caller.party.is_agent and not wishes.is_approved:
            objection = self._consulting.objection(launch, was_used_here=self._was_used(launch))
            if objection:
                raise Refusal(Code.DENIED, f"You may not start a consultant unasked: {objection}.", _ASK_THE_PERSON)
        return consultant

    async def start(self, task: Submission, options: StartOptions) -> Opened:
        """The `start` operation, which harnesses ask their person about. Raises Refusal."""
        if options.worktree:
            detail = "A consultant reads a folder as it is, with its uncommitted work."
            raise Refusal(Code.BAD_REQUEST, detail, "Leave `worktree` out. `cwd` chooses another folder.")
        if options.resume and (options.cwd or options.access not in (None, Grant.READ_ONLY)):
            detail = "A consultant is resumed in its own folder, and stays read-only."
            raise Refusal(Code.BAD_REQUEST, detail, "Leave out `cwd` and `access`, or start a new session.")
        wishes = Fresh(options.model, options.effort, options.cwd, options.title, is_approved=True)
        to = options.resume.party if options.resume else Target(options.harness)
        sent = await self._acceptor.send(task._replace(fresh=wishes, evidence=options.evidence), [to])
        consultant = sent.messages[0][1]
        return Opened(located([self._directory.lookup(consultant.address) or consultant])[0], sent, attach="")

    @asynccontextmanager
    async def attending(self, submission: Submission, consultants: Sequence[Recipient]) -> AsyncIterator[None]:
        """They are live throughout the block, in which their mail is accepted. Raises Refusal."""
        names = Counter(consultant.address.name for consultant in consultants)
        self._awaited += names
        try:
            absent = {one.address.name: one for one in consultants if not self._sessions.is_live(one.address.name)}
            launches = [self._launch_for(submission, consultant) for consultant in absent.values()]
            await self._open(launches, submission.caller.address)
            yield
        finally:
            self._awaited -= names
            for name in names:
                self._look(name)

    def _launch_for(self, submission: Submission, consultant: Recipient) -> Launch:
        """It runs as its starter would now. For anyone else, it keeps the environment that it last had."""
        self._acceptor.check_task(submission, consultant.party, may_be_empty=False)
        name = consultant.address.name
        start = self._context.store.names.start(name)
        is_anothers = start and start.starter != submission.caller.address
        env = self._environments[name] if is_anothers and name in self._environments else self._environment(submission)
        return self._launch(self._directory.lookup(Address(name)) or consultant, env, submission.fresh or Fresh())

    def _launch(self, consultant: Recipient, env: Mapping[str, str], wishes: Fresh) -> Launch:
        name, cwd = consultant.address.name, consultant.cwd
        is_known = self._context.store.names.get(name)
        if not (os.path.isabs(cwd) and os.path.isdir(cwd)):
            remedy = "Restore it, or ask anew." if is_known else "Give the full path of a folder that exists."
            raise Refusal(Code.BAD_REQUEST, f"{quoted(cwd, 300)} is no folder.", remedy)
        launch = Launch(
            consultant.party.harness,
            Path(cwd).resolve(),
            consultant.party.title,
            env,
            command=(),
            model=wishes.model,
            effort=wishes.effort,
            access=Grant.READ_ONLY,
            resume=name if is_known else "",
            address=name,
        )
        self._consulting.check(launch)
        return launch

    async def _open(self, launches: Sequence[Launch], starter: Address) -> None:
        """Side by side. If one is refused, the others come up all the same, and are dismissed for lack of mail."""
        with ExitStack() as places:
            for _ in launches:
                places.enter_context(self._place())
            results = await asyncio.gather(*(self._open_one(one, starter) for one in launches), return_exceptions=True)
        for result in results:
            if isinstance(result, BaseException):
                raise result

    async def _open_one(self, launch: Launch, starter: Address) -> None:
        names = self._context.store.names
        await self._consulting.start(launch)
        self._environments[launch.address] = launch.env
        for oldest in list(self._environments)[:-_MOST_ENVIRONMENTS]:
            del self._environments[oldest]
        first = names.start(launch.address)
        names.save_start(Start(launch.address, first.starter if first else starter, "", {}, None, access=launch.access))
        self._on_change(SessionChange(Address(launch.address), is_update=True))

    def _environment(self, submission: Submission) -> Mapping[str, str]:
        if not submission.evidence:
            raise Refusal(Code.UNAVAILABLE, "The sender's environment is unknown.", "Use xmsg's `send`.")
        return environment.of_caller(submission.evidence, submission.caller)

    def _was_used(self, launch: Launch) -> bool:
        project = checkout(str(launch.cwd)).repository
        return any(checkout(cwd).repository == project for cwd in self._context.store.names.folders_of(launch.harness))

    # While they run

    def message_changed(self, message: Message) -> None:
        if message.recipient.is_consultant:
            self._changed.set()
            self._look(message.recipient.address.name)

    def session_changed(self, change: SessionChange) -> None:
        if change.address.name.endswith(CONSULTANT_SUFFIX) and not (change.is_update or change.has_arrived):
            self._look(change.address.name)

    async def interrupt(self, request: Message) -> Message | None:
        """End the run that works on this request, and return it with its outcome. None if no run does."""
        if not (
            request.recipient.is_consultant and self._consulting.interrupt(request.recipient.address.name, request.id)
        ):
            return None
        messages = self._context.store.messages
        with suppress(TimeoutError):
            async with asyncio.timeout(_TIME_TO_STOP):
                while (request := messages.get(request.id) or request).is_pending:
                    self._changed.clear()
                    await self._changed.wait()
        await self._context.store.batch.stored()
        return request

    async def cost(self, message: Message) -> Cost | None:
        if not message.recipient.is_consultant:
            return None
        return await self._consulting.cost(message.recipient.address.name, message.id)

    def is_vouched_for(self, consultant: Party) -> bool:
        return self._consulting.is_vouched_for(consultant.address.name)

    def recover(self) -> None:
        """The last daemon may have ended before it dismissed one, or resumed one."""
        live = (session.address.name for session in self._sessions)
        for name in {*live, *self._context.store.messages.active_queues()}:
            if name.endswith(CONSULTANT_SUFFIX):
                self._look(name)

    async def run(self) -> None:
        """Mail can reach a parked consultant with no send under way: from another node, or when a hold is lifted."""
        while True:
            name = await self._stranded.get()
            with suppress(StorageError):
                await self._resume(name)

    def _look(self, name: str) -> None:
        if self._awaited[name]:
            return
        messages = self._context.store.messages
        if not self._sessions.is_live(name):
            if self._queued(name):
                self._stranded.put_nowait(name)
        elif not (messages.count_open(name) or messages.followed(name)):
            self._consulting.dismiss(name)

    async def _resume(self, name: str) -> None:
        consultant = self._directory.lookup(Address(name))
        if self._awaited[name] or not (consultant and consultant.status is Status.PARKED and self._queued(name)):
            return
        try:
            env = self._environments.get(name) or self._starters_environment(name)
            await self._open([self._launch(consultant, env, Fresh())], consultant.address)
        except Refusal as refusal:
            reason = f"its consultant was not resumed: {refusal.detail} {refusal.remedy}".removesuffix(".")
            for message in self._queued(name):
                self._ledger.apply(message.id, Refused(reason))
        self._look(name)

    def _starters_environment(self, name: str) -> Mapping[str, str]:
        """Never the daemon's, which could send the code to another provider or account. Raises Refusal."""
        start = self._context.store.names.start(name)
        if not (start and (starter := self._sessions.heir(start.starter))):
            detail = "xmsg keeps no keys across a restart, and its starter has gone."
            remedy = "Send it one message from its own machine, and then send this again."
            raise Refusal(Code.UNAVAILABLE, detail, remedy)
        return environment.of_caller(Evidence(ancestry=()), self._directory.within(starter))

    def _queued(self, name: str) -> list[Message]:
        return [message for message in self._context.store.messages.open_in(name) if message.state is State.QUEUED]

    @property
    def _adapter(self) -> Consulting | None:
        adapter = self._adapters.by_name.get(Consulting.name)
        return adapter if isinstance(adapter, Consulting) else None

    @property
    def _consulting(self) -> Consulting:
        if not self._adapter:
            raise Refusal(Code.DISABLED, "This daemon runs no consultants.", "Open a session, and send to that.")
        return self._adapter
