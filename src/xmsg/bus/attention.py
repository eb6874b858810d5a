"""What needs the person. The list is worked out from how things stand, so it is the same after a restart."""

import asyncio
import logging
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from itertools import islice

from xmsg.bus.announcer import Announcer
from xmsg.bus.context import Context
from xmsg.bus.directory import Caller, Directory
from xmsg.bus.ledger import Ledger
from xmsg.bus.needs import ABOUT_SESSIONS, Need, NeedKind
from xmsg.bus.obstacles import Obstacles
from xmsg.bus.permissions import lacks_permission
from xmsg.bus.sessions import Session, Sessions
from xmsg.core import escaping
from xmsg.core.access import Clearance
from xmsg.core.addresses import USER, XMSG, Address, Party, Status
from xmsg.core.errors import StorageError
from xmsg.core.escaping import plain_title
from xmsg.core.lifecycle import Seen
from xmsg.core.messages import Delivery, Message, Purpose, Topic
from xmsg.core.obstacles import MEANINGS, NOT_RUNNING, ObstacleKind, Person
from xmsg.core.outcomes import Outcome

log = logging.getLogger(__name__)

_GATHER = 0.25  # seconds for which changes are gathered into one look
_RECHECK = 30.0  # seconds; no event tells that a need has gone with age
_MOST = 1000  # unread messages, and unread outcomes, in the list
# The other outcomes are the person's own doing, come as mail, or say nothing.
_WORTH_TELLING = (Outcome.EXITED, Outcome.ERROR, Outcome.LIMIT)
_NEED_THE_PERSON = [kind for kind, meaning in MEANINGS.items() if meaning.person is not Person.NOTHING]
_LISTED_APART = (ObstacleKind.STOPPED, ObstacleKind.PERMISSION)  # one need for all mail, and one for each pair
_EVEN_WITHOUT_MAIL = (ObstacleKind.DIALOG, ObstacleKind.LIMIT)
_MAIL = {
    Purpose.REQUEST: "asks you",
    Purpose.REPLY: "replied",
    Purpose.FYI: "tells you",
    Purpose.NOTICE: "tells you",
}


