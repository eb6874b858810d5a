"""What xmsg itself says: notices to agents and the person, and desktop notifications."""

import asyncio
from contextlib import suppress

from xmsg.bus.accept import Guards
from xmsg.bus.context import Context
from xmsg.bus.ledger import Ledger
from xmsg.bus.sessions import Sessions
from xmsg.core.addresses import USER, XMSG, Address, Kind, Party
from xmsg.core.errors import Refusal
from xmsg.core.escaping import plain_title
from xmsg.core.messages import FINAL, Message, Purpose, State, Turn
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
        self._context, self._sessions, self._ledger, self._guards = context, sessions, ledger, guards
        self._unannounced: asyncio.Queue[str] = asyncio.Queue()  # the senders of new mail for the person

    async def run(self) -> None:
        """Desktop notifications leave the words out, because notifiers keep a history."""
        while sender := await self._unannounced.get():
            others = [self._unannounced.get_nowait() for _ in range(self._unannounced.qsize())]
            more = f" and {len(others)} more" if others else ""
            await desktop.notify("xmsg", f"Mail from {sender}{more}. Read it with: xmsg inbox")
            await asyncio.sleep(_QUIET)

    def stopped(self, by: Party, words: str) -> None:
        who = self._context.show(by.address) + (f" ({by.title})" if by.title else "")
        text = f"{who} stopped all agent traffic. Run `xmsg resume` to let it go on."
        self._tell(USER, f"{text}\n\n{words}" if words else text)

    def blocked(self, session: Party, why: str) -> None:
        text = f"{self._name(session)} has a request to answer, but {why}. Open it to let it go on."
        self._ledger.add(self._ledger.draft(Purpose.NOTICE, XMSG, USER, text, stalled=why), text)

    def at_pass_limit(self, sender: Party, chain: Pass) -> None:
        address = self._context.show(sender.address)
        text = f"{self._name(sender)} was stopped at the limit of passes. To let the agents go on: xmsg allow {address}"
        self._ledger.add(self._ledger.draft(Purpose.NOTICE, XMSG, USER, text, chain=chain), text)

    def may_go_on(self, agent: Party, passes: int) -> None:
        self._tell(agent, f"Your user has allowed {passes} more passes. Send again what xmsg refused, and go on.")

    def plain_answer(self, request: Message, words: str | None) -> None:
        """Pass on the answer of the turn that a request began. Comes just before that request gets its outcome."""
        if not _is_told_here(request):
            return
        text = f"{self._subject(request)} is answered. Read it with the xmsg replies tool, message_id {request.id}."
        if words:
            quote = f"{self._subject(request)} is answered. All that follows is that receiver's words:\n\n{words}"
            with suppress(Refusal):  # it is too long
                self._guards.check_text(quote)
                self._guards.check_harness(request.sender.harness, quote)
                text = quote
        self._tell(request.sender, text, request)

    def withdraw(self, request: Message, reason: str) -> None:
        """Cancel the notices about a request that still wait."""
        for notice in self._context.store.messages.notices(request):
            if notice.is_waiting:
                self._ledger.move(notice.id, State.CANCELLED, reason)

    def forked(self, newcomer: Address) -> None:
        show, forks = self._context.show, self._sessions.forks(newcomer.name)
        first = min(session.address for session in forks if session.address != newcomer)
        for session in forks:
            self._tell(
                session.party,
                f"This conversation is open in more than one process. Your address is {show(session.address)}; the "
                f"other one's is {show(first if session.address == newcomer else newcomer)}. "
                "Each gets only its own mail.",
            )

    def message_changed(self, message: Message, before: Message | None) -> None:
        if not before and message.recipient.address == USER.address and self._context.settings.notify:
            self._context.store.batch.then(lambda: self._announce(message))
        if not before or message.purpose is Purpose.NOTICE or message.sender.address.node:
            return  # a sender on another node is told by that node, once the state gets there
        if message.state is State.CANCELLED and message.sender == USER:
            return  # nobody else can have done that
        if message.state in FINAL and before.state not in FINAL:
            news = f"was not delivered ({message.state}): {message.reason}."
            self._tell(message.sender, f"{self._subject(message)} {news}", message)
        elif _is_told_here(message):
            self._tell_asker(message, before)

    def _tell_asker(self, request: Message, before: Message) -> None:
        if before.stalled and not request.stalled and request.turn is not Turn.ANSWERED:
            self.withdraw(request, "its receiver is no longer blocked")
        if request.outcome in _NEXT_STEP and not before.outcome and not request.joins:
            news = f"got no answer ({request.outcome}): {request.reason}. {_NEXT_STEP[request.outcome]}"
        elif request.stalled not in ("", before.stalled) and self._context.store.messages.is_first_stalled(request):
            news = f"is held up: {request.stalled}. You will hear how it ends, so do not send it again."
        else:
            return
        self._tell(request.sender, f"{self._subject(request)} {news}", request)

    def _subject(self, message: Message) -> str:
        return f"Your {'request' if message.is_request else 'message'} {message.id} to {self._name(message.recipient)}"

    def _name(self, party: Party) -> str:
        session = self._sessions.heir(party.address) if party.kind is Kind.SESSION else None
        title, address = plain_title(session.info.title if session else party.title), self._context.show(party.address)
        return f'"{title}" ({address})' if title else address

    def _tell(self, recipient: Party, text: str, about: Message | None = None) -> None:
        if about:
            self.withdraw(about, "a later notice replaced it")
        fields = {"about": about.id, "chain": about.chain} if about else {}
        self._ledger.add(self._ledger.draft(Purpose.NOTICE, XMSG, recipient, text, **fields), text)

    def _announce(self, message: Message) -> None:
        now = self._context.store.messages.get(message.id)
        if now and now.state is State.QUEUED:  # no command of the person's was waiting for it
            self._unannounced.put_nowait(plain_title(now.sender.title) or self._context.show(now.sender.address))


def words_in(notice: str) -> str:
    """The answer that a notice from `plain_answer` quotes; empty if it only says where to read it."""
    return notice.partition("\n\n")[2]


def _is_told_here(request: Message) -> bool:
    """A script or the person looks for an outcome. An agent must be woken by it, and its own node does that."""
    return request.sender.is_agent and not request.sender.address.node
