"""Mail that a caller takes in the answer to its own call, rather than as a new turn.

Taking only offers it. It is delivered once the proof that its `Via` names has come, and otherwise goes back.
"""

import asyncio
import json
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass, field
from typing import NamedTuple

from xmsg.bus.callers import Caller
from xmsg.bus.context import Context
from xmsg.bus.directory import Directory
from xmsg.bus.ledger import Ledger
from xmsg.core import envelope
from xmsg.core.addresses import Address
from xmsg.core.errors import Refusal
from xmsg.core.messages import Message, Offer, State, Via
from xmsg.store.database import Batch

_SOCKET_ROOM = 2_000_000  # characters in one answer to a program
_MAILBOX_TOOL_ROOM = 40_000  # and to the model of an unknown MCP client
_ROOM_FOR_FIELDS = 250


class Mail(NamedTuple):
    message: Message
    text: str


@dataclass(eq=False, slots=True)
class Pickup:
    """The mail that one call takes."""

    caller: Caller
    offer: Offer
    room: int
    mail: list[Mail] = field(default_factory=list)
    batches: set[Batch] = field(default_factory=set)
    over: asyncio.Event = field(default_factory=asyncio.Event)  # set when it is to take no more
    is_abandoned: bool = False

    async def stored(self) -> None:
        while self.batches:
            await self.batches.pop().stored()


class Pickups:
    def __init__(self, context: Context, directory: Directory, ledger: Ledger) -> None:
        self._context, self._directory, self._ledger = context, directory, ledger
        self._messages = context.store.messages
        self._unanswered: dict[str, Pickup] = {}  # by message id: the call that holds it

    async def open(self, caller: Caller, via: Via, call: str) -> Pickup:
        if not (session := caller.session):  # it has no record, so the write is all that can be known
            if via is Via.TOOL:
                return Pickup(caller, Offer(Via.WRITE, caller.address, call=call), _MAILBOX_TOOL_ROOM)
            return Pickup(caller, Offer(via, caller.address, call=call), _SOCKET_ROOM)
        info = session.info
        mark = await session.adapter.mark(info, caller.address.child)
        offer = Offer(via, caller.address, session.adapter.name, info.process, mark, call)
        return Pickup(caller, offer, info.harness.result_chars if via is Via.TOOL else _SOCKET_ROOM)

    def take(self, pickup: Pickup, messages: Iterable[Message]) -> list[Mail]:
        """Take those of these open messages that are the caller's and fit, keeping each sender's order."""
        chosen: list[Mail] = []
        blocked: set[Address] = set()
        for message in messages:
            if pickup.room <= 0:
                break
            if self._unanswered.get(message.id) is pickup or not self.is_for(pickup.caller, message):
                continue
            is_free = message.state is State.QUEUED or _is_repeat(pickup, message)
            if is_free and message.sender.address not in blocked and (mail := self._fit(pickup, message, chosen)):
                chosen.append(mail)
            else:  # it may yet come back to the queue
                blocked.add(message.sender.address)
        return [self._offer(pickup, mail) for mail in chosen]

    def is_for(self, caller: Caller, message: Message) -> bool:
        return self._directory.taker(message.recipient.address) == caller.address

    def left(self, caller: Caller) -> int:
        waiting = self._messages.waiting_by_recipient(caller.address.queue)
        return sum(count for address, count in waiting.items() if self._directory.taker(address) == caller.address)

    def was_shown(self, pickup: Pickup, message: Message) -> bool:
        """Whether an earlier call of this caller's returned it, and only the proof of that is still to come."""
        offer = message.offer
        return bool(offer and offer.via is not Via.TURN and offer.holder == pickup.offer.holder)

    def holds_mail(self, pickup: Pickup) -> bool:
        return any(self._unanswered.get(message.id) is pickup for message, _ in pickup.mail)

    def is_in_call(self, message: Message) -> bool:
        return message.id in self._unanswered

    def present(self, pickup: Pickup, text: str) -> str:
        """A tool's result goes to a model, so it is disarmed as a turn would be."""
        if pickup.offer.via is Via.TOOL and (session := pickup.caller.session):
            return envelope.disarm(text, session.info.harness, self._context.settings.reserved_tags)
        return text

    def answered(self, pickup: Pickup) -> None:
        """The call's answer has been written. Mail that must be acked stays with the call until `abandon`."""
        if pickup.offer.via is not Via.ACK:
            with suppress(Refusal):
                for message in self._release(pickup):
                    if pickup.offer.via is Via.WRITE:
                        self._ledger.move(message.id, State.DELIVERED)

    def abandon(self, pickup: Pickup) -> None:
        """The caller will never get the answer, or never ack it."""
        pickup.is_abandoned = True
        self.put_back(pickup)

    def put_back(self, pickup: Pickup) -> None:
        pickup.over.set()
        with suppress(Refusal):
            for message in self._release(pickup):
                self._ledger.requeue(message)

    def ack(self, caller: Caller, message_ids: Iterable[str]) -> None:
        """Also good on a later connection, by when the mail is back in the queue."""
        for message_id in message_ids:
            message = self._messages.get(message_id)
            if message and message.attempts and self.is_for(caller, message):
                self._unanswered.pop(message_id, None)
                self._ledger.move(message_id, State.DELIVERED, confirmed=True)

    def recover(self) -> None:
        """Connections do not outlive a daemon, so no write or ack will come for what the last one offered."""
        for queue in self._messages.active_queues():
            for message in self._messages.followed(queue):
                if message.offer and message.offer.via in (Via.ACK, Via.WRITE):
                    self._ledger.requeue(message)

    def _release(self, pickup: Pickup) -> list[Message]:
        held = [message for message, _ in pickup.mail if self._unanswered.get(message.id) is pickup]
        for message in held:
            del self._unanswered[message.id]
        return held

    def _fit(self, pickup: Pickup, message: Message, chosen: list[Mail]) -> Mail | None:
        text = self.present(pickup, self._messages.text(message) or "")
        size = len(json.dumps(text, ensure_ascii=False)) + _ROOM_FOR_FIELDS
        # What a harness would cut waits for a turn of its own. Others have no other way to get it.
        if size > pickup.room and (pickup.offer.via is Via.TOOL or pickup.mail or chosen):
            return None
        pickup.room -= size
        return Mail(message, text)

    def _offer(self, pickup: Pickup, mail: Mail) -> Mail:
        message = mail.message
        self._unanswered[message.id] = pickup
        if not message.offer:
            message = self._ledger.offer(message, pickup.offer) or message
            pickup.batches.add(self._context.store.batch)
        pickup.mail.append(mail := mail._replace(message=message))
        return mail


def _is_repeat(pickup: Pickup, message: Message) -> bool:
    """The call is being made again, so its first answer never got there."""
    return bool(pickup.offer.call and message.offer and message.offer.call == pickup.offer.call)
