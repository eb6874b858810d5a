"""The live sessions: who holds which address, the adapters that report them, and their MCP connections."""

import asyncio
import logging
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from functools import partial
from itertools import count
from typing import NamedTuple

from xmsg.bus.context import Context
from xmsg.bus.ports import UNCLEAR, Adapter, Evidence, Identity, Unreachable
from xmsg.core import claims
from xmsg.core.addresses import NAME, RESERVED_NAMES, Address, Kind, Party, Status
from xmsg.core.errors import Code, Refusal, StorageError, quoted
from xmsg.core.escaping import well_formed
from xmsg.core.harness import Harness, SessionInfo
from xmsg.core.messages import Offer, Process
from xmsg.core.pacing import Backoff, Bucket
from xmsg.store.names import Claim
from xmsg.system import processes

log = logging.getLogger(__name__)

_TIME_TO_REAPPEAR = 5.0  # seconds after a restart
_REFRESH_TIMEOUT = 2.0
_RETRIES = Backoff(1, 60)
# A harness takes mail before it has started its MCP servers, and that turn would run without the reply tool.
_TIME_TO_CONNECT, _TIME_TO_LIST_TOOLS = 2.0, 10.0


@dataclass(eq=False, slots=True)
class Session:
    address: Address
    adapter: Adapter
    info: SessionInfo
    since: float  # when this daemon first saw it, on the steady clock
    end_watch: Callable[[], None]
    bucket: Bucket | None = None
    is_suspended: bool = False  # as of the last refresh

    @property
    def party(self) -> Party:
        return Party(self.address, Kind.SESSION, self.info.harness.name, self.info.title)


class SessionChange(NamedTuple):
    address: Address
    prompted: str = ""  # set if the person may have typed a new prompt
    is_new_fork: bool = False  # it has just joined other processes on its conversation
    has_arrived: bool = False  # it is new, and not merely found again after a restart
    began_turn: bool = False
    is_closed: bool = False  # it is a worker, and xmsg has ended it
    is_update: bool = False  # only its status or description changed, and not who takes which mail


