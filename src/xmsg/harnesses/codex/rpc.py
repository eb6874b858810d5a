"""Calls to a Codex app-server: a shared one over its WebSocket, or a private one over its pipes."""

import asyncio
import itertools
import json
import os
import random
import signal
import time
from collections.abc import AsyncIterator, Awaitable, Callable, Mapping, Sequence
from contextlib import AsyncExitStack, asynccontextmanager, closing, suppress
from pathlib import Path
from typing import Any

from xmsg import __version__
from xmsg.bus.ports import Unreachable
from xmsg.core.errors import Json, quoted
from xmsg.harnesses.codex.home import Home
from xmsg.harnesses.records import dig, parse_row

# The shared server puts its first client's name on all of the person's model requests, as their originator, and later
# clients' names in the User-Agent. This name, the one that Codex uses for its own housekeeping, changes neither.
_CLIENT = {"name": "codex_app_server_daemon", "title": "xmsg", "version": __version__}
_GREETING_TIMEOUT = 5.0  # a healthy shared server takes 4 ms
_TIMEOUT = 30.0
_LONGEST_LINE = 64 * 1024 * 1024
_HUNG_UP = "it hung up"
_OVERLOADED = -32001
_FIRST_PAUSE, _LONGEST_PAUSE = 0.05, 1.0  # seconds before a call that met an overloaded server is made again


class Rejected(Unreachable):
    """The server answered with an error, so it has not done what was asked."""


class Server:
    """One connection, on which calls may overlap. A call that gets no answer raises ConnectionError."""

    def __init__(self, send: Callable[[str], Awaitable[None]], receive: Callable[[], Awaitable[bytes]]) -> None:
        self._send, self._receive = send, receive
        self._ids = itertools.count(1)
        # In both, None says that the connection has ended.
        self._answers: dict[int, asyncio.Queue[Json | None]] = {}
        self._news: asyncio.Queue[Json | None] = asyncio.Queue()
        self._reader = asyncio.create_task(self._read())

    @property
    def is_open(self) -> bool:
        return not self._reader.done()

    def close(self) -> None:
        self._reader.cancel()

    async def greet(self) -> None:
        await self.call("initialize", clientInfo=_CLIENT, capabilities={"experimentalApi": True})
        await self._send('{"method": "initialized"}')

    async def call(self, method: str, timeout: float = _TIMEOUT, /, **params: Any) -> Any:
        deadline, pause = time.monotonic() + timeout, _FIRST_PAUSE
        answer = await self._ask(method, params, timeout)
        while dig(answer, "error", "code") == _OVERLOADED and time.monotonic() < deadline:
            await asyncio.sleep(pause * random.uniform(0.5, 1))
            answer, pause = await self._ask(method, params, timeout), min(pause * 2, _LONGEST_PAUSE)
        if "error" in answer:
            raise Rejected(f"Codex turned down {method}: {quoted(str(dig(answer, 'error', 'message')), 200)}")
        return answer.get("result")

    async def _ask(self, method: str, params: Json, timeout: float) -> Json:
        if not self.is_open:
            raise ConnectionError(_HUNG_UP)
        number = next(self._ids)
        self._answers[number] = asyncio.Queue()
        try:
            async with asyncio.timeout(timeout):
                await self._send(json.dumps({"id": number, "method": method, "params": params}))
                return await _next(self._answers[number])
        except TimeoutError:
            raise ConnectionError(f"no answer to {method} within {timeout:.0f} s") from None
        finally:
            del self._answers[number]

    async def news(self) -> Json:
        """The next message that is no answer. A request, as for an approval, is for the person: never answer one."""
        return await _next(self._news)

    async def _read(self) -> None:
        try:
            with suppress(OSError, ValueError):  # the latter for a line that is too long
                while line := await self._receive():
                    message = parse_row(line) or {}
                    if "method" in message:
                        self._news.put_nowait(message)
                    elif isinstance(number := message.get("id"), int) and number in self._answers:
                        self._answers[number].put_nowait(message)
        finally:
            for waiting in (self._news, *self._answers.values()):
                waiting.put_nowait(None)


async def _next(messages: asyncio.Queue[Json | None]) -> Json:
    if (message := await messages.get()) is None:
        raise ConnectionError(_HUNG_UP)
    return message


@asynccontextmanager
async def shared(path: Path) -> AsyncIterator[Server]:
    """Connect to the server at this socket. Raises Unreachable."""
    import aiohttp

    async def receive() -> bytes:
        message = await socket.receive()
        return str(message.data).encode() if message.type is aiohttp.WSMsgType.TEXT else b""

    connector = aiohttp.UnixConnector(os.path.realpath(path))  # the link's own path may be too long for a socket
    # Leaving the session drops the connection at once.
    async with aiohttp.ClientSession(connector=connector) as session, AsyncExitStack() as stack:
        try:
            async with asyncio.timeout(_GREETING_TIMEOUT):
                socket = await session.ws_connect("http://localhost/", max_msg_size=_LONGEST_LINE)
                server = stack.enter_context(closing(Server(socket.send_str, receive)))
                await server.greet()
        except (OSError, aiohttp.ClientError) as error:
            raise Unreachable(f"Codex's shared server does not answer ({str(error) or 'timed out'})") from error
        yield server
        with suppress(OSError):
            async with asyncio.timeout(1):
                await socket.close()


def runnable(program: str) -> str:
    """The Codex that once held a thread, unless an upgrade has removed it."""
    return program if os.access(program, os.X_OK) else "codex"


@asynccontextmanager
async def private(
    home: Home, command: Sequence[str], env: Mapping[str, str] = os.environ, cwd: Path = Path("/")
) -> AsyncIterator[Server]:
    """Run a server for the length of the block. It shares its queue with every other Codex. Raises Unreachable."""

    async def send(text: str) -> None:
        requests.write(text.encode() + b"\n")
        await requests.drain()

    env = {**env, "CODEX_HOME": str(home.path)}
    async with AsyncExitStack() as stack:
        try:
            child = await asyncio.create_subprocess_exec(
                *command, "app-server", cwd=cwd, env=env, limit=_LONGEST_LINE, start_new_session=True,
                stdin=asyncio.subprocess.PIPE, stdout=asyncio.subprocess.PIPE, stderr=asyncio.subprocess.DEVNULL,
            )  # fmt: skip
            home.own_servers.add(child.pid)
            stack.callback(home.own_servers.discard, child.pid)
            stack.push_async_callback(_end, child)
            assert child.stdin
            assert child.stdout
            requests = child.stdin
            server = stack.enter_context(closing(Server(send, child.stdout.readline)))
            await server.greet()
        except OSError as error:
            raise Unreachable(f"`{command[0]} app-server` does not answer ({error.strerror or error})") from error
        yield server


async def _end(child: asyncio.subprocess.Process) -> None:
    """The end of its input makes it finish its writes and let go of its locks."""
    assert child.stdin
    child.stdin.close()
    try:
        with suppress(TimeoutError):
            async with asyncio.timeout(_GREETING_TIMEOUT):
                await child.wait()
    finally:
        if child.returncode is None:
            with suppress(ProcessLookupError):
                os.killpg(child.pid, signal.SIGKILL)
