"""Serves agent.sock: a frame in, an answer out, one at a time on each connection."""

import asyncio
import json
import logging
import os
import resource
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

_FULL_TIMEOUT = 5.0  # seconds without room, after which clients are refused
_RETRY = 0.02
_VIA = {"write": Via.WRITE, "ack": Via.ACK, "record": Via.TOOL}
_HEADER = [field.alias or name for name, field in arguments.Header.model_fields.items()]


class Server:
    def __init__(self, bus: Bus, more_operations: Mapping[str, Operation]) -> None:
        self._bus = bus
        self._connections: set[Connection] = set()
        self._clients = 0  # those, and the ones being set up
        self._one_left = asyncio.Event()
        self._operations = {**OPERATIONS, "mcp": Operation(arguments.Mcp, mcp.mcp), **more_operations}

    async def run(self, listener: socket.socket) -> None:
        listener.setblocking(False)
        async with asyncio.TaskGroup() as tasks:
            try:
                while True:
                    client = await self._accept(listener)
                    self._clients += 1
                    tasks.create_task(self._serve(client))
            finally:
                listener.close()
                for connection in self._connections:  # an MCP session can outlive its cancellation, but not this
                    connection.close()

    async def _accept(self, listener: socket.socket) -> socket.socket:
        """The next client that there is room for. Out of files, asyncio's own server takes a handful each second."""
        deadline = asyncio.get_running_loop().time() + _FULL_TIMEOUT
        while True:
            try:
                client, _ = listener.accept()
            except BlockingIOError:
                await _readable(listener)
                continue
            except OSError:  # out of files all the same
                await asyncio.sleep(_RETRY)
                continue
            with suppress(TimeoutError):
                async with asyncio.timeout_at(deadline):
                    while self._is_full():
                        self._one_left.clear()
                        await self._one_left.wait()
                return client
            detail = f"The daemon has {self._clients} connections open, which is all that it may."
            refusal = Refusal(Code.UNAVAILABLE, detail, "End the program that keeps them open, or raise `ulimit -n`.")
            with client, suppress(OSError):
                client.send(json.dumps(refusal.frame()).encode() + b"\n")

    def _is_full(self) -> bool:
        """Half of the daemon's files are for its own work."""
        return self._clients >= resource.getrlimit(resource.RLIMIT_NOFILE)[0] % 2**63 // 2

    async def _serve(self, client: socket.socket) -> None:
        made: list[Connection] = []
        await asyncio.get_running_loop().connect_accepted_socket(lambda: Protocol(made.append), client)
        self._connections.add(connection := made[0])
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
            self._clients -= 1
            self._one_left.set()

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
        return None if result is None else {"status": "ok", **call.presented(result)}

    def _call(self, connection: Connection, header: arguments.Header) -> Call:
        context = header.context
        evidence = Evidence(
            ancestry=connection.ancestry,
            env=context.env,
            meta=header.meta,
            as_agent=header.as_agent,
            cwd=context.cwd,
            environ=context.environ,
        )
        return Call(
            bus=self._bus,
            connection=connection,
            evidence=evidence,
            name=header.sender,
            via=_VIA[header.confirm],
            key=header.idempotency_key,
        )


async def _readable(listener: socket.socket) -> None:
    """Not `sock_accept`, which logs an error if it is cancelled just as a client comes."""
    loop, ready = asyncio.get_running_loop(), asyncio.Event()
    loop.add_reader(listener, ready.set)
    try:
        await ready.wait()
    finally:
        loop.remove_reader(listener)


def _hand_over_if_removed(action: str) -> None:
    """Without its package the daemon can import no more. So it ends, once a client is there to start another."""
    if action not in ("hook", "attach") and not os.path.exists(__file__):
        log.warning("this daemon's package has been removed")
        signal.raise_signal(signal.SIGTERM)
        raise ConnectionResetError
