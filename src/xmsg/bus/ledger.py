"""The one place where messages are made and change state."""

import secrets
from collections.abc import Callable
from dataclasses import replace
from typing import Any

from xmsg.bus.context import Context
from xmsg.bus.sessions import Sessions
from xmsg.core.addresses import USER, Party
from xmsg.core.errors import Code, Refusal, quoted
from xmsg.core.messages import FINAL, NEXT, Message, Offer, Purpose, State, Turn, Via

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
            self._answered(message)
        return message

    def move(self, message_id: str, state: State, reason: str = "", **changes: Any) -> Message | None:
        """None if the message is gone, or if it is too late for that state."""
        before = self._messages.get(message_id)
        if not before or state not in NEXT[before.state]:
            return None
        return self._save(before, state=state, reason=reason, **changes)

    def offer(self, message: Message, offer: Offer) -> Message | None:
        return self.move(message.id, State.OFFERED, offer=offer, attempts=message.attempts + 1)

    def amend(self, message_id: str, **changes: Any) -> Message | None:
        """Change anything but the state."""
        before = self._messages.get(message_id)
        return self._save(before, **changes) if before else None

    def requeue(self, message: Message, reason: str = "") -> Message | None:
        """Undo this very offer. None if the message has moved on since."""
        before = self._messages.get(message.id)
        if not before or not before.is_open or (before.offer, before.attempts) != (message.offer, message.attempts):
            return None
        state, hold = self._resting_state(before)
        return self._save(before, state=state, reason=hold or reason, offer=None)

    def hold_on(self, recipient: Party) -> str:
        """Why mail for `recipient` must wait for a person; empty if it need not."""
        if recipient.address == USER.address:
            return ""
        if self.stopped_by:
            return _STOP_REASON
        if not self._context.settings.enabled:
            return _OFF_REASON
        session = self._sessions.heir(recipient.address)
        return session.info.hold if session else ""

    def review(self, queue: str) -> None:
        """Hold or release the waiting mail of a queue, as things now stand."""
        for message in list(self._messages.open_in(queue)):
            state, reason = self._resting_state(message)
            is_stale = state is not message.state or (state is State.HELD and reason != message.reason)
            if is_stale and (fresh := self._messages.get(message.id)) and fresh.is_waiting:
                self._save(fresh, state=state, reason=reason)

    def review_all(self) -> None:
        for queue in self._context.store.messages.active_queues():
            if not queue.startswith("@"):  # an outbox shows the state at the far end
                self.review(queue)

    def session_changed(self, name: str) -> None:
        holds = [session.info.hold for session in self._sessions.forks(name)]
        if holds != self._holds.pop(name, []):
            self.review(name)
        if holds:
            self._holds[name] = holds

    def _answered(self, reply: Message) -> None:
        """A reply from its receiver also proves that the original arrived. A sender's afterthought proves nothing."""
        original = self._messages.get(reply.about)
        if original and reply.recipient.address == original.sender.address:
            began_turn = original.is_open and original.offer and original.offer.via is Via.TURN
            self.move(original.id, State.ANSWERED, confirmed=True, turn=Turn.RUNNING if began_turn else original.turn)

    def _resting_state(self, message: Message) -> tuple[State, str]:
        hold = self.hold_on(message.recipient)
        return State.HELD if hold else State.QUEUED, hold

    def _is_erasable(self, message: Message) -> bool:
        """Only for `user` and mailboxes here is the database the place where mail is read."""
        return message.recipient.in_session or bool(message.recipient.address.node)

    def _save(self, before: Message, **changes: Any) -> Message:
        settings, now = self._context.settings, self._context.clock.now()
        after = replace(before, updated_at=now, **changes)
        if before.is_open and not after.is_open:
            after.expires_at = self._context.calendar() + settings.reply_ttl
            if after.state in FINAL:
                after.offer = None
            if self._is_erasable(after) and not settings.keep_text:
                self._messages.erase(after)
        self._messages.save(after, before)
        self._on_change(after, before)
        return after
