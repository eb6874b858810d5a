"""Mail that a call takes in its own answer, rather than as a new turn.

Taking only offers it. It is delivered once the proof that its `Via` names has come, and otherwise goes back.
"""

import asyncio
import json
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass, field
from typing import NamedTuple

from xmsg.bus.context import Context
from xmsg.bus.directory import Caller, Directory
from xmsg.bus.ledger import Ledger
from xmsg.bus.permissions import Permissions
from xmsg.core import envelope
from xmsg.core.access import Access
from xmsg.core.addresses import Address
from xmsg.core.errors import StorageError
from xmsg.core.lifecycle import Seen
from xmsg.core.messages import Message, Offer, State, Via
from xmsg.store.database import Batch

_SOCKET_ROOM = 2_000_000  # characters in one answer to a program
_MAILBOX_TOOL_ROOM = 40_000  # and to the model of an unknown MCP client
_ROOM_FOR_FIELDS = 250


class Mail(NamedTuple):
    message: Message
    text: str


@dataclass(eq=False, slots=True)
class Lease:
    """The mail that one call takes."""

    caller: Caller
    offer: Offer
    room: int
    mail: list[Mail] = field(default_factory=list)
    batches: set[Batch] = field(default_factory=set)
    over: asyncio.Event = field(default_factory=asyncio.Event)  # set when it is to take no more
    held: set[str] = field(default_factory=set)  # the ids of its mail that is still with the call
    notices: list[str] = field(default_factory=list)  # the ids of those that its result stands in for
    is_abandoned: bool = False
    left_some: bool = False  # there was mail for its caller that it did not take
    has_waited: bool = False  # so its caller's access may have changed since the call

    async def stored(self) -> None:
        while self.batches:
            await self.batches.pop().stored()


