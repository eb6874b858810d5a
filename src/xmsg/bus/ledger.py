"""The one place where messages are made and change state."""

import secrets
from collections.abc import Callable
from typing import Any

from xmsg.bus.context import Context
from xmsg.bus.sessions import Sessions
from xmsg.core.addresses import USER, Party
from xmsg.core.errors import Code, Refusal, quoted
from xmsg.core.messages import ARRIVED, FINAL, NEXT, Message, Offer, Purpose, State, Turn, Via
from xmsg.core.outcomes import Outcome

_STOP_REASON = "agent traffic is stopped until the person runs `xmsg resume`"
_OFF_REASON = "xmsg is switched off (`enabled = false`)"


class Ledger:
    def __init__(
        self, context: Context, sessions: Sessions, on_change: Callable[[Message, Message | None], None]
    ) -> None:
        """`on_change` is given each message after a change, and before it unless it is new."""
        self._context, self._sessions, self._messages = context, sessions, context.store.messages
        self._on_change = on_change
        self._holds: dict[str, list[str]] = {}

    @property
    def stopped_by(self) -> str:
        return self._context.store.fact("stopped_by")

    @stopped_by.setter
    def stopped_by(self, address: str) -> None:
        self._context.store.set_fact("stopped_by", address)

    def get(self, message_id: str) -> Message:
        """By an id that someone gave. Raises Refusal."""
        if not (message := self._messages.get(message_id.strip().lower())):
            remedy = "Check the id, which looks like m-8f2c41d09a7b. Records are kept for `reply_ttl`."
            raise Refusal(Code.NOT_FOUND, f"There is no message {quoted(message_id)}.", remedy)
        return message

    def draft(self, purpose: Purpose, sender: Party, recipient: Party, text: str, **fields: Any) -> Message:
        while self._messages.get(message_id := f"m-{secrets.token_hex(6)}"):
            pass  # among a million records, 48 bits do collide now and then
        return Message(
            id=message_id,
            purpose=purpose,
            sender=sender,
            recipient=recipient,
            fingerprint=self._context.store.fingerprint(text),
            sent_at=self._context.clock.now(),
            expires_at=self._context.calendar() + self._context.settings.reply_ttl,
            **fields,
        )

    def add(self, message: Message, text: str, key: str = "") -> Message:
        """Queue a draft, or a message from another node."""
        message.state, message.reason = self._resting_state(message)
        message.updated_at = self._context.clock.now()
        self._messages.add(message, text, erasable=self._is_erasable(message), key=key)
        self._on_change(message, None)
        if message.purpose is Purpose.REPLY:
            self._replied(message)
        return message

    def move(self, message_id: str, state: State, reason: str = "", **changes: Any) -> Message | None:
        """None if the message is gone, or if it is too late for that state."""
        before = self._messages.get(message_id)
        if not before or state not in NEXT[before.state]:
            return None
        return self._save(before, state=state, reason=reason, **changes)

    def offer(self, message: Message, offer: Offer) -> Message | None:
        joins = self._request_in_turn(message, offer) if offer.is_urgent or offer.via is not Via.TURN else ""
        offered = self.move(message.id, State.OFFERED, offer=offer, attempts=message.attempts + 1, joins=joins)
        self._context.store.batch.has_offer = True
        return offered

    def settle(self, request: Message, outcome: Outcome, reason: str, turn: Turn) -> None:
        """Give an arrived request its outcome."""
        state = State.ANSWERED if outcome is Outcome.ANSWERED else request.state
        self.amend(request.id, state=state, outcome=outcome, reason=reason, turn=turn)

    def amend(self, message_id: str, **changes: Any) -> Message | None:
        """Change anything but the state, which `move` checks."""
        before = self._messages.get(message_id)
        is_new = before and any(value != getattr(before, name) for name, value in changes.items())
        return self._save(before, **changes) if before and is_new else before

    def requeue(self, message: Message, reason: str = "") -> Message | None:
        """Undo this very offer. None if the message has moved on since."""
        before = self._messages.get(message.id)
        if not before or not before.is_open or (before.offer, before.attempts) != (message.offer, message.attempts):
            return None
        state, hold = self._resting_state(before)
        return self._save(before, state=state, reason=hold or reason, offer=None, joins="")

    def follow_lead(self, lead: Message, before: Message | None) -> None:
        """Messages that were offered as one turn arrive, or come back, together."""
        if not (before and before.is_open and before.offer and before.offer.via is Via.TURN) or lead.is_request:
            return
        for message in self._messages.followed(lead.recipient.address.queue):
            if not message.offer or message.offer.lead != lead.id:
                continue
            if lead.state in ARRIVED:
                self.move(message.id, State.DELIVERED, confirmed=lead.confirmed)
            elif lead.is_waiting:
                self.requeue(message, lead.reason)
            else:
                self.move(message.id, lead.state, lead.reason)

    def hold_on(self, recipient: Party) -> str:
        """Why mail for `recipient` is held; empty if it need not."""
        if recipient.address == USER.address:
            return ""
        if self.stopped_by:
            return _STOP_REASON
        if not self._context.settings.enabled:
            return _OFF_REASON
        session = self._sessions.heir(recipient.address)
        return self._sessions.hold(session) if session else ""

    def review(self, queue: str, *, all_reasons: bool = False) -> None:
        """Hold or release the waiting mail of a queue, as things now stand."""
        for message in list(self._messages.open_in(queue)):
            state, reason = self._resting_state(message)
            is_stale = state is not message.state or (reason != message.reason and (state is State.HELD or all_reasons))
            if is_stale and (fresh := self._messages.get(message.id)) and fresh.is_waiting:
                self._save(fresh, state=state, reason=reason)

    def review_all(self) -> None:
        for queue in self._context.store.messages.active_queues():
            if not queue.startswith("@"):  # an outbox shows the state at the far end
                self.review(queue)

    def session_changed(self, name: str) -> None:
        holds = [self._sessions.hold(session) for session in self._sessions.forks(name)]
        if holds != (before := self._holds.pop(name, [])):
            self.review(name, all_reasons=not (holds and before))  # it has parked, or come back
        if holds:
            self._holds[name] = holds

    def _replied(self, reply: Message) -> None:
        """A reply from its receiver also proves that the original arrived. A sender's afterthought proves nothing."""
        if not (original := self._messages.get(reply.about)) or not reply.answers(original):
            return
        if reply.asks and not original.asks:  # a question back: the answer is still to come
            self.move(original.id, State.DELIVERED, confirmed=True)
        elif original.is_pending:
            self.move(original.id, State.ANSWERED, "it replied", confirmed=True, outcome=Outcome.ANSWERED, joins="")
        else:
            self.move(original.id, State.ANSWERED, confirmed=True)

    def _request_in_turn(self, message: Message, offer: Offer) -> str:
        """The id of the same sender's request that began the turn which this offer goes into."""
        if not (message.is_request and offer.process):
            return ""
        for other in self._messages.followed(offer.holder.queue):
            began_it = other.offer and (other.offer.via, other.offer.holder) == (Via.TURN, offer.holder)
            is_running = other.is_pending and not (other.is_open or other.joins)
            if began_it and is_running and other.sender.address == message.sender.address:
                return other.id
        return ""

    def _resting_state(self, message: Message) -> tuple[State, str]:
        if hold := self.hold_on(message.recipient):
            return State.HELD, hold
        is_here = message.recipient.in_session and not message.recipient.address.node
        return State.QUEUED, self._sessions.why_parked(message.recipient.address.name) if is_here else ""

    def _is_erasable(self, message: Message) -> bool:
        """Only for `user` and mailboxes here is the database the place where mail is read."""
        return message.recipient.in_session or bool(message.recipient.address.node)

    def _save(self, before: Message, **changes: Any) -> Message:
        settings, now = self._context.settings, self._context.clock.now()
        after = before.changed(updated_at=now, **changes)
        if before.outcome:
            after.outcome, after.reason = before.outcome, before.reason
        elif after.state in FINAL and after.is_request:
            after.outcome = Outcome.UNDELIVERED
        if after.outcome:
            after.stalled = ""
        if before.is_open and not after.is_open:
            after.expires_at = self._context.calendar() + settings.reply_ttl
            if after.state in FINAL:
                after.offer = None
            elif _has_turn_to_follow(after):
                after.turn = Turn.RUNNING
            if self._is_erasable(after) and not settings.keep_text:
                self._messages.erase(after)
        self._messages.save(after, before)
        self._on_change(after, before)
        return after


def _has_turn_to_follow(arrived: Message) -> bool:
    """Later mail waits for the end of a turn that it began, and a request's outcome for that of any turn it is in."""
    if not (offer := arrived.offer):
        return False
    return not offer.lead if offer.via is Via.TURN else bool(offer.process) and arrived.is_pending