class Sessions:
    """What is in memory is the truth about who lives. The store keeps claims across restarts, as well as it can."""

    def __init__(self, context: Context, on_change: Callable[[SessionChange], None]) -> None:
        self._on_change = on_change
        self._context, self._names = context, context.store.names
        self._live: dict[str, dict[int, Session]] = {}
        self._by_pid: dict[int, list[Session]] = {}
        self._expected: dict[str, dict[Process, Claim]] = {}  # by conversation
        # A plugin may take any time to attach again. Its mail parks meanwhile, but its process is still an agent's.
        self._unreported: dict[Process, str] = {}
        for claim in self._names.claims():
            self._expected.setdefault(claim.address.name, {})[claim.process] = claim
            self._unreported[claim.process] = claim.adapter

    def __iter__(self) -> Iterator[Session]:
        return iter([session for forks in self._live.values() for session in forks.values()])

    def forks(self, conversation: str) -> list[Session]:
        return list(self._live.get(conversation, {}).values())

    def is_live(self, conversation: str) -> bool:
        return conversation in self._live

    def find(self, conversation: str, process: Process | None) -> Session | None:
        return next((one for one in self.forks(conversation) if one.info.process == process), None)

    def with_pid(self, pid: int) -> list[Session]:
        return list(self._by_pid.get(pid, ()))

    def in_process(self, process: Process) -> list[Session]:
        return [one for one in self._by_pid.get(process.pid, ()) if one.info.process == process]

    def owner(self, process: Process) -> str:
        """The adapter of a process that has a session, or had one before the restart and is not yet reported."""
        held = self.in_process(process)
        return held[-1].adapter.name if held else self._unreported.get(process, "")

    def address(self, info: SessionInfo) -> Address | None:
        """That of a live session, or of one that is expected back."""
        found = self.find(info.conversation, info.process) or self._claim(info.conversation, info.process)
        return found.address if found else None

    def holder(self, offer: Offer) -> Session | None:
        """The very process that was offered a message, if it still has that conversation open."""
        return self.find(offer.holder.name, offer.process)

    def heir(self, address: Address) -> Session | None:
        """The session that takes the mail of this address, or of its parent; None if that parks."""
        forks = {} if address.node else self._live.get(address.name, {})
        fork = claims.heir(address.fork, forks)
        return forks[fork] if fork and not self.is_expected(address) else None

    def report(self, adapter: Adapter, reported: Sequence[SessionInfo], of: Process | None = None) -> None:
        seen = {(one.conversation, one.process): one for one in reported if _is_addressable(one)}
        moved = {process for conversation, process in seen if not self.find(conversation, process)}
        for session in self.in_process(of) if of else self:
            if session.adapter is adapter and (session.address.name, session.info.process) not in seen:
                if session.info.process in moved:
                    with suppress(StorageError):
                        self._names.set_cleared(session.address.name)
                self._leave(session)
        reporting = {process for _, process in seen}
        for claim in self._claims() if reporting else ():
            is_left_out = claim.process in reporting and (claim.address.name, claim.process) not in seen
            if claim.adapter == adapter.name and is_left_out:
                self._give_up(claim)  # its process has moved to another conversation
        for key, info in sorted(seen.items(), key=lambda item: not self._claim(*item[0])):  # newcomers last
            if known := self.find(*key):
                self.update(known, info)
            elif processes.is_alive(info.process):
                self._arrive(adapter, _storable(info))

    def update(self, session: Session, info: SessionInfo) -> None:
        if (before := session.info) == (info := _storable(info)):
            return
        session.info = info
        if (before.title, before.cwd) != (info.title, info.cwd):
            with suppress(StorageError):
                self._remember(session)
        prompted = info.prompted if info.prompted != before.prompted else ""
        began_turn = before.status is Status.IDLE and info.status is Status.BUSY
        self._tell(SessionChange(session.address, prompted, began_turn=began_turn, is_update=True))

    def check_suspended(self, session: Session) -> None:
        """No harness tells of Ctrl-Z: it goes on saying that it is idle."""
        is_suspended = processes.is_suspended(session.info.process)
        if is_suspended != session.is_suspended:
            session.is_suspended = is_suspended
            self._tell(SessionChange(session.address, is_update=True))

    def is_expected(self, address: Address) -> bool:
        """It was live before the restart, and its adapter may yet report it: a plugin takes a moment to reconnect."""
        claims = self._expected.get(address.name)
        return bool(claims and any(claim.address == address.parent for claim in claims.values()))

    def drop_the_dead(self) -> None:
        for session in self:
            self._exited(session.address.name, session.info.process)
        for claim in self._claims():
            if not processes.is_alive(claim.process):
                self._give_up(claim)

    def store_again(self) -> None:
        live = [Claim(session.address, session.adapter.name, session.info.process) for session in self]
        for claim in set(self._names.claims()) - {*live, *self._claims()}:
            self._names.release(claim.address, self._context.calendar())
        for claim, session in zip(live, self, strict=True):
            self._names.claim(claim)
            self._remember(session)

    async def run(self) -> None:
        await asyncio.sleep(_TIME_TO_REAPPEAR)
        for claim in self._claims():
            self._give_up(claim)

    def _claims(self) -> list[Claim]:
        """Those of the sessions that are expected back."""
        return [claim for claims in self._expected.values() for claim in claims.values()]

    def _claim(self, conversation: str, process: Process) -> Claim | None:
        return self._expected.get(conversation, {}).get(process)

    def _stop_expecting(self, claim: Claim) -> Address:
        del self._expected[claim.address.name][claim.process]
        if not self._expected[claim.address.name]:
            del self._expected[claim.address.name]
        return claim.address

    def _give_up(self, claim: Claim) -> None:
        self._release(self._stop_expecting(claim))

    def _arrive(self, adapter: Adapter, info: SessionInfo) -> None:
        name, others = info.conversation, self.forks(info.conversation)
        self._unreported.pop(info.process, None)
        claimed = self._stop_expecting(claim) if (claim := self._claim(name, info.process)) else None
        expected = (claim.address for claim in self._expected.get(name, {}).values())
        taken = [address.fork for address in (*(other.address for other in others), *expected)]
        known = self._names.get(name) if taken else None
        fork = claims.claim(taken, known.highest_fork if known else 1)
        end_watch = processes.on_exit(info.process, partial(self._exited, name, info.process))
        session = Session(claimed or Address(name, fork), adapter, info, self._context.clock.steady(), end_watch)
        self._live.setdefault(name, {})[session.address.fork] = session
        self._by_pid.setdefault(info.process.pid, []).append(session)
        with suppress(StorageError):
            if not claimed:
                self._names.claim(Claim(session.address, adapter.name, info.process))
            self._remember(session)
        self._tell(SessionChange(session.address, info.prompted, bool(others and not claimed), has_arrived=not claimed))

    def _exited(self, conversation: str, process: Process) -> None:
        if (session := self.find(conversation, process)) and not processes.is_alive(process):
            self._leave(session)

    def _leave(self, session: Session) -> None:
        session.end_watch()
        forks = self._live[session.address.name]
        del forks[session.address.fork]
        if not forks:
            del self._live[session.address.name]
        self._by_pid[pid := session.info.process.pid].remove(session)
        if not self._by_pid[pid]:
            del self._by_pid[pid]
        self._release(session.address)

    def _release(self, address: Address) -> None:
        with suppress(StorageError):
            self._names.release(address, self._context.calendar())
        self._tell(SessionChange(address))

    def _remember(self, session: Session) -> None:
        self._names.remember(session.party, session.info.cwd, self._context.calendar())

    def _tell(self, change: SessionChange) -> None:
        with suppress(StorageError):
            self._on_change(change)


