"""What an asker gets back: replies, the plain answers of turns, and how each request stands."""

import asyncio
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from enum import StrEnum
from itertools import islice
from typing import NamedTuple

from xmsg.bus.attention import Attention
from xmsg.bus.confirm import Confirmer
from xmsg.bus.context import Context
from xmsg.bus.directory import Caller, Directory
from xmsg.bus.dispatch import Dispatcher
from xmsg.bus.leases import Lease, Leases
from xmsg.bus.ledger import Ledger
from xmsg.bus.notices import Notices, words_in
from xmsg.bus.waits import Waits
from xmsg.core.addresses import USER, Party, Recipient, Status
from xmsg.core.errors import Code, Refusal
from xmsg.core.messages import ARRIVED, Ended, Message, State, Turn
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
    asks: bool = False  # its author wants a reply


class Answers(NamedTuple):
    requests: list[tuple[Message, Recipient]]  # as they stand now
    endings: dict[str, Ended]  # by request: why the wait for it ended
    answers: list[Answer]
    notices: list[str]  # the ids of those that this result stands in for
    on_their_way: int  # answers that the call could not take, and that will come as turns


@dataclass(slots=True)
class AnswerReader:
    _context: Context
    _directory: Directory
    _ledger: Ledger
    _leases: Leases
    _waits: Waits
    _notices: Notices
    _confirmer: Confirmer
    _dispatcher: Dispatcher
    _attention: Attention

    async def own_requests(self, caller: Caller, message_ids: Sequence[str]) -> list[Message]:
        """Those with these ids; with none, all whose outcome the caller has yet to hear. Raises Refusal."""
        requests = {one.id: one for one in [*map(self._ledger.get, message_ids)] or self._open_requests(caller)}
        for request in requests.values():
            asker = (await self._directory.continued(request.sender)).address
            if not caller.is_user and caller.address not in (asker, self._directory.taker(asker)):
                remedy = "Give the id that your own `send` or `reply` returned."
                raise Refusal(Code.DENIED, f"Only the sender of {request.id} may read its replies.", remedy)
            await self._dispatcher.catch_up(request)
        return list(requests.values())

    async def wait_for(self, lease: Lease, asked: Sequence[Message], seconds: float) -> Answers:
        endings = await self._waits.for_replies(lease, asked, seconds)
        requests = [self._ledger.get(one.id) for one in asked]
        for request in requests:
            self._leases.take_notices(lease, request)
            if lease.caller.is_user and not lease.is_abandoned:
                self._attention.outcome_read(request)
        await lease.stored()
        taken = {one.message.id: one for one in lease.mail if one.message.id not in lease.notices}
        answers: dict[str, Answer] = {}
        on_their_way = 0
        for request in requests:
            is_onlooker = lease.caller.is_user and request.sender != USER  # the asker must still get it all
            for reply in self._context.store.messages.replies(request):
                if mail := taken.pop(reply.id, None):
                    answers[reply.id] = Answer(reply.id, reply.sender, mail.text, Source.REPLY, reply.asks)
                elif not (is_onlooker or reply.state in ARRIVED or self._leases.was_shown(lease, reply)):
                    on_their_way += reply.is_open
                elif not self._leases.is_old_question(lease, reply, request):
                    text = self._present(lease, await self._confirmer.text(reply))
                    answers[reply.id] = Answer(reply.id, reply.sender, text, Source.REPLY)
            if request.turn is Turn.ANSWERED and (turn := request.joins or request.id) not in answers:
                if not is_onlooker and self._comes_as_a_turn(request):
                    on_their_way += 1
                else:
                    text = await self._plain_answer(lease, request)
                    answers[turn] = Answer(request.id, request.recipient, text, Source.TRANSCRIPT)
                    if not is_onlooker:
                        self._notices.withdraw(request, "the answer was read first")
        for message, text in taken.values():
            answers[message.id] = Answer(message.id, message.sender, text, Source.MESSAGE, message.is_request)
        standing = await self._standing(asked, requests)
        return Answers(standing, endings, list(answers.values()), lease.notices, on_their_way)

    def _open_requests(self, caller: Caller) -> list[Message]:
        messages = self._context.store.messages
        news = [*islice((one.about for one in messages.open_in(caller.address.queue) if one.about), _MOST_REQUESTS)]
        if caller.is_user:  # who gets no notices
            news += self._context.store.history.unread_outcomes(_MOST_REQUESTS)
        unheard = [one for one in map(messages.get, news) if one and one.sender.address == caller.address]
        return sorted([*unheard, *messages.pending_from(caller.address, _MOST_REQUESTS)], key=lambda one: one.seq)

    def _comes_as_a_turn(self, request: Message) -> bool:
        """Its answer is in a notice that is too long for a tool's result."""
        return any(one.state is State.QUEUED for one in self._context.store.messages.notices(request))

    async def _plain_answer(self, lease: Lease, request: Message) -> str | None:
        """From the last notice about its turn, if this call has taken that, and else from the receiver's record."""
        messages = self._context.store.messages
        notices = messages.notices(messages.get(request.joins) or request) if lease.notices else []
        taken = (text for message, text in lease.mail if notices and message.id == notices[-1].id)
        return words_in(next(taken, "")) or self._present(lease, await self._confirmer.answer(request))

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


def _as_it_answered(request: Message) -> Recipient:
    """A session replies within a turn, and gives a plain answer at the end of one."""
    is_in_turn = request.recipient.in_session and request.turn not in (Turn.ANSWERED, Turn.ENDED)
    return Recipient(request.recipient, Status.BUSY if is_in_turn else Status.IDLE)
