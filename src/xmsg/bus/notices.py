"""What xmsg itself tells people and agents."""

from collections.abc import Callable, Sequence

from xmsg.bus.context import Context
from xmsg.bus.ledger import Ledger
from xmsg.bus.sessions import Session, Sessions
from xmsg.core.addresses import USER, XMSG, Party
from xmsg.core.messages import FINAL, Message, Purpose, State, Turn


class Notices:
    def __init__(self, context: Context, sessions: Sessions, ledger: Ledger, is_awaited: Callable[[str], bool]) -> None:
        self._context, self._ledger, self._is_awaited = context, ledger, is_awaited
        sessions.forked.connect(self._forked)
        ledger.changed.connect(self._message_changed)

    def stopped(self, by: Party, words: str) -> None:
        who = self._context.show(by.address) + (f" ({by.title})" if by.title else "")
        text = f"{who} stopped all agent traffic. Run `xmsg resume` to let it go on."
        self._tell(USER, f"{text}\n\n{words}" if words else text)

    def answer_read(self, request: Message) -> None:
        """Its sender has the answer, so need not be woken to hear of it."""
        for notice in self._context.store.messages.notices(request):
            if notice.is_waiting:
                self._ledger.move(notice.id, State.CANCELLED, "the answer was read first")

    def _forked(self, newcomer: Session, others: Sequence[Session]) -> None:
        show, first = self._context.show, min(others, key=lambda session: session.address)
        for session, other in ((newcomer, first), *((other, newcomer) for other in others)):
            self._tell(
                session.party,
                f"This conversation is open in more than one process. Your address is {show(session.address)}; "
                f"the other one's is {show(other.address)}. Each gets only its own mail.",
            )

    def _message_changed(self, message: Message, before: Message | None) -> None:
        if not before or message.purpose is Purpose.NOTICE or message.sender.address.node:
            return  # a sender on another node is told by that node, once the state gets there
        subject = f"Your message {message.id} to {self._context.show(message.recipient.address)}"
        if message.state in FINAL and before.state not in FINAL:
            self._tell(message.sender, f"{subject} was not delivered ({message.state}): {message.reason}.", message)
        elif message.turn is Turn.ANSWERED is not before.turn and self._wants_answer(message):
            text = f"{subject} has been answered. Read the answer with the xmsg replies tool, message_id {message.id}."
            self._tell(message.sender, text, message)

    def _wants_answer(self, message: Message) -> bool:
        return message.sender.is_agent and not self._is_awaited(message.id)

    def _tell(self, recipient: Party, text: str, about: Message | None = None) -> None:
        fields = {"about": about.id, "chain": about.chain} if about else {}
        self._ledger.add(self._ledger.draft(Purpose.NOTICE, XMSG, recipient, text, **fields), text)
