"""The live sessions: who holds which address, and so who takes which mail."""

import asyncio
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial

from xmsg.bus.context import Context, Signal
from xmsg.bus.ports import Adapter
from xmsg.core import claims
from xmsg.core.addresses import NAME, RESERVED_NAMES, Address, Kind, Party
from xmsg.core.errors import Refusal
from xmsg.core.escaping import well_formed
from xmsg.core.harness import SessionInfo
from xmsg.core.messages import Offer, Process
from xmsg.core.pacing import Bucket
from xmsg.store.names import Claim
from xmsg.system import processes

_TIME_TO_REAPPEAR = 5.0  # seconds after a restart


@dataclass(slots=True)
class Session:
    address: Address
    adapter: Adapter
    info: SessionInfo
    since: float  # when this daemon first saw it, on the steady clock
    end_watch: Callable[[], None]
    bucket: Bucket | None = None

    @property
    def party(self) -> Party:
        return Party(self.address, Kind.SESSION, self.info.harness.name, self.info.title)


class Sessions:
    """What is in memory is the truth about who lives. The store keeps claims across restarts, as well as it can."""

    def __init__(self, context: Context) -> None:
        self.changed: Signal[[Address]] = Signal()  # it came, changed or went
        self.forked: Signal[[Session, Sequence[Session]]] = Signal()  # a newcomer, and those already there
        self.prompted: Signal[[Address, str]] = Signal()
        self._context, self._names = context, context.store.names
        self._live: dict[str, dict[int, Session]] = {}
        self._expected = {(claim.address.name, claim.process): claim for claim in self._names.claims()}

    def __iter__(self) -> Iterator[Session]:
        return iter([session for forks in self._live.values() for session in forks.values()])

    def forks(self, conversation: str) -> list[Session]:
        return list(self._live.get(conversation, {}).values())

    def find(self, conversation: str, process: Process | None) -> Session | None:
        return next((one for one in self.forks(conversation) if one.info.process == process), None)

    def holder(self, offer: Offer) -> Session | None:
        """The very process that was offered a message, if it still has that conversation open."""
        return self.find(offer.holder.name, offer.process)

    def heir(self, address: Address) -> Session | None:
        """The session that takes the mail of this address, or of its parent; None if that parks."""
        forks = {} if address.node else self._live.get(address.name, {})
        fork = claims.heir(address.fork, forks)
        return forks[fork] if fork and not self.is_expected(address) else None

    def report(self, adapter: Adapter, infos: Sequence[SessionInfo]) -> None:
        seen = {(one.conversation, one.process): one for one in infos if _is_addressable(one)}
        for session in self:
            if session.adapter is adapter and (session.address.name, session.info.process) not in seen:
                self._leave(session)
        reporting = {process for _, process in seen}
        for key, claim in list(self._expected.items()):
            if claim.adapter == adapter.name and key not in seen and claim.process in reporting:
                self._give_up(key)  # its process has moved to another conversation
        for key, info in sorted(seen.items(), key=lambda item: item[0] not in self._expected):  # newcomers last
            if known := self.find(*key):
                self._update(known, _storable(info))
            elif processes.is_alive(info.process):
                self._arrive(adapter, _storable(info))

    def is_expected(self, address: Address) -> bool:
        """It was live before the restart, and its adapter may yet report it: a plugin takes a moment to reconnect."""
        return any(claim.address == address.parent for claim in self._expected.values())

    def drop_the_dead(self) -> None:
        for session in self:
            self._exited(session.address.name, session.info.process)
        for key, claim in list(self._expected.items()):
            if not processes.is_alive(claim.process):
                self._give_up(key)

    def store_again(self) -> None:
        live = [Claim(session.address, session.adapter.name, session.info.process) for session in self]
        for claim in set(self._names.claims()) - {*live, *self._expected.values()}:
            self._names.release(claim.address, self._context.calendar())
        for claim, session in zip(live, self, strict=True):
            self._names.claim(claim)
            self._remember(session)

    async def run(self) -> None:
        await asyncio.sleep(_TIME_TO_REAPPEAR)
        for key in list(self._expected):
            self._give_up(key)

    def _give_up(self, key: tuple[str, Process]) -> None:
        self._release(self._expected.pop(key).address)

    def _arrive(self, adapter: Adapter, info: SessionInfo) -> None:
        name, others = info.conversation, self.forks(info.conversation)
        claimed = claim.address if (claim := self._expected.pop((name, info.process), None)) else None
        expected = (claim.address for claim in self._expected.values() if claim.address.name == name)
        taken = [address.fork for address in (*(other.address for other in others), *expected)]
        known = self._names.get(name) if taken else None
        fork = claims.claim(taken, known.highest_fork if known else 1)
        end_watch = processes.on_exit(info.process, partial(self._exited, name, info.process))
        session = Session(claimed or Address(name, fork), adapter, info, self._context.clock.steady(), end_watch)
        self._live.setdefault(name, {})[session.address.fork] = session
        with suppress(Refusal):
            if not claimed:
                self._names.claim(Claim(session.address, adapter.name, info.process))
            self._remember(session)
            if others and not claimed:
                self.forked(session, others)
            self.prompted(session.address, info.prompted)
        self._tell(session.address)

    def _update(self, session: Session, info: SessionInfo) -> None:
        if (before := session.info) == info:
            return
        session.info = info
        with suppress(Refusal):
            if (before.title, before.cwd) != (info.title, info.cwd):
                self._remember(session)
            if before.prompted != info.prompted:
                self.prompted(session.address, info.prompted)
        self._tell(session.address)

    def _exited(self, conversation: str, process: Process) -> None:
        if (session := self.find(conversation, process)) and not processes.is_alive(process):
            self._leave(session)

    def _leave(self, session: Session) -> None:
        session.end_watch()
        forks = self._live[session.address.name]
        del forks[session.address.fork]
        if not forks:
            del self._live[session.address.name]
        self._release(session.address)

    def _release(self, address: Address) -> None:
        with suppress(Refusal):
            self._names.release(address, self._context.calendar())
        self._tell(address)

    def _remember(self, session: Session) -> None:
        self._names.remember(session.party, session.info.cwd, self._context.calendar())

    def _tell(self, address: Address) -> None:
        with suppress(Refusal):
            self.changed(address)


def _is_addressable(info: SessionInfo) -> bool:
    return bool(NAME.fullmatch(info.conversation)) and info.conversation.lower() not in RESERVED_NAMES


def _storable(info: SessionInfo) -> SessionInfo:
    """A title cut in the middle of an emoji holds half a surrogate pair, which is not text."""
    if info.title.isascii() and info.cwd.isascii():
        return info
    title, cwd = (well_formed(text) for text in (info.title, info.cwd))
    return replace(info, title=title, cwd=cwd)