class Leases:
    def __init__(self, context: Context, directory: Directory, ledger: Ledger, permissions: Permissions) -> None:
        self._context = context
        self._directory = directory
        self._ledger = ledger
        self._permissions = permissions
        self._messages = context.store.messages
        self._holders: dict[str, Lease] = {}  # by message id

    async def open(self, caller: Caller, via: Via, call: str) -> Lease:
        if not (session := caller.session):  # it has no record, so the write is all that can be known
            if via is Via.TOOL:
                return Lease(caller, Offer(Via.WRITE, caller.address, call=call), _MAILBOX_TOOL_ROOM)
            return Lease(caller, Offer(via, caller.address, call=call), _SOCKET_ROOM)
        info = session.info
        mark = await session.adapter.mark(info, caller.address.child)
        offer = Offer(via, caller.address, session.adapter.name, info.process, mark, call)
        return Lease(caller, offer, info.harness.result_chars if via is Via.TOOL else _SOCKET_ROOM)

    def take(self, lease: Lease, messages: Iterable[Message]) -> list[Mail]:
        """Take those of these open messages that are the caller's and fit, keeping each sender's order."""
        chosen: list[Mail] = []
        blocked: set[Address] = set()
        for message in messages:
            if lease.room <= 0:
                break
            if message.id in lease.held or not self.is_for(lease.caller, message):
                continue
            is_queued = message.state is State.QUEUED and not self.needs_new_call(lease, message)
            is_free = is_queued or _is_repeat(lease, message)
            if is_free and message.sender.address not in blocked and (mail := self._fit(lease, message, chosen)):
                chosen.append(mail)
            else:  # it may yet come back to the queue
                blocked.add(message.sender.address)
        lease.left_some = bool(blocked) or lease.room <= 0
        return [self._offer(lease, mail) for mail in chosen]

    def take_notices(self, lease: Lease, request: Message) -> None:
        """A result that shows how a request stands takes the place of a notice, and needs the same proof."""
        if lease.caller.party.is_agent and not lease.is_abandoned:
            about = (request, self._messages.get(request.joins)) if request.joins else (request,)
            notices = [notice for one in about if one for notice in self._messages.notices(one) if notice.is_open]
            lease.notices += [mail.message.id for mail in self.take(lease, notices)]

    def is_for(self, caller: Caller, message: Message) -> bool:
        return self._directory.taker(message.recipient.address) == caller.address

    def needs_new_call(self, lease: Lease, message: Message) -> bool:
        """Whether it would be held if the caller had been given full access while the call waited."""
        session = lease.caller.session
        is_unsure = lease.has_waited and session is not None and session.info.may_be_full
        return is_unsure and self._permissions.is_held_at(message, Access.FULL)

    def was_shown(self, lease: Lease, message: Message) -> bool:
        """Whether an earlier call of this caller's returned it, and only the proof of that is still to come."""
        offer = message.offer
        return bool(offer and offer.via is not Via.TURN and offer.holder == lease.offer.holder)

    def is_old_question(self, lease: Lease, reply: Message, request: Message) -> bool:
        """A question back that the caller already has, and which is no answer."""
        is_had = reply.has_arrived or (self.was_shown(lease, reply) and not _is_repeat(lease, reply))
        return reply.asks and not request.asks and reply.id not in lease.held and is_had

    def is_in_call(self, message: Message) -> bool:
        return message.id in self._holders

    def present(self, lease: Lease, text: str) -> str:
        """A tool's result goes to a model, so it is disarmed as a turn would be."""
        if lease.offer.via is Via.TOOL and (session := lease.caller.session):
            return envelope.disarm(text, session.info.harness, self._context.settings.reserved_tags)
        return text

    def written(self, lease: Lease) -> None:
        """The call's answer has been written. Mail that must be acked stays with the call until `abandon`."""
        with suppress(StorageError):
            for message in self._release(lease, lease.notices if lease.offer.via is Via.ACK else lease.held):
                if lease.offer.via is not Via.TOOL:
                    self._ledger.apply(message.id, Seen(confirmed=False))

    def abandon(self, lease: Lease) -> None:
        """The caller will never get the answer, or never ack it."""
        lease.is_abandoned = True
        self.put_back(lease)

    def put_back(self, lease: Lease) -> None:
        lease.over.set()
        with suppress(StorageError):
            for message in self._release(lease, lease.held):
                self._ledger.requeue(message)

    def ack(self, caller: Caller, message_ids: Iterable[str]) -> None:
        """Also good on a later connection, by when the mail is back in the queue."""
        for message_id in message_ids:
            message = self._messages.get(message_id)
            if message and message.attempts and self.is_for(caller, message):
                self._set_holder(message_id, None)
                self._ledger.apply(message_id, Seen())

    def recover(self) -> None:
        """Connections do not outlive a daemon, so no write or ack will come for what the last one offered."""
        for queue in self._messages.active_queues():
            for message in self._messages.followed(queue):
                if message.offer and message.offer.via in (Via.ACK, Via.WRITE):
                    self._ledger.requeue(message)

    def _release(self, lease: Lease, ids: Iterable[str]) -> list[Message]:
        wanted = lease.held.intersection(ids)
        held = [message for message, _ in lease.mail if message.id in wanted]
        for message in held:
            self._set_holder(message.id, None)
        return held

    def _set_holder(self, message_id: str, lease: Lease | None) -> None:
        if earlier := self._holders.pop(message_id, None):
            earlier.held.remove(message_id)
        if lease:
            self._holders[message_id] = lease
            lease.held.add(message_id)

    def _fit(self, lease: Lease, message: Message, chosen: list[Mail]) -> Mail | None:
        text = self.present(lease, self._messages.text(message) or "")
        size = len(json.dumps(text, ensure_ascii=False)) + _ROOM_FOR_FIELDS
        # What a harness would cut waits for a turn of its own. Others have no other way to get it.
        if size > lease.room and (lease.offer.via is Via.TOOL or lease.mail or chosen):
            return None
        lease.room -= size
        return Mail(message, text)

    def _offer(self, lease: Lease, mail: Mail) -> Mail:
        message = mail.message
        self._set_holder(message.id, lease)
        if not message.offer:
            message = self._ledger.offer(message, lease.offer) or message
            lease.batches.add(self._context.store.batch)
        lease.mail.append(mail := mail._replace(message=message))
        return mail


def _is_repeat(lease: Lease, message: Message) -> bool:
    """The call is being made again, so its first answer never got there."""
    return bool(lease.offer.call and message.offer and message.offer.call == lease.offer.call)
