"""Following the turn of a message that has arrived, until its end settles the requests that it was for."""

from contextlib import suppress
from dataclasses import replace

from xmsg.bus.context import Context
from xmsg.bus.followers import Followers
from xmsg.bus.ledger import Ledger
from xmsg.bus.limits import Limits
from xmsg.bus.notices import Notices
from xmsg.bus.ports import Trace, Unreachable
from xmsg.bus.work import Work
from xmsg.core import envelope, escaping
from xmsg.core.lifecycle import Relayed, TurnEnded, TurnPaused, TurnShared
from xmsg.core.messages import Message, Offer, Turn, Via
from xmsg.core.outcomes import Failure, TurnEnd

_UNREADABLE_FOR = 30.0  # seconds after a turn, by when a record that cannot be read is given up
_MOST_RELAYED = 10  # a shell that wakes its session for ever must not wake the asker for ever
_LONGEST_DETAIL = 300  # characters


class Turns:
    def __init__(
        self, context: Context, ledger: Ledger, work: Work, followers: Followers, notices: Notices, limits: Limits
    ) -> None:
        self._messages = context.store.messages
        self._ledger = ledger
        self._work = work
        self._followers = followers
        self._notices = notices
        self._limits = limits

    async def check(self, message: Message, offer: Offer) -> None:
        """Take one look at the receiver."""
        if message.turn is Turn.ASKING:
            self._check_asking(message, offer)
            return
        # Read the status first: if the turn ends in between, the record shows it.
        is_over = self._followers.is_over(message, offer)
        is_long_over = self._followers.is_over(message, offer, _UNREADABLE_FOR)
        try:
            # The record has no more to tell of one that came in a call's result.
            trace = await self._followers.read(message, offer) if offer.via is Via.TURN else Trace(seen=True)
        except Unreachable:
            if is_long_over:
                self.follow(message.id, Trace(confirmed=False), is_over=True)
            return
        self.follow(message.id, trace, is_over=is_over)

    def follow(self, message_id: str, trace: Trace, *, is_over: bool) -> None:
        """Report what follows from the record. `is_over` says that the receiver has been idle for a while, or gone."""
        message = self._messages.get(message_id)
        if not (message and message.offer):
            return
        offer = message.offer
        if message.turn is Turn.LINGERING:
            self._relay(message, offer, trace)
        elif message.turn not in (Turn.RUNNING, Turn.BACKGROUND):
            return
        elif message.is_pending and (first := self._messages.get(message.joins)):
            self._share(message, first)
        elif offer.via is not Via.TURN:
            if is_over or not message.is_pending:
                self._ended(message, offer, Trace(), is_anothers=not offer.holder.child)
        elif trace.awaited and not self._followers.is_gone(offer) and self._work.served_by(message):
            if self._followers.done_for(message, offer) is not None:
                self._ledger.apply(message.id, TurnPaused())
            self._followers.count_anew(message, offer)  # its status may lag behind the turn that is woken
        elif trace.ended or is_over:
            if trace.is_displaced and not self._followers.is_gone(offer) and (served := self._work.served_by(message)):
                self._notices.remind(served[0])
            if message.turn is Turn.RUNNING or trace.failure:
                self._limits.turn_ended(offer.holder, trace.failure)
            self._ended(message, offer, trace, is_anothers=trace.joined)

    def _share(self, message: Message, first: Message) -> None:
        if first.outcome:
            self._ledger.apply(message.id, TurnShared(first))
        elif first.turn is not Turn.RUNNING:  # so that it does not keep out the mail which the first one waits for
            self._ledger.apply(message.id, TurnPaused())

    def _ended(self, message: Message, offer: Offer, trace: Trace, *, is_anothers: bool) -> None:
        is_gone = self._followers.is_gone(offer)
        words = "" if trace.awaited else escaping.well_formed(trace.answer or "")
        end = TurnEnd(
            failure=trace.failure.outcome if trace.failure else None,
            has_answer=bool(words.strip()),
            was_typed_in=trace.typed,
            is_anothers=is_anothers,
            has_end_row=trace.ended or (offer.via is not Via.TURN and not is_gone),
            has_record=trace.confirmed and message.confirmed,
            is_receiver_gone=is_gone,
            detail=_detail(trace.failure) if trace.failure else "",
        )
        served = self._work.served_by(message)
        event = TurnEnded(
            message.id,
            end,
            words=words,
            still_running=escaping.plain_title(trace.running, _LONGEST_DETAIL),
            is_unfinished=trace.is_unfinished,
            lingers=bool(served) and (trace.expects_more or bool(trace.later)),
        )
        if not message.is_pending:
            self._ledger.apply(message.id, event)
        self._serve(served, message, event)
        if trace.later:
            self._relay(self._fresh(message), offer, trace)

    def _serve(self, requests: list[Message], began_turn: Message, event: TurnEnded) -> None:
        """Report the end of a turn to each request that it was for."""
        settled: Message | None = None
        for request in requests:
            has_heard = settled is not None and settled.sender.address == request.sender.address
            if settled and has_heard:  # so that one asker is not given the same words twice
                self._ledger.apply(request.id, TurnShared(settled))
            elif request.is_pending:
                own_event = replace(
                    event,
                    has_more_work=self._work.has_more(request, after=self._fresh(began_turn)),
                    still_running=event.still_running or self._work.may_never_end(request),
                )
                after = self._ledger.apply(request.id, own_event)
                settled = after if after and after.outcome else None
            elif event.end.has_own_answer and not event.end.failure:
                self._notices.later_answer(request, event.words)

    def _check_asking(self, request: Message, offer: Offer) -> None:
        """The turn of what it waits for settles it. This is for when there will be no such turn."""
        if self._followers.is_gone(offer):
            end = TurnEnd(is_receiver_gone=True)
        elif not self._work.has_more(request, after=request):
            end = TurnEnd(is_anothers=True)  # a call took it, in a turn that someone else began
        else:
            return
        self._ledger.apply(request.id, TurnEnded(request.id, end))

    def _relay(self, message: Message, offer: Offer, trace: Trace) -> None:
        """Pass on the answers of the turns that a background shell has woken."""
        if message.turn is not Turn.LINGERING:
            return
        answered = (part for part in self._work.behind(message) if part.answer and part.answer.still_running)
        request = next(answered, None)
        if request:
            for words in trace.later[message.relayed : _MOST_RELAYED]:
                self._notices.later_answer(request, escaping.well_formed(words))
                self._ledger.apply(message.id, Relayed())
            if len(trace.later) > _MOST_RELAYED:
                self._notices.no_more_answers(request, _MOST_RELAYED)
            elif trace.expects_more and not self._followers.is_gone(offer):
                return
        self._ledger.apply(message.id, TurnEnded(message.id, TurnEnd()))

    def _fresh(self, message: Message) -> Message:
        return self._messages.get(message.id) or message


def _detail(failure: Failure) -> str:
    detail = f" ({escaping.plain_title(failure.detail, _LONGEST_DETAIL)})" if failure.detail else ""
    if failure.resets_at:
        with suppress(ValueError, OverflowError, OSError):  # no time at all
            detail += f", which resets at {envelope.utc(failure.resets_at)}"
    return f"{detail}. {failure.remedy.removesuffix('.')}" if failure.remedy else detail