class Attention:
    def __init__(
        self,
        context: Context,
        sessions: Sessions,
        directory: Directory,
        ledger: Ledger,
        obstacles: Obstacles,
        on_change: Callable[[], None],
    ) -> None:
        self._context = context
        self._messages = context.store.messages
        self._history = context.store.history
        self._sessions = sessions
        self._directory = directory
        self._ledger = ledger
        self._obstacles = obstacles
        self._on_change = on_change
        self._announcer = Announcer(context)
        self._due = asyncio.Event()
        self._listed: set[str] = set()  # the conversations and chains that the last look named

    def needs(self) -> list[Need]:
        """What holds agents up comes first, and then what is unread, the newest first."""
        unread = sorted((*self._mail(), *self._outcomes()), key=lambda need: -need.at)
        return [*self._stop(), *self._chains(), *self._pairs(), *self._receivers(), *unread]

    def dismiss(self, message_ids: Iterable[str]) -> None:
        """Mark what is unread as read. Raises Refusal."""
        for message in [self._ledger.get(message_id) for message_id in message_ids]:
            if self._history.set_read(message.id, USER.address):
                self.look_again()
            if message.recipient.address == USER.address and message.is_waiting:
                self._ledger.apply(message.id, Seen(confirmed=False))

    def outcome_read(self, request: Message, reader: Caller) -> None:
        """The person or a script has been shown how a request stands, with its answers."""
        if reader.party.is_agent:
            return
        shown = [request]
        if reader.is_user:
            shown += [*self._messages.replies(request), *self._messages.notices(request)]
        for message in shown:
            if self._history.set_read(message.id, reader.address) and reader.is_user:
                self.look_again()

    def look_again(self) -> None:
        self._due.set()

    def message_changed(self, message: Message, before: Message | None) -> None:
        """A call that waits for an outcome marks it read within `_GATHER`, so before anyone is told."""
        if _is_to_be_looked_up(message) and not (before and _is_to_be_looked_up(before)):
            self._history.set_unread(message.id, message.sender.address)
        if _is_stranded(message) and not (before and _is_stranded(before)):
            self._history.set_unread(message.id, USER.address)
        elif before and _is_stranded(before) and not _is_stranded(message):
            self._history.set_read(message.id, USER.address)
        if before and not before.outcome and self._is_cut_off(message):
            self._history.set_unread(message.id, USER.address)
            self.look_again()
        if self._concerns_the_person(message) or (before and self._concerns_the_person(before)):
            self.look_again()

    def session_changed(self, conversation: str) -> None:
        is_at_dialog = any(session.info.status is Status.WAITING for session in self._sessions.forks(conversation))
        names = self._context.store.names
        start = names.start(conversation)
        if is_at_dialog or (start and start.is_at_dialog) or conversation in self._listed or names.limit(conversation):
            self.look_again()

    def resumed_or_closed(self, conversation: str) -> None:
        """Someone has seen to the tasks that were cut off there."""
        for message_id in self._history.unread_at(conversation, USER.address):
            message = self._messages.get(message_id)
            if message and message.outcome is Outcome.EXITED:
                self._history.set_read(message_id, USER.address)
                self.look_again()

    def chain_reset(self, chain: str) -> None:
        if chain in self._listed:
            self.look_again()

    async def run(self) -> None:
        async with asyncio.TaskGroup() as tasks:
            tasks.create_task(self._announcer.run())
            last: list[Need] | None = None
            while True:
                with suppress(TimeoutError):
                    async with asyncio.timeout(_RECHECK if last else None):
                        await self._due.wait()
                await asyncio.sleep(_GATHER)
                self._due.clear()
                try:
                    needs = await self._context.store.database.once_stored(self._look)
                except StorageError as error:
                    log.warning("what needs the person is not up to date: %s", error)
                    continue
                if needs != (last or []):
                    self._on_change()
                if needs != last:
                    self._announcer.needs_changed(needs)
                last = needs

    def _look(self) -> list[Need]:
        needs = self.needs()
        about_sessions = (need for need in needs if need.kind in ABOUT_SESSIONS)
        self._listed = {need.party.address.name for need in about_sessions}
        self._listed.update(chain for chain, _ in self._context.store.chains.refused())
        return needs

    def _concerns_the_person(self, message: Message) -> bool:
        return (
            message.recipient.address == USER.address
            or (message.obstacle is not None and message.obstacle.kind in _NEED_THE_PERSON)
            or (message.sender == USER and _is_worth_telling(message))
            or _is_stranded(message)
            or (message.chain is not None and message.chain.chain in self._listed)
            or message.recipient.address.name in self._listed
        )

    def _is_cut_off(self, request: Message) -> bool:
        """Its receiver has just ended, and was a worker; or its asker has gone too, as in a reboot."""
        if request.outcome is not Outcome.EXITED or request.recipient.address.node:
            return False
        if start := self._context.store.names.start(request.recipient.address.name):
            return not start.is_closed
        asker = request.sender
        return asker.in_session and not asker.address.node and not self._sessions.is_live(asker.address.name)

    def _stop(self) -> Iterator[Need]:
        if by := self._context.stopped_by:
            yield Need("stopped", NeedKind.STOPPED, XMSG, f"{by} stopped all agent traffic")

    def _chains(self) -> Iterator[Need]:
        for chain, address in dict(self._context.store.chains.refused()).items():
            if agent := self._directory.lookup(address):
                yield Need(f"passes {chain}", NeedKind.PASSES, agent.party, "was stopped at the limit of passes")

    def _pairs(self) -> Iterator[Need]:
        """One need for each sender and receiver whose mail waits for the person's permission."""
        held: defaultdict[tuple[Address, Address], list[Message]] = defaultdict(list)
        for message in filter(lacks_permission, self._messages.obstructed([ObstacleKind.PERMISSION])):
            held[message.sender.address.conversation, message.recipient.address.conversation].append(message)
        for (sender, recipient), mail in held.items():
            first = mail[0]
            title = plain_title(first.sender.title)
            who = f"{title} ({self._context.show(sender)})" if title else self._context.show(sender)
            count = "1 message" if len(mail) == 1 else f"{len(mail)} messages"
            why = (
                "who is on a machine that is not yours"
                if first.clearance is Clearance.STRANGER
                else "who has less access"
            )
            yield Need(
                f"{NeedKind.PERMISSION} {sender} {recipient}",
                NeedKind.PERMISSION,
                first.recipient,
                f"needs your permission to take {count} from {who}, {why}",
                tuple(message.id for message in mail),
                first.sent_at,
            )

    def _receivers(self) -> Iterator[Need]:
        """One need for each receiver that is held up by something which the person can mend."""
        obstructed: defaultdict[Address, list[Message]] = defaultdict(list)
        for message in filter(_is_for_the_person, self._messages.obstructed(_NEED_THE_PERSON)):
            obstructed[self._directory.taker(message.recipient.address).parent].append(message)
        limited = self._context.store.names.limits_at(self._context.clock.now())
        for session in self._sessions:
            mail = obstructed.pop(session.address, [])
            if mail or session.info.status is Status.WAITING or session.address.name in limited:
                yield from self._of_session(session, mail)
        for worker in self._directory.starting():
            why = f"has not come up: {worker.reason}"
            yield _about(NeedKind.WAITING, worker.party, why, obstructed.pop(worker.address, []))
        for mail in obstructed.values():
            yield _of_mail(mail[0].recipient, mail)

    def _of_session(self, session: Session, mail: list[Message]) -> Iterator[Need]:
        own = next((found for found in self._obstacles.of_session(session) if found.kind in _EVEN_WITHOUT_MAIL), None)
        to_approve = [
            message for message in mail if message.obstacle and message.obstacle.kind is ObstacleKind.APPROVAL
        ]
        if to_approve:  # its dialog is about this mail, whose reason says how to be spared it
            yield _of_mail(session.party, to_approve)
        elif own and own.kind is ObstacleKind.DIALOG:
            why = f"waits for you in its own window: {session.info.reason or 'it shows a dialog'}"
            yield _about(NeedKind.WAITING, session.party, why, mail)
        elif mail:
            yield _of_mail(session.party, mail)
        elif own:
            yield _about(NeedKind.HELD, session.party, own.words, [])

    def _mail(self) -> Iterator[Need]:
        for message in list(islice(self._messages.open_in(USER.address.queue), _MOST)):
            if message.is_waiting and message.topic is not Topic.NEED:
                reason = _MAIL[Purpose.REQUEST if message.is_request else message.purpose]
                need = Need(message.id, NeedKind.MAIL, message.sender, reason, (message.id,), message.sent_at)
                yield need._replace(asks=message.is_request)

    def _outcomes(self) -> Iterator[Need]:
        for message in filter(None, map(self._messages.get, self._history.unread(USER.address, _MOST))):
            if _is_stranded(message):
                kind, reason = NeedKind.STRANDED, f"did not get the answer to its request: {message.explanation}"
            elif message.answer:
                kind, reason = NeedKind.ANSWER, "answered you in its own session"
            elif message.outcome is Outcome.EXITED and message.sender != USER:
                asker = escaping.plain_title(message.sender.title) or self._context.show(message.sender.address)
                kind, reason = NeedKind.CUT_OFF, f"ended in the middle of a task from {asker}"
            elif _is_worth_telling(message):
                kind, reason = NeedKind.UNANSWERED, f"did not answer you: {message.reason}"
            else:
                continue
            yield Need(message.id, kind, message.recipient, reason, (message.id,), message.updated_at)


