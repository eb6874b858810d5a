"""The live sessions, and which of them holds which address."""

import asyncio
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from typing import NamedTuple

from xmsg.bus.context import Context
from xmsg.bus.ports import Adapter
from xmsg.core import claims
from xmsg.core.addresses import NAME, RESERVED_NAMES, Address, Kind, Party, Status
from xmsg.core.errors import StorageError
from xmsg.core.escaping import well_formed
from xmsg.core.harness import SessionInfo
from xmsg.core.messages import Offer, Process
from xmsg.core.pacing import Bucket
from xmsg.store.names import Claim
from xmsg.system import processes

_TIME_TO_REAPPEAR = 5.0  # seconds after a restart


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
        self._by_harness: Counter[str] = Counter()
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

    def has_harness(self, name: str) -> bool:
        return self._by_harness[name] > 0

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
        self._by_harness[before.harness.name] -= 1
        self._by_harness[info.harness.name] += 1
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
        self._by_harness[info.harness.name] += 1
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
        self._by_harness[session.info.harness.name] -= 1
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


def _is_addressable(info: SessionInfo) -> bool:
    return bool(NAME.fullmatch(info.conversation)) and info.conversation.lower() not in RESERVED_NAMES


def _storable(info: SessionInfo) -> SessionInfo:
    """A title cut in the middle of an emoji holds half a surrogate pair, which is not text."""
    if info.title.isascii() and info.cwd.isascii():
        return info
    title, cwd = (well_formed(text) for text in (info.title, info.cwd))
    return replace(info, title=title, cwd=cwd)
