"""A stored message, made ready for the session that is to read it. `core/envelope.py` has the frame itself."""

from xmsg.bus.adapters import Adapters
from xmsg.bus.context import Context
from xmsg.bus.mcp_connections import McpConnections
from xmsg.bus.ports import Rendered
from xmsg.bus.sessions import Session, Sessions
from xmsg.bus.work import Work
from xmsg.core import envelope, escaping
from xmsg.core.access import Access
from xmsg.core.addresses import MCP_HARNESS, XMSG, Kind, Party
from xmsg.core.messages import Message

_LATE = 60  # seconds after which a message says when it was sent


def sender_access(message: Message) -> Access | None:
    """That of the session here that sent it, as it was then."""
    if not message.sender.in_session or message.sender.address.node:
        return None
    return next((access for access in Access if access.value == message.clearance.value), None)


class Framer:
    def __init__(
        self, context: Context, adapters: Adapters, sessions: Sessions, mcp: McpConnections, work: Work
    ) -> None:
        self._context = context
        self._adapters = adapters
        self._sessions = sessions
        self._mcp = mcp
        self._work = work

    def render(self, message: Message, session: Session) -> Rendered:
        settings = self._context.settings
        harness = session.info.harness
        label = escaping.plain_title(self._label(message.sender))
        text = envelope.disarm(self._context.store.messages.text(message) or "", harness, settings.reserved_tags)
        as_user = message.as_user and settings.send_as_me and harness.speaks_as_user
        if as_user:
            text = envelope.as_user(text)
        else:
            text = envelope.frame(message, text, label, settings.node, self._reader(message, session))
        title = escaping.plain_title(message.sender.title)
        return Rendered(
            message.id,
            message.attempts,
            text,
            f"{label}/{title}" if title else label,
            as_user,
            sender_access=sender_access(message),
        )

    def _reader(self, message: Message, session: Session) -> envelope.Reader:
        clock = self._context.clock
        meant = message.recipient.address
        child = self._context.store.names.child(meant.name, meant.child) if meant.child else None
        age = clock.now() - message.sent_at
        waited_for_the_session = age > clock.steady() - session.since
        resumed = [request.id for request in self._work.served_by(message) if request.id != message.id]
        start = self._context.store.names.start(session.address.name)
        return envelope.Reader(
            session.address,
            has_tools=self._mcp.has_tools(session),
            keeps_record=session.info.harness.keeps_record,
            is_late=age > _LATE or waited_for_the_session,
            child_name=child.name if child else "",
            resumes=resumed[0] if resumed else "",
            is_unwatched=bool(start and start.task == message.id),
        )

    def _label(self, sender: Party) -> str:
        if sender.kind is Kind.USER or sender == XMSG:
            return sender.address.name
        if sender.kind is Kind.MAILBOX:
            return "MCP client" if sender.harness == MCP_HARNESS else "script"
        return self._adapters.harness(sender.harness).label
