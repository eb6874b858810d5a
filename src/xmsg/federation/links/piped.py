"""The link over a command. One node runs the command and the other is called, and from then on they are alike.

Unlike the other links it outlasts changes to the peers, because a call that comes in is itself such a change.
"""

import asyncio
import logging
from collections import defaultdict
from collections.abc import Awaitable, Callable
from contextlib import suppress
from dataclasses import dataclass, field

from xmsg.core.errors import Code, Refusal, StorageError
from xmsg.core.pacing import Backoff
from xmsg.federation.frames import Route
from xmsg.federation.introductions import Introductions
from xmsg.federation.links import NotSent, far_end
from xmsg.federation.links.pipe import Cut, Pipe
from xmsg.federation.peers import Command, Peer, Peers

log = logging.getLogger(__name__)

_PAUSES = Backoff(first=0.5, longest=30.0)  # between two runs of a command
_STEADY = 10.0  # seconds; after a link that lasted this long, the pauses start from the first again
_TIME_TO_START = 5.0  # that a frame waits for a command's first run
_TIME_TO_RETRY = 1.5  # that a question waits for a command which failed last time


@dataclass(slots=True)
class _Line:
    """How things stand with one peer."""

    pipes: dict[Pipe, str] = field(default_factory=dict)  # each with the key at its other end. The newest is last
    fault: str = ""  # why its command last ended
    is_wanted: asyncio.Event = field(default_factory=asyncio.Event)  # cuts a pause short
    has_news: asyncio.Event = field(default_factory=asyncio.Event)  # a pipe has opened, or the command has ended


class Piped:
    def __init__(
        self, peers: Peers, introductions: Introductions, receive: Callable[[Peer, str, bytes], Awaitable[bytes]]
    ) -> None:
        self._peers, self._introductions, self._receive = peers, introductions, receive
        self._lines: defaultdict[str, _Line] = defaultdict(_Line)

    def carries(self, peer: Peer) -> bool:
        """A peer that is known by its card may have called, too."""
        return peer.card.is_piped or bool(self._lines[peer.name].pipes)

    async def run(self) -> None:
        async with asyncio.TaskGroup() as tasks:
            for peer in self._peers:
                if peer.command:
                    tasks.create_task(self._keep_calling(peer, peer.command))
            await asyncio.Future()

    async def ask(self, peer: Peer, route: Route, body: bytes) -> bytes:
        """Someone is waiting for this, so a command that is between two runs is run now."""
        line = self._lines[peer.name]
        if peer.command and line.fault and not line.pipes:
            line.is_wanted.set()
            await _news(line, _TIME_TO_RETRY)
        return await self.post(peer, route, body)

    async def post(self, peer: Peer, route: Route, body: bytes) -> bytes:
        line = self._lines[peer.name]
        if peer.command and not line.fault and not line.pipes:
            await _news(line, _TIME_TO_START)
        if line.pipes:
            return await next(reversed(line.pipes)).ask(route, body)
        if peer.command:
            raise NotSent(line.fault or f"`{peer.command.line}` is still starting")
        raise NotSent("it is that node which makes the link, and it has not")

    async def take_call(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        """Serve a node that has run `xmsg peer pipe` here, for as long as that lasts."""
        pipe = Pipe(reader, writer)
        with suppress(Cut):
            if peer := await self._introductions.welcome(pipe):
                await self._serve(peer, pipe)

    def retry(self, name: str) -> None:
        """The peer's command has just been seen to work."""
        self._lines[name].fault = ""
        self._lines[name].is_wanted.set()

    def peers_changed(self) -> None:
        for name, line in self._lines.items():
            peer = self._peers.get(name)
            for pipe, key in list(line.pipes.items()):
                if not peer or peer.card.key != key:
                    del line.pipes[pipe]
                    pipe.close()

    async def _keep_calling(self, peer: Peer, command: Command) -> None:
        line = self._lines[peer.name]
        line.fault = ""
        failures = 0
        clock = asyncio.get_running_loop().time
        while True:
            opened_at, fault = None, ""
            try:
                async with far_end.reached(command) as far:
                    await self._introductions.meet_again(far.pipe, peer)
                    opened_at, line.fault = clock(), ""
                    await self._serve(peer, far.pipe)
            except (Refusal, StorageError) as error:
                refusal = error.refusal if isinstance(error, StorageError) else error
                fault = f"{refusal.detail} {refusal.remedy}".removesuffix(".")
            if fault != line.fault:
                log.info("%s: %s", peer.name, fault)
            line.fault = fault
            line.has_news.set()
            line.is_wanted.clear()
            if opened_at is not None and clock() - opened_at > _STEADY:
                failures = 0
            await asyncio.sleep(_PAUSES.first)
            try:
                async with asyncio.timeout(_PAUSES.after(failures + 1) - _PAUSES.first):
                    await line.is_wanted.wait()
            except TimeoutError:  # a run that someone asked for does not lengthen the pauses
                failures += 1

    async def _serve(self, peer: Peer, pipe: Pipe) -> None:
        """Raises Cut."""

        async def receive(route: str, body: bytes) -> bytes:
            now = self._peers.get(peer.name)  # what it may do can have changed since it called
            if not now or now.card.key != peer.card.key:
                raise Refusal(Code.UNAVAILABLE, "That node's peers have just changed.", "Try again.")
            return await self._receive(now, route, body)

        line = self._lines[peer.name]
        line.pipes[pipe] = peer.card.key
        line.has_news.set()
        self._peers.contact(peer.name).greet()  # frames may have been lost meanwhile
        try:
            await pipe.serve(receive)
        finally:
            line.pipes.pop(pipe, None)


async def _news(line: _Line, seconds: float) -> None:
    line.has_news.clear()
    with suppress(TimeoutError):
        async with asyncio.timeout(seconds):
            await line.has_news.wait()
