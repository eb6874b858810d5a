"""Claude Code's inbox socket, and the socket of our own on which it answers.

Nothing comes back on the connection that carries a frame, and an ordinary delivery gets no receipt at all. Holds, drops
and native replies come on a new connection to the frame's `from`, but only if that lies beside the session's socket.
"""

import asyncio
import hashlib
import json
import os
import re
import socket
import uuid
from collections.abc import Callable, Iterator
from contextlib import closing, suppress
from typing import NamedTuple

from xmsg import paths
from xmsg.bus.ports import OfferStatus, Rendered, Unreachable
from xmsg.client import sockets
from xmsg.core import envelope
from xmsg.core.access import Access
from xmsg.core.errors import Json
from xmsg.core.escaping import well_formed
from xmsg.core.harness import SessionInfo
from xmsg.harnesses.claude.facts import CLAUDE
from xmsg.harnesses.records import parse_row
from xmsg.system import credentials

_LONGEST_FRAME = 8 * 1024 * 1024
_LONGEST_NAME = 32  # one of over 64 16-bit characters spoils the envelope
_ENVELOPE = re.compile(r"<cross-session-message[^>]*>\n?(.*?)\n?</cross-session-message>\s*", re.DOTALL)
_OURS = re.compile(r"786d7367-([0-9a-f]{4})-4000-8000-([0-9a-f]{12})")  # 786d7367 is "xmsg"
_SETTING = 'Claude Code\'s setting `"crossSessionInbound": "accept"` lets messages in without asking'
NOT_APPROVED = f"it was held for the person's approval, and none came. {_SETTING}"
_MEANINGS = {
    "held": (OfferStatus.HELD, f"it waits for the person's approval in that session. {_SETTING}"),
    "delivered": (OfferStatus.RELEASED, ""),
    "denied": (OfferStatus.REFUSED, "the person denied it in that session"),
    "refused": (OfferStatus.REFUSED, "that session's `crossSessionInbound` setting refused it"),
    "expired": (OfferStatus.REFUSED, NOT_APPROVED),
    "dropped": (OfferStatus.DROPPED, "Claude Code dropped it"),
}


class Incoming(NamedTuple):
    pid: int  # 0 if the writer had already closed, on macOS
    frame: Json


def fault(path: str) -> str:
    """Why nothing can be posted to this socket; empty if it can. Some sessions register one and never bind it."""
    try:
        sockets.connect(path, timeout=0).close()
    except BlockingIOError:
        pass
    except (OSError, ValueError) as error:
        return f"its inbox socket takes no connection ({getattr(error, 'strerror', None) or error})"
    return ""


def our_socket_name() -> str:
    """Each daemon has its own."""
    return f"xmsg-{hashlib.sha256(os.fsencode(paths.state_dir())).hexdigest()[:6]}.sock"


def _wrap(rendered: Rendered, address: str, receiver: Access) -> str:
    """Until the person expands it, they see 20 characters of `from-name` and 120 of the first line."""
    name = rendered.sender.replace('"', "'").replace(f"{CLAUDE.label}/", f"{CLAUDE.name}/", 1)[:_LONGEST_NAME]
    # A session in bypass mode holds a message for its person, unless the sender says that it is in that mode too.
    # Any other session holds one that says so. Claude Code cannot check the claim, so it must be true.
    mode = ' from-mode="bypass"' if rendered.sender_access is Access.FULL and receiver is Access.FULL else ""
    opening = f'<cross-session-message from="{address}" from-name="{name}"{mode}>'
    return f"{opening}\n{envelope.text_first(rendered.text)}\n</cross-session-message>"


def unwrap(content: str) -> str:
    """The words of a native SendMessage."""
    return match[1] if (match := _ENVELOPE.fullmatch(content)) else content


