"""Ending mail before its time: on a stop, a cancel or an expiry, and when its session is closed."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress

from xmsg.bus.confirm import Confirmer
from xmsg.bus.context import Context
from xmsg.bus.directory import Caller
from xmsg.bus.dispatch import Dispatcher
from xmsg.bus.ledger import Ledger
from xmsg.core.errors import Code, Refusal
from xmsg.core.lifecycle import Aged, Cancelled, Closed
from xmsg.core.messages import Delivery, Message

_RECALL_TIMEOUT = 8.0


class Endings:
    def __init__(self, context: Context, ledger: Ledger, confirmer: Confirmer, dispatcher: Dispatcher) -> None:
        self._context = context
        self._messages = context.store.messages
        self._ledger = ledger
        self._confirmer = confirmer
        self._dispatcher = dispatcher

    async def withdraw_all(self) -> None:
        """Take back every offer, where its harness allows that."""
        followed = (message for queue in self._messages.active_queues() for message in self._messages.followed(queue))
        await asyncio.gather(*(self._recall(message) for message in followed if message.is_open))

    async def cancel(self, caller: Caller, message: Message) -> Message:
        """Raises Refusal."""
        if not caller.is_user and caller.address not in (message.sender.address, message.sender.address.parent):
            remedy = "Only its sender or the person can cancel it."
            raise Refusal(Code.DENIED, f"You did not send {message.id}.", remedy)
        cancelled = await self.withdraw(message, f"cancelled by {self._context.show(caller.address)}")
        if not cancelled:
            state = (self._messages.get(message.id) or message).state
            detail = f"It is too late to cancel {message.id}: it is {state}."
            raise Refusal(Code.CONFLICT, detail, "If it arrived, send a message that takes it back.")
        await self._context.store.batch.stored()
        return cancelled

    async def withdraw(self, message: Message, reason: str) -> Message | None:
        """Cancel an open message; None if it may still arrive. Raises Refusal if its node is away."""
        if not message.is_open:
            return None
        if message.recipient.address.node:
            is_back = await self._context.remote.withdraw(message)
        else:
            is_back = await self._recall(message)
        if not is_back:
            return None
        self._ledger.apply(message.id, Cancelled(reason))
        now = self._messages.get(message.id)  # the other node's word that it is cancelled may have come first
        return now if now and now.delivery is Delivery.CANCELLED else None

    def age(self, message: Message) -> Message | None:
        """Report that its time has run out. None if that changes nothing."""
        has_left = bool(message.recipient.address.node) and self._context.remote.has_left(message)
        return self._ledger.apply(message.id, Aged(has_left))

    async def age_offered(self, message: Message) -> None:
        """The same for one that has been handed over. It ends whether or not it can be taken back."""
        await self._recall(message)
        now = self._messages.get(message.id)
        if now and now.is_open:
            self.age(now)

    @asynccontextmanager
    async def closing(self, conversation: str, why: str) -> AsyncIterator[list[Message]]:
        """Nothing is offered while the block ends this session. Yields its open requests, and then ends them too."""
        async with self._dispatcher.paused(conversation):
            requests = self._messages.pending_in(conversation)
            for message in self._messages.followed(conversation):  # one that has just been answered is not cut short
                await self._confirmer.check(message)
            yield requests
            for request in self._messages.pending_in(conversation):
                if request.is_open and await self._confirmer.take_back(request):
                    self._ledger.requeue(request)
                elif request.is_open:
                    await self._confirmer.check(request)  # it may have arrived at the last moment
                self._ledger.apply(request.id, Closed(why))

    async def _recall(self, message: Message) -> bool:
        now = self._messages.get(message.id)
        if now and now.is_waiting:
            return True
        with suppress(TimeoutError):
            async with asyncio.timeout(_RECALL_TIMEOUT):
                return await self._dispatcher.recall(message)
        return False
