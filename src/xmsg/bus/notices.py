"""What xmsg itself says: notices to agents and the person, and desktop notifications.

An agent that asked hears every outcome by one way, a notice. A call that waits for the outcome takes that notice in
its place, and otherwise the notice begins a turn.
"""

import asyncio
from collections.abc import Iterator

from xmsg.bus.context import Context
from xmsg.bus.guards import Guards
from xmsg.bus.ledger import Change, Ledger
from xmsg.bus.sessions import Sessions
from xmsg.bus.work import is_reminder
from xmsg.core.addresses import USER, XMSG, Address, Kind, Party
from xmsg.core.errors import Code, Refusal
from xmsg.core.escaping import plain_title
from xmsg.core.lifecycle import Cancelled, PeerReported, TurnEnded
from xmsg.core.messages import Delivery, Message, PlainAnswer, Purpose, Topic
from xmsg.core.obstacles import Asker, Obstacle, Person
from xmsg.core.outcomes import Outcome
from xmsg.core.passes import Pass
from xmsg.system import desktop

_QUIET = 1.0  # seconds after a desktop notification, in which further mail is gathered into the next
_ASK_AGAIN = "Ask again if you still need it."
_NEXT_STEP = {
    Outcome.EXITED: "Give the task to another session, or resume that one and ask again.",
    Outcome.INTERRUPTED: "Its person may have stopped it on purpose, so check with your user before you ask again.",
    Outcome.ERROR: "Ask once more, or give the task to another session.",
    Outcome.LIMIT: "Give the task to another session, or ask again: that waits until the limit is over.",
    Outcome.TAKEN_OVER: _ASK_AGAIN,
    Outcome.EMPTY: _ASK_AGAIN,
    Outcome.UNKNOWN: "It may still reply, so do not ask again yet.",
}


