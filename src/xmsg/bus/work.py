"""Which turns and messages belong to the work on one request.

A receiver may send a request of its own, or a question back, and end its turn with "I will wait". Whatever then comes
back about that *resumes* the first request, and the turn that it begins is the next part of the same work:

    lead                 worker                 reviewer
    request R  ------->  turn 1: sends Q  --->
                         "I will wait."
                         turn 2          <----  the reply to Q, which resumes R
    R's answer <-------  "All done."

Only one fact is stored for this: Q's `sent_in`, which names R.

A request to an agent always ends, and so does R's wait for it. But the person or a script may never reply, so a plain
request to them is like a background shell: R is answered at once, with a mark, and turn 2's words follow as a reply.

A harness may put the result of the receiver's subagent into a turn that other mail began, whose words are not for R's
asker. xmsg then sends the receiver a *reminder*, a notice about R, which resumes R in the same way.
"""

from collections.abc import Iterator

from xmsg.core.addresses import Kind, Party
from xmsg.core.messages import AT_WORK, Message, Offer, Purpose, Turn, Via
from xmsg.store.messages import Messages


class Work:
    def __init__(self, messages: Messages) -> None:
        self._messages = messages

    def under_way(self, sender: Party) -> str:
        """The id of the request on which this session is working; empty if there is none."""
        if sender.kind is not Kind.SESSION or sender.address.node:
            return ""
        followed = self._messages.followed(sender.address.queue)
        began_turns = [message for message in followed if _began_turn_of(message, sender)]
        # An open one counts, because a quick model sends before its record shows the message.
        running = [message for message in began_turns if message.is_open or message.turn is Turn.RUNNING]
        woken = [message for message in began_turns if message.turn is Turn.BACKGROUND]
        if not (running or woken):
            return ""
        served = self.served_by(running[0] if running else woken[-1])
        return served[0].id if served else ""

    def joined_by(self, message: Message, offer: Offer) -> str:
        """The id of the same sender's request that began the running turn which this offer goes into."""
        if not (message.is_request and offer.process):
            return ""
        for other in self._messages.followed(offer.holder.queue):
            began_it = other.offer and other.offer.via is Via.TURN and other.offer.holder == offer.holder
            is_running = other.is_pending and other.turn is Turn.RUNNING and not other.joins
            if began_it and is_running and other.sender.address == message.sender.address:
                return other.id
        return ""

    def behind(self, message: Message) -> Iterator[Message]:
        """The message itself, then the request that it resumes, then the one that this resumes, and so on."""
        part: Message | None = message
        while part:
            yield part
            part = self._resumed_by(part)

    def served_by(self, message: Message) -> list[Message]:
        """The requests whose askers get the last words of this message's turn, the nearest first."""
        return [part for part in self.behind(message) if part.is_pending or (part is not message and _has_sequel(part))]

    def may_never_end(self, request: Message) -> str:
        """In words, an open request of its receiver's that nobody need ever answer; empty if there is none."""
        for own_request in self._messages.sent_in(request):
            if own_request.is_pending and not _will_end(own_request):
                return f"its request {own_request.id} to {own_request.recipient.address}"
        return ""

    def has_more(self, request: Message, after: Message) -> bool:
        """Whether anything will wake the receiver for this request, once the turn that `after` began is over."""
        if request.id != after.id and request.turn in (Turn.RUNNING, Turn.BACKGROUND):
            return True
        reminders = (notice for notice in self._messages.notices(request) if is_reminder(notice, request))
        if any(_is_yet_to_be_worked_on(reminder, after) for reminder in reminders):
            return True
        for own_request in self._messages.sent_in(request):
            if own_request.is_pending and _will_end(own_request):
                return True
            news = [*self._messages.replies(own_request), *self._messages.notices(own_request)]
            if any(_is_yet_to_be_worked_on(message, after) for message in news):
                return True
        return False

    def _resumed_by(self, message: Message) -> Message | None:
        if message.is_quiet or message.purpose not in (Purpose.REPLY, Purpose.NOTICE):
            return None
        request = self._messages.get(message.about)
        if request and is_reminder(message, request):
            return request
        if not (request and request.sent_in and request.sender.address == message.recipient.address):
            return None
        return self._messages.get(request.sent_in)


def is_reminder(message: Message, request: Message) -> bool:
    """Of a message about this request. Every other notice about it is for its sender."""
    is_for_its_receiver = message.recipient.address == request.recipient.address != request.sender.address
    return message.purpose is Purpose.NOTICE and is_for_its_receiver


def _will_end(own_request: Message) -> bool:
    """A question counts, whoever it is for, because its sender has said that it cannot go on without the answer."""
    return own_request.recipient.is_agent or own_request.asks


def _has_sequel(request: Message) -> bool:
    return bool(request.answer and request.answer.still_running)


def _began_turn_of(message: Message, session: Party) -> bool:
    offer = message.offer
    if not offer or offer.lead or offer.is_quiet:
        return False
    return offer.via is Via.TURN and offer.holder == session.address


def _is_yet_to_be_worked_on(news: Message, after: Message) -> bool:
    if news.is_quiet:
        return False
    if news.offer and news.offer.via is not Via.TURN:
        return False  # a call has taken it, within a turn
    if news.id == after.id:
        return news.is_pending  # a question, whose own work goes on
    return news.is_open or news.turn in AT_WORK