class Adapters:
    """Runs the adapters, and keeps one that fails from harming the others."""

    def __init__(self, sessions: Sessions) -> None:
        self.by_name: dict[str, Adapter] = {}
        self.faults: dict[str, str] = {}
        self._sessions = sessions

    def named(self, name: str) -> Adapter:
        if not (adapter := self.by_name.get(name.lower())):
            known = ", ".join(self.by_name)
            raise Refusal(Code.BAD_REQUEST, f"There is no adapter called {quoted(name)}.", f"Use one of: {known}.")
        return adapter

    def harnesses(self) -> list[Harness]:
        return [harness for adapter in self.by_name.values() for harness in adapter.harnesses]

    def serving(self, harness: str) -> tuple[Adapter, Harness] | None:
        served = ((adapter, one) for adapter in self.by_name.values() for one in adapter.harnesses)
        return next((pair for pair in served if pair[1].name == harness), None)

    def harness(self, name: str) -> Harness:
        """The facts of a harness; the most careful ones if it is unknown here."""
        found = self.serving(name)
        return found[1] if found else Harness(name=name, label=name)

    async def run(self) -> None:
        async with asyncio.TaskGroup() as tasks:
            for adapter in self.by_name.values():
                tasks.create_task(self._keep_running(adapter))

    async def refresh(self, session: Session | None = None) -> bool:
        """Bring one session, or all, up to date. False if an adapter could not tell."""
        for asked in [session] if session else self._sessions:
            self._sessions.check_suspended(asked)
        if session:
            return await self._refresh(session.adapter, session)
        return all(await asyncio.gather(*(self._refresh(adapter, None) for adapter in self.by_name.values())))

    async def identify(self, evidence: Evidence) -> Identity | None:
        """None if no agent is calling.

        The nearest ancestor that is a harness decides: a `codex exec` run by Claude Code is Codex. Its adapter says
        which of its sessions calls. With no such ancestor, the stamps and variables must point to one harness alone.
        A relay serves one harness, so once that is known the other adapters are not asked.
        """
        asked = [one for name, one in self.by_name.items() if evidence.adapter in (None, name)]
        named = {adapter.name: await self._identify(adapter, evidence) for adapter in asked}
        if not (nearest := self._nearest_harness(evidence.ancestry)):
            found = list(filter(None, named.values()))
            return UNCLEAR if len(found) > 1 else next(iter(found), None)
        process, owner = nearest
        if evidence.adapter not in (None, owner):  # its process has become a session since, as by `xmsg register`
            return await self.identify(evidence._replace(adapter=None))
        if identity := named.get(owner):
            return identity if identity.info and process in (identity.info.process, identity.through) else UNCLEAR
        held = [session.info for session in self._sessions.in_process(process)]
        return Identity(held[0]) if len(held) == 1 else UNCLEAR

    def _nearest_harness(self, ancestry: Sequence[Process]) -> tuple[Process, str] | None:
        """With the name of its adapter."""
        known = [(name, held) for name, adapter in reversed(self.by_name.items()) if (held := adapter.processes())]
        for process in ancestry:
            if owner := next((name for name, held in known if process in held), "") or self._sessions.owner(process):
                return process, owner
        return None

    async def _identify(self, adapter: Adapter, evidence: Evidence) -> Identity | None:
        try:
            return await adapter.identify(evidence)
        except (Refusal, StorageError):
            raise
        except Exception as error:
            self._failed(adapter, error)
            ours = {session.info.process for session in self._sessions if session.adapter is adapter}
            return UNCLEAR if evidence.nearest(ours) else None

    async def _refresh(self, adapter: Adapter, session: Session | None) -> bool:
        try:
            async with asyncio.timeout(_REFRESH_TIMEOUT):
                await adapter.refresh(session.info if session else None)
        except TimeoutError:
            return False
        except Exception as error:
            self._failed(adapter, error)
            return False
        return True

    async def _keep_running(self, adapter: Adapter) -> None:
        for failures in count(1):
            try:
                await adapter.run()
                return
            except Exception as error:
                self._failed(adapter, error)
            await asyncio.sleep(_RETRIES.after(failures))
            self.faults.pop(adapter.name, None)
            await self._refresh(adapter, None)

    def _failed(self, adapter: Adapter, error: Exception) -> None:
        is_foreseen = isinstance(error, Unreachable | Refusal | StorageError | OSError)
        reason = f"xmsg's {adapter.name} adapter failed: {error if is_foreseen else type(error).__name__}"
        if self.faults.get(adapter.name) != reason:
            log.error("%s", reason, exc_info=None if is_foreseen else error)
        self.faults[adapter.name] = reason
        mine = (session.info for session in self._sessions if session.adapter is adapter)
        self._sessions.report(adapter, [replace(one, status=Status.UNREACHABLE, reason=reason) for one in mine])


