"""Ending mail before its time: on a stop, a cancel or an expiry, and when its session is closed."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from dataclasses import dataclass

from xmsg.bus.confirm import Confirmer
from xmsg.bus.context import Context
from xmsg.bus.directory import Caller
from xmsg.bus.dispatch import Dispatcher
from xmsg.bus.ledger import Ledger
from xmsg.core.errors import Code, Refusal
from xmsg.core.messages import Message, State, Turn
from xmsg.core.outcomes import Outcome

_RECALL_TIMEOUT = 8.0


@dataclass(slots=True)
class Endings:
    _context: Context
    _ledger: Ledger
    _confirmer: Confirmer
    _dispatcher: Dispatcher

    async def withdraw_all(self) -> None:
        """Take back every offer, where its harness allows that."""
        messages = self._context.store.messages
        followed = (message for queue in messages.active_queues() for message in messages.followed(queue))
        await asyncio.gather(*(self._recall(message) for message in followed if message.is_open))

    async def cancel(self, caller: Caller, message: Message) -> Message:
        if not caller.is_user and caller.address not in (message.sender.address, message.sender.address.parent):
            raise Refusal(
                Code.DENIED, f"You did not send {message.id}.", "Only its sender or the person can cancel it."
            )
        reason = f"cancelled by {self._context.show(caller.address)}"
        if not (cancelled := await self.end(message, State.CANCELLED, reason)):
            state = (self._context.store.messages.get(message.id) or message).state
            detail = f"It is too late to cancel {message.id}: it is {state}."
            raise Refusal(Code.CONFLICT, detail, "If it arrived, send a message that takes it back.")
        await self._context.store.batch.stored()
        return cancelled

    async def end(self, message: Message, state: State, reason: str) -> Message | None:
        """Give an open message a final state, unless it may still arrive."""
        if not message.is_open:
            return None
        is_remote = message.recipient.address.node
        if await (self._context.remote.withdraw(message) if is_remote else self._recall(message)):
            # The other node's word that it is cancelled may have come first.
            fresh = self._ledger.move(message.id, state, reason) or self._context.store.messages.get(message.id)
            return fresh if fresh and fresh.state is state else None
        return None

    @asynccontextmanager
    async def closing(self, conversation: str, why: str) -> AsyncIterator[list[Message]]:
        """Nothing is offered while the block ends this session. Yields its open requests, and then ends them too."""
        messages = self._context.store.messages
        async with self._dispatcher.paused(conversation):
            requests = messages.pending_in(conversation)
            for message in messages.followed(conversation):  # one that has just been answered is not cut short
                await self._confirmer.check(message)
            yield requests
            for request in messages.pending_in(conversation):
                if not request.is_open:
                    self._ledger.settle(request, Outcome.EXITED, f"{why} before it answered", Turn.ENDED)
        for request in messages.pending_in(conversation):
            await self.end(request, State.CANCELLED, f"{why} before this arrived")

    async def _recall(self, message: Message) -> bool:
        if (fresh := self._context.store.messages.get(message.id)) and fresh.is_waiting:
            return True
        with suppress(TimeoutError):
            async with asyncio.timeout(_RECALL_TIMEOUT):
                return await self._dispatcher.recall(message)
        return False
