"""Reading back what was said. Once a message has arrived, its words are only in the receiver's record."""

import json
from collections.abc import Iterator
from contextlib import suppress

from xmsg.bus.context import Context
from xmsg.bus.followers import Followers
from xmsg.bus.ports import Trace, Unreachable
from xmsg.core import envelope, escaping
from xmsg.core.messages import Message, Via


class Words:
    def __init__(self, context: Context, followers: Followers) -> None:
        self._context = context
        self._followers = followers

    async def text(self, message: Message) -> str | None:
        """None if it is neither in the store nor in a record that can be read."""
        stored = self._context.store.messages.text(message)
        if stored is not None:
            return stored
        seen = (await self._trace(message)).text
        if seen is None or not message.offer:
            return None
        if message.offer.via is Via.TURN:
            body: str | None = envelope.unframe(seen, message.id)
        else:
            body = _text_in_result(seen, message.id)
        if body is None:
            return None
        original = escaping.unescape(body)
        return original if self._context.store.fingerprint(original) == message.fingerprint else body

    async def answer(self, request: Message) -> str | None:
        """Its plain answer, if it has one that can be read."""
        if not request.answer:
            return None
        if request.recipient.address.node:
            return await self._context.remote.answer(request)
        began_turn = self._context.store.messages.get(request.answer.turn_of)
        return (await self._trace(began_turn)).answer if began_turn else None

    async def _trace(self, message: Message) -> Trace:
        if message.offer and message.offer.adapter and message.has_arrived:
            with suppress(Unreachable):
                return await self._followers.read_once(message, message.offer)
        return Trace()


def _text_in_result(result: str, message_id: str) -> str | None:
    """Harnesses put words of their own round a tool's JSON."""
    with suppress(ValueError, RecursionError):
        found, _ = json.JSONDecoder().raw_decode(result, result.index("{"))
        return next(_texts(found, message_id), None)
    return None


def _texts(value: object, message_id: str) -> Iterator[str]:
    if isinstance(value, dict):
        text = value.get("text")
        if value.get("message_id") == message_id and isinstance(text, str):
            yield text
        value = list(value.values())
    if isinstance(value, list):
        for item in value:
            yield from _texts(item, message_id)
