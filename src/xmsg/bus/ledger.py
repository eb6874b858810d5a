"""The one place where messages are stored and changed. What they become is for `core/lifecycle.py` to say."""

import secrets
from collections.abc import Callable
from typing import Any, NamedTuple

from xmsg.bus.context import Context
from xmsg.bus.obstacles import Obstacles
from xmsg.bus.sessions import SessionChange, Sessions
from xmsg.bus.work import Work
from xmsg.core.access import Access
from xmsg.core.addresses import Party
from xmsg.core.errors import Code, Refusal, quoted
from xmsg.core.lifecycle import Accepted, Aged, Cleared, Event, Lost, Obstructed, Offered, Replied, Seen, Stalled, step
from xmsg.core.messages import Delivery, Message, Offer, Purpose, Via
from xmsg.core.obstacles import Obstacle


class Change(NamedTuple):
    message: Message
    before: Message | None  # None if it is new
    event: Event


class Ledger:
    def __init__(
        self,
        context: Context,
        sessions: Sessions,
        obstacles: Obstacles,
        work: Work,
        on_change: Callable[[Change], None],
    ) -> None:
        self._context = context
        self._messages = context.store.messages
        self._sessions = sessions
        self._obstacles = obstacles
        self._work = work
        self._on_change = on_change
        self._reviewed: dict[
            str, list[tuple[Access, list[Obstacle]]]
        ] = {}  # by conversation: what each of its forks had then

    def get(self, message_id: str) -> Message:
        """By an id that someone gave. Raises Refusal."""
        if not (message := self._messages.get(message_id.strip().lower())):
            remedy = "Check the id, which looks like m-8f2c41d09a7b. Records are kept for `reply_ttl`."
            raise Refusal(Code.NOT_FOUND, f"There is no message {quoted(message_id)}.", remedy)
        return message

    def draft(self, purpose: Purpose, sender: Party, recipient: Party, text: str, **fields: Any) -> Message:
        """A message for `add`. `text` is all that its receiver is to read."""
        while self._messages.get(message_id := f"m-{secrets.token_hex(6)}"):
            pass  # among a million records, 48 bits do collide now and then
        return Message(
            id=message_id,
            purpose=purpose,
            sender=sender,
            recipient=recipient,
            fingerprint=self._context.store.fingerprint(text),
            sent_at=self._context.clock.now(),
            expires_at=self._next_aged_at(),
            **fields,
        )

    def add(self, draft: Message, text: str, key: str = "") -> Message:
        """Queue a draft, or a message from another node."""
        event = Accepted(self._obstacles.of(draft))
        sent_in = self._work.under_way(draft.sender) if draft.is_request else ""
        message = step(draft, event).changed(sent_in=sent_in, updated_at=self._context.clock.now())
        self._messages.add(message, text, erasable=_is_erasable(message), key=key)
        self._on_change(Change(message, None, event))
        original = self._messages.get(message.about) if message.purpose is Purpose.REPLY else None
        if original and message.answers(original):
            self.apply(original.id, Replied(is_question_back=message.asks and not original.asks))
        return message

    def apply(self, message_id: str, event: Event) -> Message | None:
        """Report what has happened to a message. Returns what it has become, or None if that changed nothing."""
        before = self._messages.get(message_id)
        if not before:
            return None
        # In the same change, so that mail which comes back to a queue that is held is never free to be taken.
        after = self._with_its_obstacle(step(before, event))
        if after == before:
            return None
        after.updated_at = self._context.clock.now()
        has_left_its_queue = before.is_open and not after.is_open
        if has_left_its_queue or isinstance(event, Aged):
            after.expires_at = self._next_aged_at()
        if has_left_its_queue and self._are_words_spent(after):
            self._messages.erase(after)
        self._messages.save(after, before)
        self._on_change(Change(after, before, event))
        return after

    def offer(self, message: Message, offer: Offer) -> Message | None:
        """None if it cannot be offered any more."""
        enters_a_turn = offer.is_urgent or offer.via is not Via.TURN
        joins = self._work.joined_by(message, offer) if enters_a_turn else ""
        offered = self.apply(message.id, Offered(offer, joins))
        self._context.store.batch.has_offer = True
        return offered if offered and offered.offer == offer else None

    def requeue(self, offered: Message) -> None:
        """Report that this very offer is lost. The message may have moved on since."""
        self.apply(offered.id, Lost(offered.offer, offered.attempts))

    def would_be_held(self, offered: Message) -> bool:
        """Whether it would be held, if it were back in its queue."""
        return self._with_its_obstacle(step(offered, Lost(offered.offer, offered.attempts))).is_held

    def follow_lead(self, change: Change) -> None:
        """Messages that were offered as one turn share the fate of the first."""
        lead, before, event = change
        if not (before and before.is_open and before.offer and before.offer.via is Via.TURN):
            return
        for message in self._messages.followed(lead.recipient.address.queue):
            if not message.offer or message.offer.lead != lead.id:
                continue
            if lead.has_arrived:
                self.apply(message.id, Seen(lead.confirmed))
            elif lead.is_waiting:
                self.requeue(message)
            elif not isinstance(event, Stalled):  # which is only for a request
                self.apply(message.id, event)

    def review(self, queue: str) -> None:
        """Bring the obstacles of a queue's mail up to date."""
        arrived = [message for message in self._messages.followed(queue) if not message.is_open]
        for message in [*arrived, *self._messages.open_in(queue)]:
            self.review_one(message.id)

    def review_one(self, message_id: str) -> None:
        message = self._messages.get(message_id)  # afresh, since the review of an earlier one may have changed it
        if message and (event := self._news_of_obstacle(message)):
            self.apply(message_id, event)

    def review_all(self) -> None:
        for queue in self._messages.active_queues():
            self.review(queue)

    def session_changed(self, change: SessionChange) -> None:
        """Most changes, as from idle to busy, alter no obstacle, and must not cost a look at each message."""
        name = change.address.name
        obstacles = [
            (session.info.access, list(self._obstacles.of_session(session))) for session in self._sessions.forks(name)
        ]
        earlier = self._reviewed.pop(name, None)
        if obstacles != earlier or not change.is_update:
            self.review(name)
        if obstacles:
            self._reviewed[name] = obstacles

    def _with_its_obstacle(self, message: Message) -> Message:
        event = self._news_of_obstacle(message)
        return step(message, event) if event else message

    def _news_of_obstacle(self, message: Message) -> Obstructed | Cleared | None:
        found = self._obstacles.of(message)
        if found:
            return Obstructed(found) if found != message.obstacle else None
        return Cleared(message.obstacle.kind) if message.obstacle else None

    def _next_aged_at(self) -> float:
        return self._context.calendar() + self._context.settings.reply_ttl

    def _are_words_spent(self, message: Message) -> bool:
        """Words that have arrived are in the receiver's record. Those that never did are nowhere else, and stay."""
        if self._context.settings.keep_text or not _is_erasable(message):
            return False
        is_withdrawn_notice = message.purpose is Purpose.NOTICE and message.delivery is Delivery.CANCELLED
        return message.has_arrived or is_withdrawn_notice


def _is_erasable(message: Message) -> bool:
    """Only for `user` and mailboxes here is the database the place where mail is read."""
    return message.recipient.in_session or bool(message.recipient.address.node)
