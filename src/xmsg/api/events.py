"""`events`: a stream of everything that changes, for the HUD and `xmsg log --follow`. It never holds words."""

import asyncio
from collections.abc import Sequence

from xmsg.api import arguments, views
from xmsg.api.calls import Call
from xmsg.api.history import reader
from xmsg.api.oversight import switches
from xmsg.bus.bus import Bus, Caller, located
from xmsg.bus.ports import Observer
from xmsg.core.addresses import Address, Party
from xmsg.core.errors import Json, Refusal
from xmsg.core.messages import Message
from xmsg.core.passes import Pass

_BACKLOG = 5000  # events; a client that falls further behind is cut off, and starts again from `list` and `log`


async def events(call: Call, _: arguments.Nothing) -> None:
    stream = _Stream(call.bus, await reader(call))
    call.connection.on_hang_up.append(stream.end)
    with call.bus.observed_by(stream):
        await call.connection.send({"status": "ok", **switches(call.bus)})
        while not call.connection.is_gone and (event := await stream.events.get()):
            await call.connection.send(event)


class _Stream(Observer):
    def __init__(self, bus: Bus, caller: Caller) -> None:
        self.events: asyncio.Queue[Json | None] = asyncio.Queue()
        self._bus, self._caller = bus, caller

    def end(self) -> None:
        self.events.put_nowait(None)

    def message_changed(self, message: Message, before: Message | None) -> None:
        is_news = not before or _shown(before) != _shown(message)
        if is_news and self._caller.may_see(message):
            self._put("message", {"message": views.record(self._bus, message), "new": before is None})
        if self._caller.is_user and message.is_waiting != bool(before and before.is_waiting):
            self.recipient_changed(self._bus.taker(message.recipient.address))  # its `queued` has changed

    def recipient_changed(self, address: Address) -> None:
        if not address.node and (found := self._bus.lookup(address)):
            # A fork that has exited, or a subagent whose turn is over, is gone: another takes its mail.
            taker = self._bus.taker(address)
            view = views.watched_recipient(self._bus, *located([found]))
            self._put("recipient", {"recipient": view, "gone": taker != address})
            if taker != address:
                self.recipient_changed(taker)

    def send_refused(self, sender: Party, recipients: Sequence[Party], refusal: Refusal) -> None:
        if self._caller.is_user or sender.address == self._caller.address:
            show = self._bus.full_address
            ends = {"from": show(sender.address), "to": [show(one.address) for one in recipients]}
            self._put("refused", {**ends, "error": refusal.code, "detail": refusal.detail, "remedy": refusal.remedy})

    def needs_changed(self) -> None:
        if self._caller.is_user:
            self._put("needs", {})

    def chain_reset(self, reset: Pass) -> None:
        self._put("chain", {"chain": reset.chain, "pass": reset.number})

    def switches_changed(self) -> None:
        self._put("switches", switches(self._bus))

    def _put(self, kind: str, fields: Json) -> None:
        def put() -> None:
            if (backlog := self.events.qsize()) <= _BACKLOG:
                self.events.put_nowait({"event": kind, **fields} if backlog < _BACKLOG else None)

        self._bus.once_stored(put)


def _shown(message: Message) -> tuple[object, ...]:
    return message.state, message.outcome, message.answer, message.explanation
