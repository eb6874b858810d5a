"""What a link is: a way to get bytes to a peer, and to be sure which peer bytes came from."""

from collections.abc import Awaitable, Callable, Sequence
from typing import TYPE_CHECKING, NamedTuple, Protocol, TypeVar

from xmsg.bus.border import Border
from xmsg.core.errors import Code, Refusal
from xmsg.federation.frames import ErrorFields, Frame, Route
from xmsg.federation.peers import Peer

if TYPE_CHECKING:
    from xmsg.federation.keys import NodeKey

F = TypeVar("F", bound=Frame)


class Away(Exception):
    """No answer came. The frame may have arrived all the same."""


class NotSent(Away):
    """The frame is certain not to have left this node."""


class LocalNode(NamedTuple):
    """The node, as a link sees it. A link is made anew whenever the settings or the peers change."""

    border: Border
    key: "NodeKey"
    peers: Sequence[Peer]
    receive: Callable[[Peer, str, bytes], Awaitable[bytes]]  # a route and a frame in, the answer out. Raises Refusal
    came_up: Callable[["Link"], None]
    warn: Callable[[str], None]  # of a fault that the link carries on in spite of. An empty text takes it back


class Link(Protocol):
    async def run(self) -> None:
        """Serve until cancelled. Raises a Refusal that says what is wrong, and is then run again."""

    async def ask(self, peer: Peer, route: Route, body: bytes) -> bytes:
        """The peer's answer, now. Raises Away."""

    async def post(self, peer: Peer, route: Route, body: bytes) -> bytes | None:
        """Like `ask`, but a link that can keep the frame until the peer comes for it does so, and returns None."""


def read_answer(answer: bytes, shape: type[F]) -> F:
    """Raises the peer's Refusal, or Away if the answer is malformed."""
    try:
        fields = ErrorFields.read(answer)
        if not fields.error:
            return shape.read(answer)
    except Refusal as malformed:
        raise Away(malformed.detail) from None
    code = next((code for code in Code if code == fields.error), Code.UNAVAILABLE)
    raise Refusal(code, fields.detail, fields.remedy)
