"""Serves agent.sock: a frame in, an answer out, one at a time on each connection."""

import asyncio
import logging
import os
import signal
import socket
from collections.abc import Mapping
from contextlib import closing, suppress

from xmsg.api import arguments, mcp
from xmsg.api.calls import Call, Calls
from xmsg.api.connection import Connection, Protocol
from xmsg.api.operations import OPERATIONS, Operation, perform
from xmsg.bus.bus import Bus
from xmsg.bus.ports import Evidence
from xmsg.core.errors import Code, Json, Refusal
from xmsg.core.messages import Via

log = logging.getLogger(__name__)

_VIA = {"write": Via.WRITE, "ack": Via.ACK, "record": Via.TOOL}
_HEADER = [field.alias or name for name, field in arguments.Header.model_fields.items()]


class Server:
    def __init__(self, bus: Bus, more_operations: Mapping[str, Operation]) -> None:
        self._bus = bus
        self._connections: set[Connection] = set()
        self._operations = {**OPERATIONS, "mcp": Operation(arguments.Mcp, mcp.mcp), **more_operations}

    async def run(self, listener: socket.socket) -> None:
        arrivals: asyncio.Queue[Connection] = asyncio.Queue()
        # Not create_unix_server, which from Python 3.13 on unlinks the path, even if it is systemd's.
        server = await asyncio.get_running_loop().create_server(
            lambda: Protocol(arrivals.put_nowait), sock=listener, backlog=socket.SOMAXCONN
        )
        with closing(server):
            async with asyncio.TaskGroup() as tasks:
                tasks.create_task(mcp.load_sdk_if_used(self._bus))
                try:
                    while True:
                        tasks.create_task(self._serve(await arrivals.get()))
                finally:
                    for connection in self._connections:  # an MCP session can outlive its cancellation, but not this
                        connection.close()

    async def _serve(self, connection: Connection) -> None:
        self._connections.add(connection)
        try:
            with closing(connection), closing(Calls(self._bus, connection)) as calls, suppress(ConnectionError):
                if connection.pid is None:
                    refusal = Refusal(Code.DENIED, "This daemon is another user's.", "Use your own: `xmsg serve`.")
                    await connection.send(refusal.frame())
                    return
                while answer := await self._next_answer(connection, calls):
                    await connection.send(answer)
                    calls.written()
                    await asyncio.sleep(0)  # a client with many lines in the buffer must not keep the others waiting
        except Exception:
            log.exception("a connection failed")
        finally:
            self._connections.remove(connection)

    async def _next_answer(self, connection: Connection, calls: Calls) -> Json | None:
        try:
            if (frame := await connection.receive()) is None:
                return None
            header = arguments.read(arguments.Header, {key: frame.pop(key) for key in _HEADER if key in frame})
            _hand_over_if_removed(header.action)
            call = self._call(connection, header)
            with calls.running(call):
                result = await perform(call, header.action, frame, self._operations)
        except Refusal as refusal:
            return refusal.frame()
        return None if result is None else {"status": "ok", **result}

    def _call(self, connection: Connection, header: arguments.Header) -> Call:
        context = header.context
        evidence = Evidence(
            ancestry=connection.ancestry, env=context.env, meta=header.meta, as_agent=header.as_agent, cwd=context.cwd
        )
        return Call(
            bus=self._bus,
            connection=connection,
            evidence=evidence,
            name=header.sender,
            via=_VIA[header.confirm],
            key=header.idempotency_key,
        )


def _hand_over_if_removed(action: str) -> None:
    """Without its package the daemon can import no more. So it ends, once a client is there to start another."""
    if action not in ("hook", "attach") and not os.path.exists(__file__):
        log.warning("this daemon's package has been removed")
        signal.raise_signal(signal.SIGTERM)
        raise ConnectionResetError
