"""Calls that wait for mail or for replies, and the mail that is leased to them.

Mail that a call takes in its own answer is only offered. It is delivered once the proof that its `Via` names has come,
and otherwise goes back in the queue. A wait takes its reply before the dispatcher wakes, so a reply goes to the waiting
call or becomes a turn, and never both.
"""

import asyncio
import json
from collections import defaultdict
from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from typing import NamedTuple

from xmsg.bus.context import Context
from xmsg.bus.directory import Caller, Directory
from xmsg.bus.ledger import Ledger
from xmsg.core import envelope
from xmsg.core.addresses import USER, Address, Status
from xmsg.core.errors import StorageError
from xmsg.core.messages import FINAL, Ended, Message, Offer, State, Turn, Via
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
    is_abandoned: bool = False

    async def stored(self) -> None:
        while self.batches:
            await self.batches.pop().stored()


class Leases:
    def __init__(self, context: Context, directory: Directory, ledger: Ledger) -> None:
        self._context, self._directory, self._ledger = context, directory, ledger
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
            is_free = message.state is State.QUEUED or _is_repeat(lease, message)
            if is_free and message.sender.address not in blocked and (mail := self._fit(lease, message, chosen)):
                chosen.append(mail)
            else:  # it may yet come back to the queue
                blocked.add(message.sender.address)
        return [self._offer(lease, mail) for mail in chosen]

    def is_for(self, caller: Caller, message: Message) -> bool:
        return self._directory.taker(message.recipient.address) == caller.address

    def was_shown(self, lease: Lease, message: Message) -> bool:
        """Whether an earlier call of this caller's returned it, and only the proof of that is still to come."""
        offer = message.offer
        return bool(offer and offer.via is not Via.TURN and offer.holder == lease.offer.holder)

    def is_in_call(self, message: Message) -> bool:
        return message.id in self._holders

    def present(self, lease: Lease, text: str) -> str:
        """A tool's result goes to a model, so it is disarmed as a turn would be."""
        if lease.offer.via is Via.TOOL and (session := lease.caller.session):
            return envelope.disarm(text, session.info.harness, self._context.settings.reserved_tags)
        return text

    def written(self, lease: Lease) -> None:
        """The call's answer has been written. Mail that must be acked stays with the call until `abandon`."""
        if lease.offer.via is not Via.ACK:
            with suppress(StorageError):
                for message in self._release(lease):
                    if lease.offer.via is Via.WRITE:
                        self._ledger.move(message.id, State.DELIVERED)

    def abandon(self, lease: Lease) -> None:
        """The caller will never get the answer, or never ack it."""
        lease.is_abandoned = True
        self.put_back(lease)

    def put_back(self, lease: Lease) -> None:
        lease.over.set()
        with suppress(StorageError):
            for message in self._release(lease):
                self._ledger.requeue(message)

    def ack(self, caller: Caller, message_ids: Iterable[str]) -> None:
        """Also good on a later connection, by when the mail is back in the queue."""
        for message_id in message_ids:
            message = self._messages.get(message_id)
            if message and message.attempts and self.is_for(caller, message):
                self._set_holder(message_id, None)
                self._ledger.move(message_id, State.DELIVERED, confirmed=True)

    def recover(self) -> None:
        """Connections do not outlive a daemon, so no write or ack will come for what the last one offered."""
        for queue in self._messages.active_queues():
            for message in self._messages.followed(queue):
                if message.offer and message.offer.via in (Via.ACK, Via.WRITE):
                    self._ledger.requeue(message)

    def _release(self, lease: Lease) -> list[Message]:
        held = [message for message, _ in lease.mail if message.id in lease.held]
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


@dataclass(eq=False, slots=True)
class _Wait:
    lease: Lease
    pending: dict[str, Address] | None  # the unsettled messages and whom each went to; None waits for any mail
    endings: dict[str, Ended] = field(default_factory=dict)

    def settle(self, message_id: str, ended: Ended) -> None:
        assert self.pending is not None
        del self.pending[message_id]
        self.endings[message_id] = ended
        if not self.pending:
            self.lease.over.set()


