"""What an asker gets back: replies, the plain answers of turns, and how each request stands."""

import asyncio
from collections.abc import Sequence
from contextlib import suppress
from enum import StrEnum
from itertools import islice
from typing import NamedTuple

from xmsg.bus.attention import Attention
from xmsg.bus.context import Context
from xmsg.bus.directory import Caller, Directory
from xmsg.bus.dispatch import Dispatcher
from xmsg.bus.leases import Lease, Leases
from xmsg.bus.ledger import Ledger
from xmsg.bus.notices import Notices
from xmsg.bus.waits import Waits
from xmsg.bus.words import Words
from xmsg.core.addresses import USER, Party, Recipient, Status
from xmsg.core.errors import Code, Refusal
from xmsg.core.messages import Ended, Message, PlainAnswer, State, Topic, Turn
from xmsg.core.outcomes import Outcome

_MOST_REQUESTS = 200


class Source(StrEnum):
    REPLY = "reply"
    TRANSCRIPT = "transcript"  # the last answer of the turn that the request began
    MESSAGE = "message"  # other mail from the receiver


class Answer(NamedTuple):
    message_id: str
    author: Party
    text: str | None
    source: Source
    request: str = ""  # the id of the one that it answers
    asks: bool = False  # its author wants a reply
    plain: PlainAnswer | None = None


class Answers(NamedTuple):
    requests: list[tuple[Message, Recipient]]  # as they stand now
    endings: dict[str, Ended]  # by request: why the wait for it ended
    answers: list[Answer]
    notices: list[str]  # the ids of those that this result stands in for
    on_their_way: int  # answers that the call could not take, and that will come as turns


