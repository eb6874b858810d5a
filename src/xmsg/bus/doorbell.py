"""Tells the person, on their desktop, of mail for `user`. It leaves the words out: notifiers keep a history."""

import asyncio

from xmsg.bus.context import Context
from xmsg.bus.ledger import Ledger
from xmsg.core.addresses import USER
from xmsg.core.escaping import plain_title
from xmsg.core.messages import Message, State
from xmsg.system import desktop

_QUIET = 1.0  # seconds after a notification, in which further mail is gathered into the next


class Doorbell:
    def __init__(self, context: Context, ledger: Ledger) -> None:
        self._context = context
        self._arrived: list[str] = []
        self._rung = asyncio.Event()
        ledger.changed.connect(self._message_changed)

    async def run(self) -> None:
        while True:
            await self._rung.wait()
            self._rung.clear()
            senders, self._arrived = self._arrived, []
            more = f" and {len(senders) - 1} more" if len(senders) > 1 else ""
            await desktop.notify("xmsg", f"Mail from {senders[0]}{more}. Read it with: xmsg inbox")
            await asyncio.sleep(_QUIET)

    def _message_changed(self, message: Message, before: Message | None) -> None:
        if not before and message.recipient.address == USER.address and self._context.settings.notify:
            self._context.store.batch.then(lambda: self._ring(message))

    def _ring(self, message: Message) -> None:
        now = self._context.store.messages.get(message.id)
        if now and now.state is State.QUEUED:  # no command of the person's was waiting for it
            self._arrived.append(plain_title(message.sender.title) or self._context.show(message.sender.address))
            self._rung.set()
