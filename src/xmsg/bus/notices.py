"""What xmsg itself says: notices to agents and the person, and desktop notifications."""

import asyncio

from xmsg.bus.context import Context
from xmsg.bus.ledger import Ledger
from xmsg.bus.sessions import Sessions
from xmsg.bus.waits import Waits
from xmsg.core.addresses import USER, XMSG, Address, Party
from xmsg.core.escaping import plain_title
from xmsg.core.messages import FINAL, Message, Purpose, State, Turn
from xmsg.system import desktop

_QUIET = 1.0  # seconds after a desktop notification, in which further mail is gathered into the next


class Notices:
    def __init__(self, context: Context, sessions: Sessions, ledger: Ledger, waits: Waits) -> None:
        self._context, self._sessions, self._ledger, self._waits = context, sessions, ledger, waits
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

    def answer_read(self, request: Message) -> None:
        """Its sender has the answer, so need not be woken to hear of it."""
        for notice in self._context.store.messages.notices(request):
            if notice.is_waiting:
                self._ledger.move(notice.id, State.CANCELLED, "the answer was read first")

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
        subject = f"Your message {message.id} to {self._context.show(message.recipient.address)}"
        if message.state in FINAL and before.state not in FINAL:
            self._tell(message.sender, f"{subject} was not delivered ({message.state}): {message.reason}.", message)
        elif message.turn is Turn.ANSWERED is not before.turn and self._wants_answer(message):
            text = f"{subject} has been answered. Read the answer with the xmsg replies tool, message_id {message.id}."
            self._tell(message.sender, text, message)

    def _wants_answer(self, message: Message) -> bool:
        return message.sender.is_agent and not self._waits.is_awaited(message.id)

    def _tell(self, recipient: Party, text: str, about: Message | None = None) -> None:
        fields = {"about": about.id, "chain": about.chain} if about else {}
        self._ledger.add(self._ledger.draft(Purpose.NOTICE, XMSG, recipient, text, **fields), text)

    def _announce(self, message: Message) -> None:
        now = self._context.store.messages.get(message.id)
        if now and now.state is State.QUEUED:  # no command of the person's was waiting for it
            self._unannounced.put_nowait(plain_title(now.sender.title) or self._context.show(now.sender.address))
