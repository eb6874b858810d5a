"""What needs the person. The list is worked out from how things stand, so it is the same after a restart."""

import asyncio
import json
import logging
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from enum import StrEnum
from itertools import islice
from typing import NamedTuple

from xmsg.bus.context import Context
from xmsg.bus.directory import Directory
from xmsg.bus.ledger import Ledger
from xmsg.bus.sessions import Session, Sessions
from xmsg.core.addresses import USER, XMSG, Address, Party, Status
from xmsg.core.errors import StorageError
from xmsg.core.escaping import plain_title
from xmsg.core.messages import Message, Purpose, State, Turn
from xmsg.core.outcomes import Outcome
from xmsg.system import commands

log = logging.getLogger(__name__)

_GATHER = 0.25  # seconds for which changes are gathered into one look
_RECHECK = 30.0  # seconds; no event tells that a need has gone with age
_MOST = 1000  # unread messages, and unread outcomes, in the list
# The other outcomes are the person's own doing, come as mail, or say nothing.
_WORTH_TELLING = (Outcome.EXITED, Outcome.ERROR, Outcome.LIMIT)
_STUCK = (Status.WAITING, Status.UNREACHABLE)
_MAIL = {
    Purpose.REQUEST: "asks you",
    Purpose.REPLY: "replied",
    Purpose.FYI: "tells you",
    Purpose.NOTICE: "tells you",
}


class NeedKind(StrEnum):
    STOPPED = "stopped"
    PASSES = "passes"
    WAITING = "waiting"
    HELD = "held"
    UNREACHABLE = "unreachable"
    MAIL = "mail"
    ANSWER = "answer"
    UNANSWERED = "unanswered"


_ABOUT_SESSIONS = (NeedKind.PASSES, NeedKind.WAITING, NeedKind.HELD, NeedKind.UNREACHABLE)


class Need(NamedTuple):
    """It never holds a message's words."""

    id: str
    kind: NeedKind
    party: Party
    reason: str
    message_ids: tuple[str, ...] = ()
    at: float = 0