class Inboxes:
    def __init__(self, on_frame: Callable[[Incoming], None]) -> None:
        self._on_frame = on_frame
        self._name = our_socket_name()
        self._servers: dict[str, asyncio.AbstractServer] = {}
        self._binding = asyncio.Lock()

    async def deliver(self, inbox: str, receiver: SessionInfo, rendered: Rendered) -> None:
        content = _wrap(rendered, await self.listen_beside(inbox), receiver.access)
        frame = {
            "type": "user",
            "msg_id": to_uuid(rendered.message_id, rendered.attempt),
            "priority": "next" if rendered.is_urgent else "later",  # `later` waits for a turn begun just now
            "session_id": receiver.conversation,  # and after a `/clear` just now, drop it
            "message": {"role": "user", "content": content},
        }
        await self._post(inbox, frame)

    async def control(self, inbox: str, action: str, **fields: str) -> None:
        await self._post(inbox, {"type": "control", "action": action, "msg_id": str(uuid.uuid4()), **fields})

    async def listen_beside(self, inbox: str) -> str:
        """Returns our `from` address for this session."""
        path = os.path.join(os.path.dirname(inbox), self._name)
        async with self._binding:
            if path not in self._servers or not os.path.exists(path):
                self._stop_listening(path)
                listener = socket.socket(socket.AF_UNIX)
                try:
                    sockets.with_short_path(path, listener.bind)
                    os.chmod(path, 0o600)
                    self._servers[path] = await asyncio.start_server(self._receive, sock=listener, limit=_LONGEST_FRAME)
                except (OSError, ValueError):  # no receipts will come, but the transcript still shows arrivals
                    listener.close()
        return f"uds:{path}"

    def folders(self) -> list[str]:
        """Those in which sessions have had their sockets."""
        return [os.path.dirname(path) for path in self._servers]

    def close(self) -> None:
        for path in list(self._servers):
            self._stop_listening(path)

    async def _post(self, inbox: str, frame: Json) -> None:
        line = json.dumps({"msgV": 1, "from": await self.listen_beside(inbox), **frame}, ensure_ascii=False) + "\n"
        try:
            connection = socket.socket(fileno=sockets.connect(inbox, timeout=0).detach())
            with connection:
                connection.setblocking(False)
                async with asyncio.timeout(10):
                    await asyncio.get_running_loop().sock_sendall(connection, line.encode(errors="replace"))
        except OSError as error:  # part of a line is no frame, so nothing was handed over
            raise Unreachable(f"its inbox socket failed ({error.strerror or 'timed out'})") from error

    async def _receive(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        with closing(writer), suppress(OSError, ValueError, asyncio.CancelledError):
            pid = credentials.peer_pid(writer)
            while pid is not None and (line := await reader.readline()):
                if frame := parse_row(line):
                    self._on_frame(Incoming(pid, frame))

    def _stop_listening(self, path: str) -> None:
        if server := self._servers.pop(path, None):
            server.close()
        with suppress(OSError, ValueError):
            os.unlink(path)


def to_uuid(message_id: str, attempt: int) -> str:
    """A frame's `msg_id` reaches the transcript only if it is a dashed UUID, so our ids are encoded in one."""
    return f"786d7367-{attempt % 0x10000:04x}-4000-8000-{message_id.removeprefix('m-')}"


def from_uuid(uuid: object) -> tuple[str, int] | None:
    """The message id and the attempt; None for anyone else's."""
    match = _OURS.fullmatch(uuid) if isinstance(uuid, str) else None
    return (f"m-{match[2]}", int(match[1], 16)) if match else None


def receipts(frame: Json) -> Iterator[tuple[str, OfferStatus, str, int]]:
    """The id, status, reason and attempt of each of our messages in a `peer_message_status`. Drops come in batches."""
    status = "refused" if frame.get("status_detail") == "refused" else str(frame.get("status"))
    if status not in _MEANINGS:
        return
    receipt, reason = _MEANINGS[status]
    if isinstance(why := frame.get("drop_reason"), str):
        reason += f" ({well_formed(why[:40])})"
    batch = frame.get("dropped_msg_ids")
    named = map(from_uuid, [frame.get("orig_msg_id"), *(batch if isinstance(batch, list) else ())])
    for message_id, attempt in dict.fromkeys(filter(None, named)):
        yield message_id, receipt, reason, attempt
