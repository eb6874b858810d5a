"""A blocking connection to the daemon: one JSON object on each line."""

from __future__ import annotations

import json
import time

from xmsg import paths
from xmsg.client import sockets
from xmsg.client.errors import no_daemon

TYPE_CHECKING = False
if TYPE_CHECKING:
    import _socket
    from typing import Any

READ_SIZE = 1 << 16  # for a larger buffer, malloc maps and unmaps memory on every read
_BACKLOG_TIMEOUT = 10.0


class Connection:
    def __init__(self, connected: _socket.socket) -> None:
        self.socket = connected
        self._buffer = bytearray()

    @classmethod
    def open(cls, *, autostart: bool = True, socket: str | None = None) -> Connection:
        """Connect to `socket`, or to this user's daemon, which is started if the settings allow. Raises NoDaemon."""
        try:
            return cls(_connect(socket))
        except BlockingIOError:
            raise no_daemon("The daemon takes no more connections.", "Run `xmsg shutdown`, and try again.") from None
        except PermissionError as error:
            raise no_daemon(
                f"Connecting to xmsg's socket is forbidden ({error.strerror}): this command runs in a sandbox.",
                "Use the xmsg MCP tools, which run outside the sandbox, or run the command outside it.",
            ) from None
        except OSError as error:
            if autostart and not socket:
                try:
                    from xmsg.client import autostart as starter
                    from xmsg.client import switches
                except ImportError:
                    detail = "No daemon answers, and the xmsg that this session began with has been removed."
                    raise no_daemon(detail, "Run `xmsg status` in a terminal to start one.") from None
                if switches.is_on("autostart"):
                    return cls(starter.start_daemon())
            path = socket or paths.socket_file()
            detail = f"No daemon answers on {path} ({error.strerror or error})."
            raise no_daemon(detail, "Start one with `xmsg serve`.", socket=path) from None

    def fileno(self) -> int:
        return self.socket.fileno()

    def close(self) -> None:
        self.socket.close()

    def send(self, frame: dict[str, Any]) -> None:
        self.socket.sendall(json.dumps(frame, separators=(",", ":")).encode() + b"\n")

    def receive(self) -> dict[str, Any]:
        """The next frame. Raises ConnectionError if the daemon has gone."""
        while (line := self.buffered_line()) is None:
            self.fill()
        frame: dict[str, Any] = json.loads(line)
        return frame

    def fill(self) -> None:
        """Read once. For callers that `select` on this connection, and then drain `buffered_line`."""
        if not (data := self.socket.recv(READ_SIZE)):
            raise ConnectionResetError("the daemon hung up")
        self._buffer += data

    def buffered_line(self) -> bytes | None:
        if not (length := self._buffer.find(b"\n") + 1):
            return None
        line = bytes(self._buffer[:length])
        del self._buffer[:length]
        return line


def _connect(path: str | None) -> _socket.socket:
    """While the daemon's backlog is full a blocking connect would wait for ever. Raises BlockingIOError instead."""
    deadline = time.monotonic() + _BACKLOG_TIMEOUT
    while True:
        try:
            connected = sockets.connect(path, 0) if path else sockets.find_daemon(0)
        except BlockingIOError:
            if time.monotonic() > deadline:
                raise
            time.sleep(0.05)
        else:
            connected.setblocking(True)
            return connected
