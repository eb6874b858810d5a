"""Reading the receiver's record: for proof that an offer arrived or was lost, the end of its turn, and its words."""

import asyncio
import json
import logging
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field

from xmsg.bus.blocks import Blocks
from xmsg.bus.context import Context
from xmsg.bus.directory import Directory
from xmsg.bus.leases import Leases
from xmsg.bus.ledger import Ledger
from xmsg.bus.notices import Notices
from xmsg.bus.ports import Follower, OfferStatus, Trace, Unreachable
from xmsg.bus.sessions import Adapters, Session, Sessions
from xmsg.core import envelope, escaping
from xmsg.core.addresses import Status
from xmsg.core.messages import ARRIVED, Message, Offer, State, Turn, Via
from xmsg.core.outcomes import Outcome, TurnEnd, decide
from xmsg.system import processes

log = logging.getLogger(__name__)

GRACE = 1.5  # seconds by which a live harness's record may lag behind what the harness did; 0.1 is usual
_UNREADABLE_FOR = 30.0  # seconds after a turn, by when a record that cannot be read is given up
_PAUSES = (1, 2, 4, 24)  # after each drop, before the next offer. They outlast Claude Code's 30 s duplicate filter


@dataclass(slots=True)
class _Track:
    attempt: tuple[int, Offer]  # the number alone comes round again after a failed commit
    follower: Follower
    over_since: float | None = None


