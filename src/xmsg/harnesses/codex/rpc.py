"""Calls to a Codex app-server: the shared one over its WebSocket, or a private one over its pipes."""

import asyncio
import json
import os
import signal
from collections.abc import AsyncIterator, Awaitable, Callable, Sequence
from contextlib import AsyncExitStack, asynccontextmanager, suppress
from typing import Any

from xmsg import __version__
from xmsg.bus.ports import Unreachable
from xmsg.core.errors import Json, quoted
from xmsg.harnesses.codex.home import Home
from xmsg.harnesses.records import dig, parse_row

# The shared server puts its first client's name on all of the person's model requests, as their originator, and later
# clients' names in the User-Agent. This name, the one that Codex uses for its own housekeeping, changes neither.
_CLIENT = {"name": "codex_app_server_daemon", "title": "xmsg", "version": __version__}
_GREETING_PATIENCE = 5.0  # a healthy shared server takes 4 ms
_PATIENCE = 30.0
_LONGEST_LINE = 64 * 1024 * 1024


class Rejected(Unreachable):
    """The server answered with an error, so it has not done what was asked."""


class Server:
    """One connection, for one task at a time. A call that gets no answer raises ConnectionError."""

    def __init__(self, send: Callable[[str], Awaitable[None]], receive: Callable[[], Awaitable[bytes]]) -> None:
        self._send, self._receive = send, receive
        self._last_id = 0

    async def call(self, method: str, patience: float = _PATIENCE, /, **params: Any) -> Any:
        try:
            async with asyncio.timeout(patience):
                asked = await self.ask(method, **params)
                while "method" in (answer := await self.receive()) or answer.get("id") != asked:
                    pass
        except TimeoutError:
            raise ConnectionError(f"no answer to {method} within {patience:.0f} s") from None
        if "error" in answer:
            raise Rejected(f"Codex turned down {method}: {quoted(str(dig(answer, 'error', 'message')), 200)}")
        return answer.get("result")

    async def ask(self, method: str, /, **params: Any) -> int:
        """Send a request without waiting for its answer."""
        self._last_id += 1
        await self._send(json.dumps({"id": self._last_id, "method": method, "params": params}))
        return self._last_id

    async def receive(self) -> Json:
        """The next message. Requests, such as for an approval, are for the person's own client: never answer one."""
        if not (line := await self._receive()):
            raise ConnectionError("it hung up")
        return parse_row(line) or {}

    async def greet(self, patience: float) -> "Server":
        await self.call("initialize", patience, clientInfo=_CLIENT, capabilities={"experimentalApi": True})
        await self._send('{"method": "initialized"}')
        return self


@asynccontextmanager
async def shared(home: Home) -> AsyncIterator[Server]:
    """Connect to the server that Codex's terminals share. Raises Unreachable."""
    import aiohttp

    async def receive() -> bytes:
        message = await socket.receive()
        return str(message.data).encode() if message.type is aiohttp.WSMsgType.TEXT else b""

    connector = aiohttp.UnixConnector(os.path.realpath(home.socket))  # the link's own path may be too long for a socket
    async with aiohttp.ClientSession(connector=connector) as session:  # leaving it drops the connection at once
        try:
            async with asyncio.timeout(_GREETING_PATIENCE):
                socket = await session.ws_connect("http://localhost/", max_msg_size=_LONGEST_LINE)
                server = await Server(socket.send_str, receive).greet(_PATIENCE)
        except (OSError, aiohttp.ClientError) as error:
            raise Unreachable(f"Codex's shared server does not answer ({str(error) or 'timed out'})") from error
        yield server
        with suppress(OSError):
            async with asyncio.timeout(1):
                await socket.close()


@asynccontextmanager
async def private(home: Home, command: Sequence[str], path: str = "") -> AsyncIterator[Server]:
    """Run a server for the length of the block. It shares its queue with every other Codex. Raises Unreachable."""

    async def send(text: str) -> None:
        requests.write(text.encode() + b"\n")
        await requests.drain()

    env = {**os.environ, "CODEX_HOME": str(home.path), **({"PATH": path} if path else {})}
    async with AsyncExitStack() as stack:
        try:
            child = await asyncio.create_subprocess_exec(
                *command, "app-server", cwd="/", env=env, limit=_LONGEST_LINE, start_new_session=True,
                stdin=asyncio.subprocess.PIPE, stdout=asyncio.subprocess.PIPE, stderr=asyncio.subprocess.DEVNULL,
            )  # fmt: skip
            home.own_servers.add(child.pid)
            stack.callback(home.own_servers.discard, child.pid)
            stack.push_async_callback(_end, child)
            assert child.stdin
            assert child.stdout
            requests = child.stdin
            server = await Server(send, child.stdout.readline).greet(_PATIENCE)
        except OSError as error:
            raise Unreachable(f"`{command[0]} app-server` does not answer ({error.strerror or error})") from error
        yield server


async def _end(child: asyncio.subprocess.Process) -> None:
    """The end of its input makes it finish its writes and let go of its locks."""
    assert child.stdin
    child.stdin.close()
    try:
        with suppress(TimeoutError):
            async with asyncio.timeout(_GREETING_PATIENCE):
                await child.wait()
    finally:
        if child.returncode is None:
            with suppress(ProcessLookupError):
                os.killpg(child.pid, signal.SIGKILL)
