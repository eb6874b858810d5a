"""Stopping, resuming and cancelling: how the person stays in charge."""

import asyncio
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass

from xmsg.bus.callers import Caller
from xmsg.bus.context import Context
from xmsg.bus.courier import Courier
from xmsg.bus.ledger import Ledger
from xmsg.bus.notices import Notices
from xmsg.bus.passes import Passes
from xmsg.bus.ports import Peers
from xmsg.core.errors import Code, Refusal
from xmsg.core.messages import Message, State

_RECALL_TIMEOUT = 8.0


@dataclass(slots=True)
class Controls:
    context: Context
    ledger: Ledger
    passes: Passes
    notices: Notices
    courier: Courier
    peers: Callable[[], Peers]

    async def stop(self, caller: Caller, words: str = "") -> None:
        """Anyone may. Returns once offers are withdrawn, where their harnesses allow that."""
        store = self.context.store
        if not self.ledger.stopped_by:
            self.ledger.set_stopped_by(self.context.show(caller.address))
            if not caller.is_user:
                self.notices.stopped(caller.party, words)
        await store.batch.stored()
        followed = (message for queue in store.messages.active_queues() for message in store.messages.followed(queue))
        await asyncio.gather(*(self._recall(message) for message in followed if message.is_open))

    async def resume(self, caller: Caller) -> None:
        if not caller.is_user:
            remedy = "Go back to your user's work. They can run `xmsg resume` in a terminal of their own."
            raise Refusal(Code.DENIED, "Only the person can resume agent traffic.", remedy)
        self.passes.reset()
        self.ledger.set_stopped_by("")
        await self.context.store.batch.stored()

    async def cancel(self, caller: Caller, message: Message) -> Message:
        if not caller.is_user and caller.address not in (message.sender.address, message.sender.address.parent):
            raise Refusal(
                Code.DENIED, f"You did not send {message.id}.", "Only its sender or the person can cancel it."
            )
        reason = f"cancelled by {self.context.show(caller.address)}"
        if not (cancelled := await self.end(message, State.CANCELLED, reason)):
            state = (self.context.store.messages.get(message.id) or message).state
            detail = f"It is too late to cancel {message.id}: it is {state}."
            raise Refusal(Code.CONFLICT, detail, "If it arrived, send a message that takes it back.")
        await self.context.store.batch.stored()
        return cancelled

    async def end(self, message: Message, state: State, reason: str) -> Message | None:
        """Give an open message a final state, unless it may still arrive."""
        if not message.is_open:
            return None
        is_remote = message.recipient.address.node
        if await (self.peers().withdraw(message) if is_remote else self._recall(message)):
            # The other node's word that it is cancelled may have come first.
            fresh = self.ledger.move(message.id, state, reason) or self.context.store.messages.get(message.id)
            return fresh if fresh and fresh.state is state else None
        return None

    async def _recall(self, message: Message) -> bool:
        if (fresh := self.context.store.messages.get(message.id)) and fresh.is_waiting:
            return True
        with suppress(TimeoutError):
            async with asyncio.timeout(_RECALL_TIMEOUT):
                return await self.courier.recall(message)
        return False
