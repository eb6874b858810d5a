"""One client's connection: lines in, lines out, and limits so that no client can hurt another."""

import asyncio
import json
import select
from collections.abc import Awaitable, Callable
from functools import cached_property

from xmsg.core.errors import Code, Json, Refusal
from xmsg.core.messages import Process
from xmsg.system import credentials, processes

LONGEST_LINE = 8 * 1024 * 1024  # room for the largest text that the settings allow, escaped as JSON
_WRITE_TIMEOUT = 10.0
_ONE_LINE = "Send one JSON object on each line."

to_json = json.JSONEncoder(ensure_ascii=False, separators=(",", ":")).encode


class Connection:
    def __init__(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        self.on_hang_up: list[Callable[[], object]] = []
        self.is_gone = False
        self.pid = credentials.peer_pid(writer)
        self._reader, self._writer = reader, writer
        self._is_skipping = False

    @cached_property
    def ancestry(self) -> tuple[Process, ...]:
        return processes.ancestry(self.pid or 0)

    async def read_line(self) -> bytes | None:
        """None at the end. Refuses a line that is too long as soon as that is plain, and then skips the rest of it."""
        while True:
            try:
                line = await self._reader.readuntil(b"\n")
            except asyncio.IncompleteReadError as end:
                return None if self._is_skipping else end.partial or None
            except asyncio.LimitOverrunError as overrun:
                await self._reader.readexactly(overrun.consumed)
                if self._is_skipping:
                    continue
                self._is_skipping = True
                detail = f"A line is longer than {LONGEST_LINE} bytes."
                raise Refusal(Code.TOO_LARGE, detail, "Put the text in a file, and send its path.") from None
            except OSError:
                return None
            was_skipping, self._is_skipping = self._is_skipping, False
            if not was_skipping and not line.isspace():
                return line

    async def receive(self) -> Json | None:
        if (line := await self.read_line()) is None:
            return None
        try:
            frame = json.loads(line)
        except RecursionError:
            raise Refusal(Code.BAD_REQUEST, "The JSON is nested too deeply.", _ONE_LINE) from None
        except MemoryError:
            raise Refusal(Code.TOO_LARGE, "The JSON needs more memory than the daemon has.", _ONE_LINE) from None
        except ValueError as error:
            raise Refusal(Code.BAD_REQUEST, f"The line is not JSON in UTF-8: {error}.", _ONE_LINE) from None
        if not isinstance(frame, dict):
            raise Refusal(Code.BAD_REQUEST, "The line is JSON, but not an object.", _ONE_LINE)
        return frame

    async def send(self, frame: Json) -> None:
        await self.write(f"{to_json(frame)}\n")

    async def write(self, text: str) -> None:
        """Returns once the kernel has it all. Raises ConnectionError if the client has gone or does not read."""
        transport = self._writer.transport
        if not transport.is_closing():
            transport.write(text.encode(errors="replace"))
        if transport.get_write_buffer_size():
            try:
                async with asyncio.timeout(_WRITE_TIMEOUT):
                    await self._writer.drain()
            except TimeoutError:
                transport.abort()
        if transport.is_closing():
            raise ConnectionResetError("the client has gone, or does not read")

    def streams(self) -> tuple[asyncio.StreamReader, asyncio.StreamWriter]:
        """For an operation that goes on in a protocol of its own, and so uses the connection up."""
        return self._reader, self._writer

    def close(self) -> None:
        self._writer.transport.abort()

    def notice_hang_up(self) -> None:
        """A client that has only shut its sending side, as `socat` does, still waits for its answer."""
        if not self._writer.transport.is_closing():
            poll = select.poll()
            poll.register(self._writer.get_extra_info("socket"), select.POLLHUP)
            if not poll.poll(0):
                return
        self.is_gone = True
        for callback in self.on_hang_up:
            callback()


class Protocol(asyncio.StreamReaderProtocol):
    """Streams that also tell of a hang-up while nobody is reading, so that a wait ends with its client."""

    def __init__(self, on_connection: Callable[[Connection], Awaitable[None] | None]) -> None:
        self._connection: Connection | None = None
        self._lines = asyncio.StreamReader(LONGEST_LINE)

        def connected(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> Awaitable[None] | None:
            writer.transport.set_write_buffer_limits(0)  # so that drain() waits for the last byte
            self._connection = Connection(reader, writer)
            return on_connection(self._connection)

        super().__init__(self._lines, connected)

    def eof_received(self) -> bool | None:
        keep_open = super().eof_received()
        if self._connection:
            self._connection.notice_hang_up()
        return keep_open

    def connection_lost(self, exc: Exception | None) -> None:
        super().connection_lost(None)  # as an end, not an error, so that lines already received are still read
        if self._connection:
            self._connection.notice_hang_up()