@dataclass(slots=True)
class Confirmer:
    _context: Context
    _adapters: Adapters
    _sessions: Sessions
    _directory: Directory
    _ledger: Ledger
    _leases: Leases
    _notices: Notices
    _blocks: Blocks
    _tracks: dict[str, _Track] = field(default_factory=dict)
    _drops: dict[str, tuple[int, float]] = field(default_factory=dict)  # how many, and when to offer again

    def pause(self, message: Message) -> float:
        """How much longer a dropped message waits before its next offer."""
        _, until = self._drops.get(message.id, (0, 0))
        return max(0, until - self._context.clock.steady())

    def offer_status(self, message_id: str, status: OfferStatus, reason: str, attempt: int | None) -> None:
        message = self._context.store.messages.get(message_id)
        if not (message and message.is_open and message.offer) or attempt not in (None, message.attempts):
            return
        match status:
            case OfferStatus.HELD:
                self._ledger.move(message_id, State.HELD, reason)
            case OfferStatus.RELEASED:
                self._ledger.move(message_id, State.OFFERED)
            case OfferStatus.DROPPED:
                self._dropped(message, reason or "the harness dropped it")
            case OfferStatus.REFUSED:
                self._ledger.move(message_id, State.FAILED, reason or "the receiver refused it")

    async def check(self, message: Message) -> None:
        """Take one look at a message that is offered, or whose turn runs."""
        offer = message.offer
        if not offer or offer.lead or self._leases.is_in_call(message):
            return
        if message.is_open and offer.via in (Via.ACK, Via.WRITE):  # its call is over, but the disk was too full
            self._ledger.requeue(message)
            return
        session = self._sessions.holder(offer)
        over_for = self._over_for(message, offer, session)  # before the read, so that the record is the later word
        try:
            is_placed = not message.is_open and offer.via is not Via.TURN  # its record has no more to tell
            trace = Trace(seen=True) if is_placed else await self._track(message).follower.read()
        except Unreachable:
            if not message.is_open and over_for >= _UNREADABLE_FOR:
                self._arrived(message, Trace(confirmed=False), is_over=True)
            return
        if trace.seen and message.is_open and offer.via is Via.TURN and _lives(offer):
            self._track(message).over_since = None  # it was idle before this turn began, and its status may lag
            self._arrived(message, trace, is_over=False)
        elif trace.seen or not message.is_open:
            self._arrived(message, trace, is_over=over_for >= GRACE)
        elif offer.via is Via.TOOL:
            if over_for >= GRACE:
                self._ledger.requeue(message)
        elif not session or (session.info.hold and message.state is State.OFFERED):
            if await self.take_back(message):
                self._ledger.requeue(message)
        elif over_for >= session.info.harness.offer_timeout and not session.info.hold:
            self._track(message).over_since = None
            if await self.take_back(message):
                self._dropped(message, "the harness took it but never showed it")

    async def confirm_results(self, queue: str) -> None:
        """Look now for earlier tool results in the record, since later mail waits behind them."""
        for message in self._context.store.messages.followed(queue):
            if message.is_open and message.offer and message.offer.via is Via.TOOL:
                await self.check(message)

    async def take_back(self, message: Message) -> bool:
        """True if an offered turn is sure not to have arrived, and never to arrive."""
        offer = message.offer
        if not offer or offer.via is not Via.TURN:
            return False
        session, follower = self._sessions.holder(offer), self._track(message).follower
        try:
            if (await follower.read()).seen:
                return False
            if not await self._adapters.named(offer.adapter).withdraw(
                message.id, offer, session.info if session else None
            ):
                return False
            if _lives(offer):
                await asyncio.sleep(GRACE)
            return not (await follower.read()).seen
        except Unreachable:
            return False

    def forget_if_finished(self, message: Message) -> None:
        if not message.is_open:
            self._drops.pop(message.id, None)
        if not message.offer or not (message.is_open or message.turn is Turn.RUNNING):
            self._tracks.pop(message.id, None)

    async def text(self, message: Message) -> str | None:
        """Its words: from the store, or once erased there, from the receiver's record."""
        if (text := self._context.store.messages.text(message)) is not None:
            return text
        if not message.offer or (seen := (await self._trace(message)).text) is None:
            return None
        body = (
            envelope.unframe(seen, message.id) if message.offer.via is Via.TURN else _text_in_result(seen, message.id)
        )
        if body is None:
            return None
        original = escaping.unescape(body)
        return original if self._context.store.fingerprint(original) == message.fingerprint else body

    async def answer(self, request: Message) -> str | None:
        """The last answer of the turn that a request began."""
        if request.turn is not Turn.ANSWERED:
            return None
        if request.recipient.address.node:
            return await self._context.remote.answer(request)
        return (await self._trace(self._context.store.messages.get(request.joins) or request)).answer

    async def _trace(self, message: Message) -> Trace:
        offer = message.offer
        if offer and message.state in ARRIVED and (adapter := self._adapters.by_name.get(offer.adapter)):
            with suppress(Unreachable):
                return await adapter.follow(offer.lead or message.id, offer).read()
        return Trace()

    def _over_for(self, message: Message, offer: Offer, session: Session | None) -> float:
        """For how long the holder has been done with whatever turn could have shown the message."""
        if not _lives(offer):
            return float("inf")
        track, now = self._track(message), self._context.clock.steady()
        if offer.holder.child:
            is_over = self._directory.taker(offer.holder) != offer.holder
        else:
            is_over = session.info.status is Status.IDLE if session else not self._sessions.is_expected(offer.holder)
        track.over_since = (track.over_since or now) if is_over else None
        return now - (track.over_since or now)

    def _arrived(self, read: Message, trace: Trace, *, is_over: bool) -> None:
        assert read.offer
        offer, messages = read.offer, self._context.store.messages
        has_joined = offer.via is not Via.TURN or trace.joined
        if read.is_open:
            self._ledger.move(read.id, State.DELIVERED, confirmed=trace.confirmed, joins=read.joins * has_joined)
        if not (message := messages.get(read.id)) or message.turn is not Turn.RUNNING:
            return
        if message.is_pending and (first := messages.get(message.joins)):
            if first.outcome:
                turn = Turn.ANSWERED if first.turn is Turn.ANSWERED else Turn.ENDED
                self._ledger.settle(message, first.outcome, f"it shared the turn of {first.id}: {first.reason}", turn)
        elif offer.via is not Via.TURN:
            if is_over or not message.is_pending:
                self._turn_ended(message, offer, Trace(), is_anothers=not offer.holder.child)
        elif trace.ended or is_over:
            self._blocks.turn_ended(offer.holder, trace.failure)
            self._turn_ended(message, offer, trace, is_anothers=has_joined)

    def _turn_ended(self, message: Message, offer: Offer, trace: Trace, *, is_anothers: bool) -> None:
        if not message.is_pending:
            self._ledger.amend(message.id, turn=Turn.ENDED)
            return
        failure, is_gone = trace.failure, not (_lives(offer) and self._sessions.holder(offer))
        end = TurnEnd(
            failure=failure.outcome if failure else None,
            has_answer=bool(trace.answer and trace.answer.strip()),
            was_typed_in=trace.typed,
            is_anothers=is_anothers,
            has_end_row=trace.ended or (offer.via is not Via.TURN and not is_gone),
            has_record=trace.confirmed and message.confirmed,
            is_receiver_gone=is_gone,
        )
        outcome, reason = decide(end)
        if failure and failure.detail:
            reason += f" ({escaping.plain_title(failure.detail, 120)})"
        if failure and failure.resets_at:
            with suppress(ValueError, OverflowError, OSError):  # no time at all
                reason += f", which resets at {envelope.utc(failure.resets_at)}"
        if outcome is Outcome.ANSWERED:
            self._notices.plain_answer(message, escaping.well_formed(trace.answer or ""))
        self._ledger.settle(message, outcome, reason, Turn.ANSWERED if outcome is Outcome.ANSWERED else Turn.ENDED)

    def _dropped(self, message: Message, reason: str) -> None:
        drops, _ = self._drops.get(message.id, (0, 0))
        log.info("%s was dropped: %s", message.id, reason)
        if drops == len(_PAUSES):
            self._ledger.move(message.id, State.FAILED, f"{reason}, {drops + 1} times")
        elif self._ledger.requeue(message, reason):
            self._drops[message.id] = drops + 1, self._context.clock.steady() + _PAUSES[drops]

    def _track(self, message: Message) -> _Track:
        assert message.offer
        track = self._tracks.get(message.id)
        if not track or track.attempt != (message.attempts, message.offer):
            follower = self._adapters.named(message.offer.adapter).follow(message.id, message.offer)
            track = self._tracks[message.id] = _Track((message.attempts, message.offer), follower)
        return track


def _lives(offer: Offer) -> bool:
    return bool(offer.process and processes.is_alive(offer.process))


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
