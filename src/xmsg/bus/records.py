"""Reading what became of messages. Nothing here takes mail or wakes a session."""

import json
from collections.abc import Callable, Iterator
from contextlib import suppress

from xmsg.bus.adapters import Adapters
from xmsg.bus.callers import Caller
from xmsg.bus.context import Context
from xmsg.bus.ports import Peers, Trace, Unreachable
from xmsg.core import envelope, escaping
from xmsg.core.addresses import Address
from xmsg.core.errors import Code, Refusal, quoted
from xmsg.core.messages import ARRIVED, Message, State, Turn, Via


class Records:
    def __init__(self, context: Context, adapters: Adapters, peers: Callable[[], Peers]) -> None:
        self._store, self._adapters, self._peers = context.store, adapters, peers

    def get(self, message_id: str) -> Message:
        if not (message := self._store.messages.get(message_id.strip().lower())):
            raise Refusal(
                Code.NOT_FOUND,
                f"There is no message {quoted(message_id)}.",
                "Check the id, which looks like m-8f2c41d09a7b. Records are kept for `reply_ttl`.",
            )
        return message

    def is_visible(self, caller: Caller, message: Message) -> bool:
        """The person sees all messages, and everyone else only their own."""
        return caller.is_user or caller.address.queue in (message.sender.address.queue, message.recipient.address.queue)

    def holds(self, address: Address) -> list[str]:
        """The reasons for which mail for this conversation is held."""
        held = (one.reason for one in self._store.messages.open_in(address.queue) if one.state is State.HELD)
        return list(dict.fromkeys(held))

    async def text(self, message: Message) -> str | None:
        """Its words: from the store, or once erased there, from the receiver's record."""
        if (text := self._store.messages.text(message)) is not None:
            return text
        if not message.offer or (seen := (await self._trace(message)).text) is None:
            return None
        body = envelope.unframe(seen) if message.offer.via is Via.TURN else _text_in_result(seen, message.id)
        if body is None:
            return None
        original = escaping.unescape(body)
        return original if self._store.fingerprint(original) == message.fingerprint else body

    async def answer(self, request: Message) -> str | None:
        """The last answer of the turn that a request began."""
        if request.turn is not Turn.ANSWERED:
            return None
        if request.recipient.address.node:
            return await self._peers().answer(request)
        return (await self._trace(request)).answer

    async def _trace(self, message: Message) -> Trace:
        offer = message.offer
        if offer and message.state in ARRIVED and (adapter := self._adapters.by_name.get(offer.adapter)):
            with suppress(Unreachable):
                return await adapter.follow(message.id, offer).read()
        return Trace()


def _text_in_result(result: str, message_id: str) -> str | None:
    """Harnesses put words of their own round a tool's JSON."""
    with suppress(ValueError, RecursionError):
        found, _ = json.JSONDecoder().raw_decode(result, result.index("{"))
        return next(_texts(found, message_id), None)
    return None


def _texts(value: object, message_id: str) -> Iterator[str]:
    if isinstance(value, dict):
        if value.get("message_id") == message_id and isinstance(text := value.get("text"), str):
            yield text
        value = list(value.values())
    if isinstance(value, list):
        for item in value:
            yield from _texts(item, message_id)
