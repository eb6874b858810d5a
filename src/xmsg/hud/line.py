"""The daemon's socket for asyncio: what `client/connection.py` is for blocking code."""

import asyncio
import json
import socket
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from dataclasses import dataclass, field
from typing import Any

from xmsg.client.connection import Connection
from xmsg.client.errors import Refused, no_daemon
from xmsg.core.errors import Json

_LONGEST_LINE = 64 * 1024 * 1024  # more than any answer; a buffer only grows to what it is sent


class Line:
    """One connection. Raises NoDaemon once the daemon has gone."""

    def __init__(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        self._reader, self._writer = reader, writer

    def send(self, frame: Json) -> None:
        if not self._writer.is_closing():
            self._writer.write(json.dumps(frame).encode() + b"\n")

    async def receive(self) -> Json:
        try:
            frame: Json = json.loads(await self._reader.readuntil())
        except (OSError, asyncio.IncompleteReadError):
            raise no_daemon("The daemon hung up.", "Start one with `xmsg serve`.") from None
        if frame.pop("status", None) == "error":
            raise Refused({"status": "error", **frame})
        return frame


@dataclass(frozen=True, slots=True)
class Daemon:
    """Where the daemon is, and what it is told of its caller. Never starts one: it may be away on purpose."""

    socket: str | None = None
    context: Json = field(default_factory=dict)

    @asynccontextmanager
    async def open(self, action: str, **fields: Any) -> AsyncIterator[tuple[Json, Line]]:
        """The answer to a call, and the connection, on which more may follow. Raises Refused."""
        connected = Connection.open(autostart=False, socket=self.socket).socket
        reader, writer = await asyncio.open_unix_connection(
            sock=socket.socket(fileno=connected.detach()), limit=_LONGEST_LINE
        )
        try:
            line = Line(reader, writer)
            line.send({**fields, "action": action, "context": self.context})
            yield await line.receive(), line
        finally:
            writer.transport.abort()

    async def call(self, action: str, **fields: Any) -> Json:
        async with self.open(action, **fields) as (answer, _):
            return answer