@dataclass(eq=False, slots=True)
class McpConnection:
    ancestry: tuple[Process, ...]
    has_listed_tools: bool


class McpConnections:
    """A session has xmsg's tools if an `xmsg mcp` runs under its process."""

    def __init__(self, context: Context) -> None:
        self._clock = context.clock
        self._open: dict[Process, set[McpConnection]] = {}  # under each of their ancestors

    @contextmanager
    def connected(self, ancestry: tuple[Process, ...], has_listed_tools: bool) -> Iterator[McpConnection]:
        connection = McpConnection(ancestry, has_listed_tools)
        for process in ancestry:
            self._open.setdefault(process, set()).add(connection)
        try:
            yield connection
        finally:
            for process in set(ancestry):
                self._open[process].remove(connection)
                if not self._open[process]:
                    del self._open[process]

    def has_tools(self, session: Session) -> bool:
        told = session.info.has_tools
        return bool(self._under(session)) if told is None else told

    def are_tools_coming(self, session: Session) -> bool:
        """Whether a new session's first mail should wait a little longer for its tools."""
        age = self._clock.steady() - session.since
        if session.info.has_tools is not None or age > _TIME_TO_LIST_TOOLS:
            return False
        connections = self._under(session)
        return not all(one.has_listed_tools for one in connections) if connections else age < _TIME_TO_CONNECT

    def _under(self, session: Session) -> set[McpConnection]:
        return self._open.get(session.info.process, set())


def _is_addressable(info: SessionInfo) -> bool:
    return bool(NAME.fullmatch(info.conversation)) and info.conversation.lower() not in RESERVED_NAMES


def _storable(info: SessionInfo) -> SessionInfo:
    """A title cut in the middle of an emoji holds half a surrogate pair, which is not text."""
    if info.title.isascii() and info.cwd.isascii():
        return info
    title, cwd = (well_formed(text) for text in (info.title, info.cwd))
    return replace(info, title=title, cwd=cwd)