class AnswerReader:
    def __init__(
        self,
        context: Context,
        directory: Directory,
        ledger: Ledger,
        leases: Leases,
        waits: Waits,
        notices: Notices,
        words: Words,
        dispatcher: Dispatcher,
        attention: Attention,
    ) -> None:
        self._context = context
        self._messages = context.store.messages
        self._directory = directory
        self._ledger = ledger
        self._leases = leases
        self._waits = waits
        self._notices = notices
        self._words = words
        self._dispatcher = dispatcher
        self._attention = attention

    async def own_requests(self, caller: Caller, message_ids: Sequence[str]) -> list[Message]:
        """Those with these ids; with none, all whose outcome the caller has yet to hear. Raises Refusal."""
        named = [self._ledger.get(message_id) for message_id in message_ids]
        requests = {request.id: request for request in named or self._unheard(caller)}
        for request in requests.values():
            asker = (await self._directory.continued(request.sender)).address
            if not caller.is_user and caller.address not in (asker, self._directory.taker(asker)):
                remedy = "Give the id that your own `send` or `reply` returned."
                raise Refusal(Code.DENIED, f"Only the sender of {request.id} may read its replies.", remedy)
            await self._dispatcher.catch_up(request)
        return list(requests.values())

    async def wait_for(self, lease: Lease, asked: Sequence[Message], seconds: float) -> Answers:
        endings = await self._waits.for_replies(lease, asked, seconds)
        requests = [self._ledger.get(request.id) for request in asked]
        for request in requests:
            self._leases.take_notices(lease, request)
            if not lease.is_abandoned:
                self._attention.outcome_read(request, lease.caller)
        await lease.stored()

        answers: dict[str, Answer] = {}  # by the message that holds or began each, since requests can share one
        on_their_way = 0
        for request in requests:
            on_their_way += await self._add_plain_answer(answers, lease, request)
            on_their_way += await self._add_replies(answers, lease, request)
        replies = {answer.message_id for answer in answers.values() if answer.source is Source.REPLY}
        for message, text in lease.mail:
            if message.id not in replies and message.id not in lease.notices:
                answers[message.id] = Answer(message.id, message.sender, text, Source.MESSAGE, asks=message.is_request)
        standing = await self._standing(asked, requests)
        return Answers(standing, endings, list(answers.values()), lease.notices, on_their_way)

    def _unheard(self, caller: Caller) -> list[Message]:
        mail = self._messages.open_in(caller.address.queue)
        news = list(islice((message.about for message in mail if message.about), _MOST_REQUESTS))
        news += self._context.store.history.unread(caller.address, _MOST_REQUESTS)  # only agents get notices
        found = [message for message in map(self._messages.get, news) if message]
        settled = [message for message in found if message.sender.address == caller.address]
        pending = self._messages.pending_from(caller.address, _MOST_REQUESTS)
        return sorted([*settled, *pending], key=lambda request: request.seq)

    async def _add_replies(self, answers: dict[str, Answer], lease: Lease, request: Message) -> int:
        """Returns how many this call could not take."""
        taken = {message.id: text for message, text in lease.mail}
        on_their_way = 0
        for reply in self._messages.replies(request):
            if reply.id in taken:
                answers[reply.id] = Answer(
                    reply.id, reply.sender, taken[reply.id], Source.REPLY, request.id, reply.asks
                )
            elif not (_is_onlooker(lease, request) or reply.has_arrived or self._leases.was_shown(lease, reply)):
                on_their_way += reply.is_open
            elif not self._leases.is_old_question(lease, reply, request):
                text = self._present(lease, await self._words.text(reply))
                answers[reply.id] = Answer(reply.id, reply.sender, text, Source.REPLY, request.id)
        return on_their_way

    async def _add_plain_answer(self, answers: dict[str, Answer], lease: Lease, request: Message) -> int:
        """Returns 1 if this call could not take it."""
        told_of = self._messages.get(request.joins) or request  # of those that share a turn, one has the notice
        if not request.answer or told_of.id in answers:
            return 0
        notices = self._messages.notices(told_of)
        is_onlooker = _is_onlooker(lease, request)
        if not is_onlooker and any(notice.state is State.QUEUED for notice in notices):
            return 1  # it is too long for a tool's result, and comes as a turn
        quoted = [self._messages.body(notice) for notice in notices if notice.topic is Topic.ANSWER]
        text = self._present(lease, next(filter(None, quoted), None) or await self._words.answer(request))
        answers[told_of.id] = Answer(
            request.id, request.recipient, text, Source.TRANSCRIPT, request.id, plain=request.answer
        )
        if not is_onlooker:
            self._notices.withdraw(request, "the answer was read first")
        return 0

    def _present(self, lease: Lease, text: str | None) -> str | None:
        return text and self._leases.present(lease, text)

    async def _standing(self, asked: Sequence[Message], requests: list[Message]) -> list[tuple[Message, Recipient]]:
        """Another node is asked about a receiver only if that has not answered just now."""
        found = {
            now.recipient: _as_it_answered(now)
            for before, now in zip(asked, requests, strict=True)
            if now.recipient.address.node and now.outcome is Outcome.ANSWERED and not before.outcome
        }
        if unheard := list({one.recipient for one in requests if one.recipient.address.node} - found.keys()):
            found |= zip(unheard, await asyncio.gather(*map(self._locate, unheard)), strict=True)
        return [(one, found.get(one.recipient) or self._directory.describe(one.recipient)) for one in requests]

    async def _locate(self, party: Party) -> Recipient:
        with suppress(Refusal):
            return await self._context.remote.locate(party)
        return self._directory.describe(party)


def _is_onlooker(lease: Lease, request: Message) -> bool:
    """The person may read the answers to anyone's request, but its asker must still get them."""
    return lease.caller.is_user and request.sender != USER


def _as_it_answered(request: Message) -> Recipient:
    """A session replies within a turn, and gives a plain answer at the end of one."""
    is_in_turn = request.recipient.in_session and request.turn is not Turn.ENDED
    return Recipient(request.recipient, Status.BUSY if is_in_turn else Status.IDLE)