@dataclass(slots=True)
class Attention:
    _context: Context
    _sessions: Sessions
    _directory: Directory
    _ledger: Ledger
    _on_change: Callable[[], None]
    _due: asyncio.Event = field(default_factory=asyncio.Event)
    _listed: set[str] = field(default_factory=set)  # the conversations and chains that the last look named

    def needs(self) -> list[Need]:
        """What holds agents up comes first, and then what is unread, the newest first."""
        unread = sorted((*self._mail(), *self._outcomes()), key=lambda need: -need.at)
        return [*self._stop(), *self._chains(), *self._receivers(), *unread]

    def dismiss(self, message_ids: Iterable[str]) -> None:
        """Mark mail for the person, or the outcomes of their requests, as read. Raises Refusal."""
        for message in [self._ledger.get(one) for one in message_ids]:
            self.outcome_read(message)
            if message.recipient.address == USER.address and message.is_waiting:
                self._ledger.move(message.id, State.DELIVERED)

    def outcome_read(self, request: Message) -> None:
        if request.sender == USER and _is_worth_telling(request):
            self._context.store.history.set_read(request.id)
            self.look_again()

    def look_again(self) -> None:
        self._due.set()

    def message_changed(self, message: Message, before: Message | None) -> None:
        """A call that waits for this outcome marks it read within `_GATHER`, so before anyone is told."""
        if before and message.sender == USER and _is_worth_telling(message) and not _is_worth_telling(before):
            self._context.store.history.set_unread(message.id)
        if self._concerns_the_person(message) or (before and self._concerns_the_person(before)):
            self.look_again()

    def session_changed(self, conversation: str) -> None:
        if self._may_be_listed(conversation) or self._context.store.names.limit(conversation):
            self.look_again()

    def chain_reset(self, chain: str) -> None:
        if chain in self._listed:
            self.look_again()

    async def run(self) -> None:
        news: asyncio.Queue[Need] = asyncio.Queue(_MOST)
        async with asyncio.TaskGroup() as tasks:
            tasks.create_task(self._announce(news))
            last: list[Need] = []
            while True:
                with suppress(TimeoutError):
                    async with asyncio.timeout(_RECHECK if last else None):
                        await self._due.wait()
                await asyncio.sleep(_GATHER)
                self._due.clear()
                try:
                    if (needs := await self._context.store.database.once_stored(self._look)) != last:
                        last = needs
                        self._on_change()
                        for need in self._unannounced(needs)[: _MOST - news.qsize()]:
                            news.put_nowait(need)
                except StorageError as error:
                    log.warning("what needs the person is not up to date: %s", error)

    def _look(self) -> list[Need]:
        needs = self.needs()
        about_sessions = (need for need in needs if need.kind in _ABOUT_SESSIONS)
        self._listed = {need.party.address.name for need in about_sessions}
        self._listed.update(chain for chain, _ in self._context.store.chains.refused())
        return needs

    def _concerns_the_person(self, message: Message) -> bool:
        return (
            message.recipient.address == USER.address
            or message.state is State.HELD
            or (message.sender == USER and _is_worth_telling(message))
            or (message.chain is not None and message.chain.chain in self._listed)
            or self._may_be_listed(message.recipient.address.name)
        )

    def _may_be_listed(self, conversation: str) -> bool:
        return conversation in self._listed or any(map(self._is_stuck, self._sessions.forks(conversation)))

    def _is_stuck(self, session: Session) -> bool:
        info = session.info
        return info.status in _STUCK or not self._context.settings.receives(info.harness.name)

    def _unannounced(self, needs: list[Need]) -> list[Need]:
        if not self._context.settings.notify_command:
            return []
        store = self._context.store
        announced = set(json.loads(store.fact("announced") or "[]"))
        store.set_fact("announced", json.dumps([need.id for need in needs]))
        return [need for need in needs if need.id not in announced]

    async def _announce(self, news: asyncio.Queue[Need]) -> None:
        while need := await news.get():
            address = self._context.show(need.party.address)
            line = f"{plain_title(need.party.title) or address}: {plain_title(need.reason, 300)}"
            if command := self._context.settings.notify_command:
                await commands.feed(command, line, {"XMSG_NEED": need.kind, "XMSG_ADDRESS": address})

    def _stop(self) -> Iterator[Need]:
        if by := self._ledger.stopped_by:
            yield Need("stopped", NeedKind.STOPPED, XMSG, f"{by} stopped all agent traffic")

    def _chains(self) -> Iterator[Need]:
        for chain, address in dict(self._context.store.chains.refused()).items():
            if agent := self._directory.lookup(address):
                yield Need(f"passes {chain}", NeedKind.PASSES, agent.party, "was stopped at the limit of passes")

    def _receivers(self) -> Iterator[Need]:
        limits = self._context.store.names.limits_at(self._context.clock.now())
        held: defaultdict[Address, list[Message]] = defaultdict(list)
        if not self._ledger.stopped_by:  # which holds all mail, and has one remedy
            for message in self._get(self._context.store.history.held()):
                held[self._directory.taker(message.recipient.address).parent].append(message)
        for session in self._sessions:
            if not (self._is_stuck(session) or session.address in held or session.address.name in limits):
                continue
            party, status, reason, *_ = self._directory.describe(session.party)
            mail = held.pop(party.address, [])
            if status is Status.WAITING:
                why = f"waits for you in its own window: {reason or 'it shows a dialog'}"
                yield _about(NeedKind.WAITING, party, why, self._waiting_for(party))
            elif mail:
                yield _held(party, mail)
            elif limit := limits.get(party.address.name):
                yield _about(NeedKind.HELD, party, limit.reason, [])
            elif status is Status.UNREACHABLE and (mail := self._waiting_for(party)):
                yield _about(NeedKind.UNREACHABLE, party, f"cannot take its mail: {reason}", mail)
        for mail in held.values():
            yield _held(mail[0].recipient, mail)

    def _waiting_for(self, party: Party) -> list[Message]:
        mail = self._context.store.messages.open_in(party.address.queue)
        return [one for one in mail if self._directory.taker(one.recipient.address) == party.address]

    def _mail(self) -> Iterator[Need]:
        for message in list(islice(self._context.store.messages.open_in(USER.address.queue), _MOST)):
            if message.is_waiting and not _repeats_a_need(message):
                reason = _MAIL[Purpose.REQUEST if message.is_request else message.purpose]
                yield Need(message.id, NeedKind.MAIL, message.sender, reason, (message.id,), message.sent_at)

    def _outcomes(self) -> Iterator[Need]:
        for request in self._get(self._context.store.history.unread_outcomes(_MOST)):
            if request.turn is Turn.ANSWERED:
                kind, reason = NeedKind.ANSWER, "answered you in its own session"
            else:
                kind, reason = NeedKind.UNANSWERED, f"did not answer you: {request.reason}"
            yield Need(request.id, kind, request.recipient, reason, (request.id,), request.updated_at)

    def _get(self, message_ids: list[str]) -> Iterator[Message]:
        return filter(None, map(self._context.store.messages.get, message_ids))


def _repeats_a_need(message: Message) -> bool:
    """A notice of a dialog or of a chain's limit. The need itself is listed, and goes when its cause does."""
    return message.purpose is Purpose.NOTICE and bool(message.stalled or message.chain)


def _is_worth_telling(request: Message) -> bool:
    return request.turn is Turn.ANSWERED or request.outcome in _WORTH_TELLING


def _about(kind: NeedKind, party: Party, reason: str, mail: list[Message]) -> Need:
    return Need(f"{kind} {party.address}", kind, party, reason, tuple(message.id for message in mail))


def _held(party: Party, mail: list[Message]) -> Need:
    count = "1 message is" if len(mail) == 1 else f"{len(mail)} messages are"
    return _about(NeedKind.HELD, party, f"{count} held: {mail[0].reason}", mail)
