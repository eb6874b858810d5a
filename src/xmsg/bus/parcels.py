"""Turns a stored message into what its receiver sees."""

from xmsg.bus.adapters import Adapters
from xmsg.bus.context import Context
from xmsg.bus.ports import Rendered
from xmsg.bus.relays import Relays
from xmsg.bus.sessions import Session
from xmsg.core import envelope, escaping
from xmsg.core.addresses import MCP_HARNESS, XMSG, Kind, Party
from xmsg.core.messages import Message

_LATE = 60  # seconds after which a message says when it was sent


class Packer:
    def __init__(self, context: Context, adapters: Adapters, relays: Relays) -> None:
        self._context, self._adapters, self._relays = context, adapters, relays

    def pack(self, message: Message, session: Session) -> Rendered:
        settings, store, clock = self._context.settings, self._context.store, self._context.clock
        harness, meant = session.info.harness, message.recipient.address
        label = escaping.plain_title(self._label(message.sender))
        text = envelope.disarm(store.messages.text(message) or "", harness, settings.reserved_tags)
        if as_user := message.as_user and settings.send_as_me and harness.speaks_as_user:
            text = envelope.as_user(text)
        else:
            child = store.names.child(meant.name, meant.child) if meant.child else None
            age = clock.now() - message.sent_at
            reader = envelope.Reader(
                session.address,
                has_tools=self._relays.has_tools(session),
                keeps_record=harness.keeps_record,
                is_late=age > min(_LATE, clock.steady() - session.since),  # old, or it waited for the session to come
                child_name=child.name if child else "",
            )
            text = envelope.frame(message, text, label, settings.node, reader)
        title = escaping.plain_title(message.sender.title)
        return Rendered(message.id, message.attempts, text, f"{label}/{title}" if title else label, as_user)

    def _label(self, sender: Party) -> str:
        if sender.kind is Kind.USER or sender == XMSG:
            return sender.address.name
        if sender.kind is Kind.MAILBOX:
            return "MCP client" if sender.harness == MCP_HARNESS else "script"
        return self._adapters.harness(sender.harness).label