class Notices:
    def __init__(self, context: Context, sessions: Sessions, ledger: Ledger, guards: Guards) -> None:
        self._context = context
        self._messages = context.store.messages
        self._sessions = sessions
        self._ledger = ledger
        self._guards = guards
        self._unannounced: asyncio.Queue[str] = asyncio.Queue()  # the senders of new mail for the person

    async def run(self) -> None:
        """Desktop notifications leave the words out, because notifiers keep a history."""
        while sender := await self._unannounced.get():
            others = [self._unannounced.get_nowait() for _ in range(self._unannounced.qsize())]
            more = f" and {len(others)} more" if others else ""
            await desktop.notify("xmsg", f"Mail from {sender}{more}. Read it with: xmsg inbox")
            await asyncio.sleep(_QUIET)

    # About the bus

    def stopped(self, by: Party, words: str) -> None:
        who = self._context.show(by.address) + (f" ({by.title})" if by.title else "")
        text = f"{who} stopped all agent traffic. Run `xmsg resume` to let it go on."
        self.tell(USER, f"{text}\n\n{words}" if words else text)

    def at_pass_limit(self, sender: Party, chain: Pass) -> None:
        address = self._context.show(sender.address)
        text = f"{self._name(sender)} was stopped at the limit of passes. To let the agents go on: xmsg allow {address}"
        self._ledger.add(self._ledger.draft(Purpose.NOTICE, XMSG, USER, text, chain=chain, topic=Topic.NEED), text)

    def may_go_on(self, agent: Party, passes: int) -> None:
        self.tell(agent, f"Your user has allowed {passes} more passes. Send again what xmsg refused, and go on.")

    def forked(self, newcomer: Address) -> None:
        forks = self._sessions.forks(newcomer.name)
        first = min(session.address for session in forks if session.address != newcomer)
        for session in forks:
            own = self._context.show(session.address)
            other = self._context.show(first if session.address == newcomer else newcomer)
            self.tell(
                session.party,
                f"This conversation is open in more than one process. Your address is {own}; the other one's is "
                f"{other}. Each gets only its own mail.",
            )

    # About a message

    def message_changed(self, change: Change) -> None:
        message, before, event = change
        if not before:
            if message.recipient.address == USER.address and self._context.settings.notify:
                self._context.store.batch.then(lambda: self._announce(message))
            return
        if message.purpose is Purpose.NOTICE:
            return
        if before.told and not message.told and _is_told_here(message):
            self.withdraw(message, "its receiver is no longer blocked")
        if message.is_given_up and not before.is_given_up:
            self._given_up(message)
        elif message.outcome and not before.outcome:
            self._settled(message, event.words if isinstance(event, TurnEnded | PeerReported) else "")
        elif message.obstacle and message.told and message.told is not before.told:
            self._held_up(message, message.obstacle)

    def later_answer(self, request: Message, words: str) -> None:
        """What its receiver said in a turn that a background shell woke goes to the asker as a reply."""
        for piece in self._pieces(words, request.sender) if words.strip() else ():
            fields = {"about": request.id, "chain": request.chain}
            reply = self._ledger.draft(Purpose.REPLY, request.recipient, request.sender, piece, **fields)
            self._ledger.add(reply, piece)

    def remind(self, request: Message) -> None:
        """See `work.py`."""
        text = (
            f"The work that you began for {request.id} ended during a turn for other mail, so its sender has not had "
            "the result. Give your answer to it now."
        )
        fields = {"about": request.id, "chain": request.chain}
        self._ledger.add(self._ledger.draft(Purpose.NOTICE, XMSG, request.recipient, text, **fields), text)

    def finished_with_help(self, request: Message) -> None:
        """The words of that turn are the person's, so they are left out."""
        text = (
            f"{self._subject(request)} was cut short, but your user has since typed in that worker, and it has now "
            "finished that turn. Send it a message to hear its result."
        )
        self._ledger.add(self._ledger.draft(Purpose.NOTICE, XMSG, request.sender, text, chain=request.chain), text)

    def no_more_answers(self, request: Message, count: int) -> None:
        if not request.sender.address.node:
            news = f"has had {count} later answers, and no more will be passed on. {_ASK_AGAIN}"
            self.tell(request.sender, f"{self._subject(request)} {news}")

    def withdraw(self, request: Message, reason: str) -> None:
        """Cancel the notices about a request that still wait. A reminder stands while the request is pending."""
        for notice in self._messages.notices(request):
            if not (request.is_pending and is_reminder(notice, request)):
                self._ledger.apply(notice.id, Cancelled(reason))

    def _given_up(self, message: Message) -> None:
        if message.sender.address.node:
            return  # its own node tells it, once the news gets there
        if message.delivery is Delivery.CANCELLED and message.sender == USER:
            return  # nobody else can have done that
        verdict = "may not have been delivered" if message.is_in_doubt else "was not delivered"
        self._tell_sender(message, f"{verdict} ({message.state}): {message.reason}.", is_quiet=message.is_quiet)

    def _settled(self, request: Message, words: str) -> None:
        if not _is_told_here(request) or request.joins:
            return
        if request.answer:
            self._answered(request, request.answer, words)
        elif request.outcome in _NEXT_STEP:
            news = f"got no answer ({request.outcome}): {request.reason}. {_NEXT_STEP[request.outcome]}"
            self._tell_sender(request, news)

    def _answered(self, request: Message, answer: PlainAnswer, words: str) -> None:
        news = " ".join(["is answered.", *answer.caveats])
        heading = f"{self._subject(request)} {news} All that follows is that receiver's words:"
        whole = f"{heading}\n\n{words}"
        if not (words and self._fits(whole, request.sender)):
            self._tell_sender(request, f"{news} Read it with the xmsg replies tool, message_id {request.id}.")
            return
        self.withdraw(request, "a later notice replaced it")
        fields = {"about": request.id, "chain": request.chain, "topic": Topic.ANSWER, "heading": heading}
        self._ledger.add(self._ledger.draft(Purpose.NOTICE, XMSG, request.sender, whole, **fields), words)

    def _held_up(self, request: Message, obstacle: Obstacle) -> None:
        is_for_person = obstacle.meaning.person is Person.NEED_AND_NOTICE and not obstacle.node
        if is_for_person and self._messages.is_first_told(request, of_its_sender=False):
            who = self._name(request.recipient)
            text = f"{who} has a request to answer, but {obstacle.words}. {obstacle.meaning.next_step}"
            self._ledger.add(self._ledger.draft(Purpose.NOTICE, XMSG, USER, text, topic=Topic.NEED), text)
        if _is_told_here(request) and self._messages.is_first_told(request, of_its_sender=True):
            news = f"is held up: {obstacle.words}. You will hear how it ends, so do not send it again."
            self._tell_sender(request, news, is_quiet=obstacle.meaning.asker is Asker.NOTE)

    def _tell_sender(self, message: Message, news: str, *, is_quiet: bool = False) -> None:
        self.withdraw(message, "a later notice replaced it")
        text = f"{self._subject(message)} {news}"
        notice = self._ledger.draft(Purpose.NOTICE, XMSG, message.sender, text, about=message.id, chain=message.chain)
        notice.is_quiet = is_quiet and message.sender.in_session
        self._ledger.add(notice, text)

    def tell(self, recipient: Party, text: str) -> None:
        self._ledger.add(self._ledger.draft(Purpose.NOTICE, XMSG, recipient, text), text)

    def _pieces(self, text: str, recipient: Party) -> Iterator[str]:
        """The whole of it, in as few halves of halves as arrive uncut."""
        if len(text) < 2 or self._fits(text, recipient):
            yield text
        else:
            yield from self._pieces(text[: len(text) // 2], recipient)
            yield from self._pieces(text[len(text) // 2 :], recipient)

    def _fits(self, text: str, recipient: Party) -> bool:
        try:
            self._guards.check_text(text)
            self._guards.check_harness(recipient.harness, text)
        except Refusal as refusal:
            return refusal.code is not Code.TOO_LARGE
        return True

    def _subject(self, message: Message) -> str:
        return f"Your {'request' if message.is_request else 'message'} {message.id} to {self._name(message.recipient)}"

    def _name(self, party: Party) -> str:
        session = self._sessions.heir(party.address) if party.kind is Kind.SESSION else None
        title = plain_title(session.info.title if session else party.title)
        address = self._context.show(party.address)
        return f'"{title}" ({address})' if title else address

    def _announce(self, message: Message) -> None:
        now = self._messages.get(message.id)
        if now and now.is_waiting:  # no command of the person's was waiting for it
            self._unannounced.put_nowait(plain_title(now.sender.title) or self._context.show(now.sender.address))


def _is_told_here(request: Message) -> bool:
    """A script or the person looks for an outcome. An agent must be woken by it, and its own node does that."""
    return request.sender.is_agent and not request.sender.address.node
