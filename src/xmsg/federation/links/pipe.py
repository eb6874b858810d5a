"""Frames both ways over one stream of bytes. Either end may ask, and many questions may be open at once.

? NUMBER ROUTE JSON     a frame
= NUMBER JSON           the answer to it
(an empty line)         a sign of life, since a stream that is cut need not end
"""

import asyncio
import itertools
import json
import re
from collections.abc import Awaitable, Callable

from xmsg.core.errors import Code, Refusal, quoted
from xmsg.federation.frames import LARGEST_FRAME, Route
from xmsg.federation.links import Away

SILENCE = 45.0  # seconds without a byte, after which the stream counts as cut
_LONGEST_ANSWER = 120.0  # seconds
_MOST_QUESTIONS = 64  # that are worked on at once; the rest wait in the stream
_LONGEST_LINE = LARGEST_FRAME + 64
_READ_SIZE = 1 << 16
_QUESTION = re.compile(rb"\? (\d{1,18}) ([a-z/_]{1,32}) ")
_ANSWER = re.compile(rb"= (\d{1,18}) ")

Receiver = Callable[[str, bytes], Awaitable[bytes]]  # a route and a frame in, the answer out. Raises Refusal


class Cut(Away):
    """The stream is of no more use."""


class Ended(Cut):
    """The other end has closed it."""

    def __init__(self) -> None:
        super().__init__("the link was cut")


class Pipe:
    def __init__(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter, silence: float = SILENCE) -> None:
        self._reader, self._writer, self._silence = reader, writer, silence
        self._unread = bytearray()
        self._numbers = itertools.count(1)
        self._answers: dict[int, asyncio.Future[bytes | None]] = {}  # None if the stream was cut first
        self._room = asyncio.Semaphore(_MOST_QUESTIONS)

    async def read_line(self) -> bytes:
        """Raises Cut."""
        searched = 0
        while (end := self._unread.find(b"\n", searched)) < 0:
            searched = len(self._unread)
            if searched > _LONGEST_LINE:
                raise Cut(f"it sent a line of over {LARGEST_FRAME} bytes")
            self._unread += await self._read()
        line = bytes(self._unread[:end])
        del self._unread[: end + 1]
        return line

    async def write_line(self, line: bytes) -> None:
        """A failure is left for the reading side to find."""
        if self._writer.is_closing():
            return
        self._writer.write(line + b"\n")
        try:
            await self._writer.drain()
        except OSError:
            self.close()

    async def ask(self, route: Route, body: bytes) -> bytes:
        """Only while `serve` runs. Raises Away, or Refusal."""
        if len(body) > LARGEST_FRAME:
            raise Refusal(Code.TOO_LARGE, f"A frame is over {LARGEST_FRAME} bytes.", "Send less at a time.")
        number = next(self._numbers)
        self._answers[number] = asyncio.get_running_loop().create_future()
        try:
            async with asyncio.timeout(_LONGEST_ANSWER):
                await self.write_line(b"? %d %s %s" % (number, route.encode(), body))
                answer = await self._answers[number]
        except TimeoutError:
            raise Away("it does not answer") from None
        finally:
            del self._answers[number]
        if answer is None:
            raise Ended
        return answer

    async def serve(self, receive: Receiver) -> None:
        """Answer the other end's questions, and take its answers, until that raises Cut."""
        tasks = {asyncio.create_task(self._show_life())}
        try:
            while True:
                line = await self.read_line()
                if question := _QUESTION.match(line):
                    await self._room.acquire()
                    number, route, body = question[1], question[2].decode(), line[question.end() :]
                    task = asyncio.create_task(self._answer(number, receive, route, body))
                    tasks.add(task)
                    task.add_done_callback(tasks.discard)
                elif answer := _ANSWER.match(line):
                    self._settle(int(answer[1]), line[answer.end() :])
                elif line:
                    raise Cut(f"something other than xmsg wrote {quoted(line[:200].decode(errors='replace'))} to it")
        finally:
            self.close()
            for task in tasks:
                task.cancel()

    def close(self) -> None:
        if not self._writer.is_closing():
            self._writer.transport.abort()
        for number in self._answers:
            self._settle(number, None)

    async def _read(self) -> bytes:
        try:
            async with asyncio.timeout(self._silence):
                data = await self._reader.read(_READ_SIZE)
        except TimeoutError:
            raise Cut(f"nothing came over the link for {self._silence:g} s") from None
        except OSError:
            raise Ended from None
        if not data:
            raise Ended
        return data

    async def _answer(self, number: bytes, receive: Receiver, route: str, body: bytes) -> None:
        try:
            try:
                answer = await receive(route, body)
            except Refusal as refusal:
                answer = json.dumps(refusal.frame()).encode()
            await self.write_line(b"= %s %s" % (number, answer))
        finally:
            self._room.release()

    def _settle(self, number: int, answer: bytes | None) -> None:
        awaited = self._answers.get(number)
        if awaited and not awaited.done():
            awaited.set_result(answer)

    async def _show_life(self) -> None:
        while True:
            await asyncio.sleep(self._silence / 3)
            await self.write_line(b"")