def _is_for_the_person(message: Message) -> bool:
    obstacle = message.obstacle
    if obstacle and obstacle.node:
        return message.is_held  # the rest is for the person on that node
    return bool(obstacle and obstacle.kind not in _LISTED_APART)


def _is_to_be_looked_up(request: Message) -> bool:
    """Whether it has an outcome which comes to its asker, the person or a script, by no mail."""
    if request.sender.is_agent or request.sender.address.node or not (request.outcome and request.has_arrived):
        return False
    return request.answer is not None or request.outcome is not Outcome.ANSWERED


def _is_worth_telling(request: Message) -> bool:
    return request.answer is not None or request.outcome in _WORTH_TELLING


def _is_stranded(message: Message) -> bool:
    """Whether this is an answer for a session, which did not get it or is not there to get it."""
    is_answer = message.topic is Topic.ANSWER or (message.purpose is Purpose.REPLY and not message.asks)
    if not (is_answer and message.recipient.in_session):
        return False
    if message.is_open:
        obstacle = message.obstacle
        return bool(obstacle and obstacle.kind in NOT_RUNNING and not obstacle.node)
    return message.delivery in (Delivery.FAILED, Delivery.EXPIRED)


def _about(kind: NeedKind, party: Party, reason: str, mail: list[Message]) -> Need:
    open_ids = tuple(message.id for message in mail if message.is_open)
    return Need(f"{kind} {party.address}", kind, party, reason, open_ids)


def _of_mail(party: Party, mail: list[Message]) -> Need:
    held = [message for message in mail if message.is_held]
    if held:
        count = "1 message is" if len(held) == 1 else f"{len(held)} messages are"
        return _about(NeedKind.HELD, party, f"{count} held: {held[0].explanation}", held)
    return _about(NeedKind.UNREACHABLE, party, f"cannot take its mail: {mail[0].explanation}", mail)