class Waits:
    def __init__(self, context: Context, directory: Directory, ledger: Ledger, leases: Leases) -> None:
        self._messages, self._directory, self._ledger = context.store.messages, directory, ledger
        self._leases, self._clock = leases, context.clock
        self._waits: defaultdict[str, list[_Wait]] = defaultdict(list)  # by the caller's queue

    def is_awaited(self, message_id: str) -> bool:
        waits = (wait for waits in self._waits.values() for wait in waits)
        return any(message_id in (wait.pending or ()) or message_id in wait.endings for wait in waits)

    async def for_mail(self, lease: Lease, seconds: float) -> Ended:
        wait = await self._run(lease, None, seconds)
        if lease.mail:
            return Ended.MAIL
        return wait.endings.get("", Ended.TIMEOUT)

    async def for_replies(self, lease: Lease, messages: Sequence[Message], seconds: float) -> dict[str, Ended]:
        """Why the wait for each message ended."""
        wait = await self._run(lease, {one.id: one.recipient.address for one in messages}, seconds)
        return {one.id: wait.endings.get(one.id, Ended.TIMEOUT) for one in messages}

    async def _run(self, lease: Lease, pending: dict[str, Address] | None, seconds: float) -> _Wait:
        deadline, room = self._clock.steady() + seconds, lease.room
        while True:
            wait = _Wait(lease, None if pending is None else dict(pending))
            self._look(wait)
            for message_id, awaited in list((wait.pending or {}).items()):
                if seconds and self._leads_to(awaited, lease.caller.address, set()):
                    wait.settle(message_id, Ended.DEADLOCK)
            if has_slept := bool(seconds) and not lease.over.is_set():
                await self._sleep(wait, deadline - self._clock.steady())
            try:
                await lease.stored()
                return wait
            except StorageError:
                if lease.is_abandoned or not has_slept:
                    raise
            # What woke it was rolled back. That is its writer's failure, not this caller's.
            self._leases.put_back(lease)
            lease.mail, lease.batches, lease.room = [], set(), room
            lease.over.clear()

    async def _sleep(self, wait: _Wait, seconds: float) -> None:
        queue = wait.lease.caller.address.queue
        self._waits[queue].append(wait)
        try:
            await wait.lease.stored()  # if that failed, waiting would only put off the news
            with suppress(TimeoutError):
                async with asyncio.timeout(seconds):
                    await wait.lease.over.wait()
        finally:
            self._waits[queue].remove(wait)
            if not self._waits[queue]:
                del self._waits[queue]

    def _leads_to(self, awaited: Address, caller: Address, visited: set[Address]) -> bool:
        """Whether `awaited` is itself waiting, through any number of others, for `caller`."""
        if (awaited := self._directory.taker(awaited)) == caller:
            return bool(visited)
        if awaited in visited or awaited == USER.address:  # a person can wait in one terminal and answer in another
            return False
        visited.add(awaited)
        theirs = (wait for wait in self._waits.get(awaited.queue, ()) if wait.lease.caller.address == awaited)
        return any(self._leads_to(one, caller, visited) for wait in theirs for one in (wait.pending or {}).values())

    def message_changed(self, message: Message) -> None:
        for wait in tuple(self._waits.get(message.sender.address.queue, ())):
            if message.id in (wait.pending or ()):
                self._look(wait)
        if message.is_waiting or not message.is_open:  # it can be taken, or no longer stands in the way
            for wait in tuple(self._waits.get(message.recipient.address.queue, ())):
                self._look(wait)

    def look_at_all(self) -> None:
        for wait in [wait for waits in self._waits.values() for wait in waits]:
            self._look(wait)

    def _look(self, wait: _Wait) -> None:
        if wait.lease.over.is_set():
            return
        if wait.pending is None:
            self._look_for_mail(wait)
        for message_id in list(wait.pending or ()):
            if ended := self._ending(wait.lease, message_id):
                wait.settle(message_id, ended)

    def _look_for_mail(self, wait: _Wait) -> None:
        caller = wait.lease.caller
        if self._leases.take(wait.lease, self._messages.open_in(caller.address.queue)):
            wait.lease.over.set()
        elif self._ledger.stopped_by and not caller.is_user:
            wait.endings[""] = Ended.STOPPED
            wait.lease.over.set()

    def _ending(self, lease: Lease, message_id: str) -> Ended | None:
        if not (message := self._messages.get(message_id)):
            return Ended.FAILED
        replies = self._messages.replies(message)
        self._leases.take(lease, [reply for reply in replies if reply.is_open])
        if any(reply.state not in (*FINAL, State.HELD) for reply in replies):
            return Ended.REPLY
        if message.turn is Turn.ANSWERED:
            return Ended.TURN_ENDED
        if self._ledger.stopped_by and message.recipient.address != USER.address:
            return Ended.STOPPED
        awaited = self._directory.taker(message.recipient.address)
        if self._leases.take(lease, self._messages.open_from(awaited, lease.caller.address.queue)):
            return Ended.MAIL
        if message.state in FINAL:
            return Ended.FAILED
        if message.state is State.HELD:
            return Ended.HELD
        is_parked = self._directory.describe(message.recipient).status is Status.PARKED
        if message.turn is not Turn.RUNNING and (is_parked or message.parked_elsewhere):
            return Ended.EXITED
        return Ended.TURN_ENDED if message.turn is Turn.ENDED else None


def _is_repeat(lease: Lease, message: Message) -> bool:
    """The call is being made again, so its first answer never got there."""
    return bool(lease.offer.call and message.offer and message.offer.call == lease.offer.call)
