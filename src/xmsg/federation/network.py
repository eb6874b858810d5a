"""Frames to peers and their answers, over whichever link leads to each."""

import asyncio
import logging
from collections.abc import Awaitable, Callable, Sequence
from contextlib import AsyncExitStack, suppress
from functools import partial
from typing import TypeVar

from xmsg.bus.border import Border
from xmsg.core.errors import Code, Refusal, StorageError
from xmsg.core.pacing import Backoff
from xmsg.federation.addresses import port_in_use
from xmsg.federation.frames import Frame, Route
from xmsg.federation.links import Away, Link, LocalNode, NotSent, read_answer
from xmsg.federation.links.piped import Piped
from xmsg.federation.peers import Peer, Peers
from xmsg.settings.cards import fingerprint

log = logging.getLogger(__name__)

F = TypeVar("F", bound=Frame)
Receiver = Callable[[Peer, str, bytes], Awaitable[bytes]]

_DIRECT, _BROKER, _PIPED, _KEY = "direct link", "NATS link", "link over a command", "key"
_WARNING = "link"  # a fault that it carries on in spite of
_RETRIES = Backoff(first=0.5, longest=10.0)
_TIME_TO_START = 5.0  # that a question waits for links which are being made anew


class Network:
    def __init__(self, border: Border, peers: Peers, piped: Piped, on_fault: Callable[[str], None]) -> None:
        self._on_fault = on_fault
        self.faults: dict[str, str] = {}  # by the part that has one
        self._border, self._peers, self._piped = border, peers, piped
        self._links: dict[str, Link] = {}
        # Set once that link is up, or has failed to come up.
        self._settled = {kind: asyncio.Event() for kind in (_DIRECT, _BROKER, _PIPED)}

    async def run(self, receive: Receiver) -> None:
        """Keep up the links that the present settings and peers call for, until cancelled."""
        try:
            await self._keep(_KEY, lambda: self._run_links(receive))
        finally:
            self.unsettle()
            self.faults.clear()
            self._on_fault("")

    def unsettle(self) -> None:
        """The links are about to be made anew."""
        self._links.clear()
        for settled in self._settled.values():
            settled.clear()

    async def ask(self, peer: Peer, route: Route, frame: Frame, shape: type[F], seconds: float) -> F:
        """Raises Away, or the peer's Refusal."""
        try:
            async with asyncio.timeout(seconds):
                answer = await (await self._link_to(peer)).ask(peer, route, frame.body())
        except TimeoutError:
            raise Away(f"no answer came within {seconds:g} s") from None
        self._peers.contact(peer.name).heard()
        return read_answer(answer, shape)

    async def post(self, peer: Peer, route: Route, frame: Frame, shape: type[F]) -> F | None:
        """None if the frame waits at a broker. Raises Away, or Refusal."""
        answer = await (await self._link_to(peer)).post(peer, route, frame.body())
        return None if answer is None else read_answer(answer, shape)

    async def _link_to(self, peer: Peer) -> Link:
        kind = _PIPED if self._piped.carries(peer) else _kind(peer)
        if not self._settled[kind].is_set():
            with suppress(TimeoutError):
                async with asyncio.timeout(_TIME_TO_START):
                    await self._settled[kind].wait()
        if self._peers.get(peer.name) != peer:
            raise NotSent("its card has changed")
        if fault := self.faults.get(_card_of(peer)):
            raise NotSent(fault)
        if not (link := self._links.get(kind)):
            unset = "its card has no address, and `federation.nats` is not set here"
            raise NotSent(self.faults.get(_KEY) or self.faults.get(kind) or unset)
        return link

    async def _run_links(self, receive: Receiver) -> None:
        from xmsg.federation import keys

        settings = self._border.settings.federation
        key = keys.load(settings.key_file)
        self._peers.own_key = fingerprint(key.certificate)
        self._note(_KEY, "")
        peers = []
        for peer in self._peers:
            if peer.card.is_piped:
                continue
            try:
                keys.of_card(peer.card)
                peers.append(peer)
            except Refusal as refusal:
                self._note(_card_of(peer), _words(refusal))
        warn = partial(self._note, _WARNING)
        local = LocalNode(self._border, key, peers, receive, partial(self._came_up, peers=peers), warn)
        async with AsyncExitStack() as cleanup, asyncio.TaskGroup() as tasks:
            self._links[_PIPED] = self._piped
            tasks.create_task(self._keep(_PIPED, self._piped.run))
            self._settled[_PIPED].set()
            if port_in_use(settings, self._peers) or any(peer.card.addresses for peer in peers):
                from xmsg.federation.links.https import Https

                self._links[_DIRECT] = direct = Https(local)
                cleanup.push_async_callback(direct.close)
                tasks.create_task(self._keep(_DIRECT, direct.run))
            if settings.nats:
                tasks.create_task(self._keep(_BROKER, lambda: self._run_broker(local)))
            else:
                self._settled[_BROKER].set()

    async def _run_broker(self, local: LocalNode) -> None:
        try:
            from xmsg.federation.links.nats import Nats
        except ImportError:
            remedy = "Install xmsg with its `nats` extra, as `xmsg[nats]`."
            raise Refusal(Code.UNAVAILABLE, "`federation.nats` is set, but nats-py is missing.", remedy) from None
        self._links[_BROKER] = link = Nats(local)
        await link.run()

    async def _keep(self, part: str, run: Callable[[], Awaitable[None]]) -> None:
        """Run it again whenever it fails. Nothing that goes wrong here may stop local mail."""
        failures = 0
        while True:
            try:
                await run()
                fault = ""
            except Refusal as refusal:
                fault = _words(refusal)
            except StorageError as error:
                fault = _words(error.refusal)
            except Exception as error:
                log.exception("the %s failed", part)
                fault = f"The {part} failed: {type(error).__name__}. See the daemon's log."
            failures = failures + 1 if part in self.faults else 1  # with no fault on record, it worked in between
            self._note(part, fault)
            for kind, settled in self._settled.items():
                if part in (kind, _KEY):
                    settled.set()
            await asyncio.sleep(_RETRIES.after(failures))

    def _came_up(self, link: Link, peers: Sequence[Peer]) -> None:
        for kind in [kind for kind, known in self._links.items() if known is link]:
            self._note(kind, "")
            self._settled[kind].set()
            for peer in peers:
                if _kind(peer) == kind:
                    self._peers.contact(peer.name).greet()  # frames may have been lost meanwhile

    def _note(self, part: str, fault: str) -> None:
        if fault != self.faults.pop(part, ""):
            log.log(logging.WARNING if fault else logging.INFO, "%s", fault or f"the {part} works again")
        if fault:
            self.faults[part] = fault
        self._on_fault(" ".join(self.faults.values()))


def _kind(peer: Peer) -> str:
    return _DIRECT if peer.card.addresses else _BROKER


def _card_of(peer: Peer) -> str:
    return f"card of {peer.name}"


def _words(refusal: Refusal) -> str:
    return f"{refusal.detail} {refusal.remedy}"
