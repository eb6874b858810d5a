"""Reads the daemon's events once, for all tabs, and never waits for any of them.

A tab starts from a snapshot and then follows events. Each event holds the whole of what changed, so one that is older
than the snapshot does no harm. A tab that falls too far behind loses its backlog and gets a new snapshot.
"""

import asyncio
import time
from collections import deque
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field

from xmsg.client.errors import Refused, no_daemon
from xmsg.core.envelope import utc
from xmsg.core.errors import Json
from xmsg.hud.line import Daemon

BACKLOG = 2000  # events
_RECENT = 200  # messages in a snapshot
_REFUSALS = 50  # the daemon keeps none, so these are all that a new tab can learn of
_GATHER = 0.03  # seconds: a burst goes out as one frame
_FIRST_RETRY, _SLOWEST_RETRY = 0.2, 2.0  # seconds
_PULSE = 2.0  # seconds between two checks that the daemon answers
_PATIENCE = 8.0  # seconds without an answer, after which the page says so
_SILENCE = no_daemon("The daemon does not answer.", "It may be suspended or overloaded. This page recovers by itself.")


@dataclass(eq=False, slots=True)
class Tab:
    backlog: list[Json] = field(default_factory=list)
    needs_snapshot: bool = True
    news: asyncio.Event = field(default_factory=asyncio.Event)

    def tell(self, event: Json) -> None:
        if len(self.backlog) >= BACKLOG:
            self.start_over()
        elif not self.needs_snapshot:
            self.backlog.append(event)
            self.news.set()

    def start_over(self) -> None:
        self.backlog, self.needs_snapshot = [], True
        self.news.set()


class Feed:
    def __init__(self, daemon: Daemon, *, is_demo: bool) -> None:
        self._daemon, self._is_demo = daemon, is_demo
        self._tabs: set[Tab] = set()
        self._refusals: deque[Json] = deque(maxlen=_REFUSALS)
        self._standing: Json | Refused | None = None  # the daemon's switches, or why it is away
        self._is_silent = False

    async def run(self) -> None:
        await asyncio.gather(self._follow_events(), self._check_pulse())

    async def _check_pulse(self) -> None:
        """A daemon that is suspended keeps its connections open, so only a call can tell."""
        while True:
            await asyncio.sleep(_PULSE)
            alarm = asyncio.get_running_loop().call_later(_PATIENCE, self._set_silent, True)
            with suppress(Refused):  # the stream of events tells of that
                await self._daemon.call("whoami")
            alarm.cancel()
            self._set_silent(False)

    def _set_silent(self, is_silent: bool) -> None:
        if is_silent != self._is_silent:
            self._is_silent = is_silent
            for tab in self._tabs:
                tab.start_over()

    async def _follow_events(self) -> None:
        pause = _FIRST_RETRY
        while True:
            try:
                async with self._daemon.open("events") as (switches, line):
                    self._stand(switches)
                    pause = _FIRST_RETRY
                    while True:
                        self._pass_on(await line.receive())
            except Refused as refused:
                self._stand(refused)
            await asyncio.sleep(pause)
            pause = min(2 * pause, _SLOWEST_RETRY)

    @contextmanager
    def watching(self) -> Iterator[Tab]:
        self._tabs.add(tab := Tab())
        try:
            if self._standing or self._is_silent:
                tab.start_over()
            yield tab
        finally:
            self._tabs.remove(tab)

    async def next_events(self, tab: Tab) -> list[Json]:
        await tab.news.wait()
        await asyncio.sleep(_GATHER)
        tab.news.clear()
        if not tab.needs_snapshot:
            events, tab.backlog = tab.backlog, []
            return events
        tab.needs_snapshot = False
        if self._is_silent:
            return [{**_away(_SILENCE), "is_silent": True}]
        if isinstance(self._standing, Refused):
            return [_away(self._standing)]
        try:
            return [await self._snapshot(self._standing or {})]
        except Refused as refused:
            asyncio.get_running_loop().call_later(_SLOWEST_RETRY, tab.start_over)
            return [_away(refused)]

    async def _snapshot(self, switches: Json) -> Json:
        call, refusals = self._daemon.call, list(self._refusals)
        you = await call("whoami")
        listing = await call("list", node=switches["node"], parked=True)  # other nodes may be slow: the page asks
        return {
            "event": "snapshot",
            "demo": self._is_demo,
            "switches": switches,
            "you": you,
            "recipients": listing["recipients"],
            "log": await call("log", limit=_RECENT),
            "refusals": refusals,
        }

    def _stand(self, standing: Json | Refused) -> None:
        if str(standing) != str(self._standing):
            self._standing = standing
            for tab in self._tabs:
                tab.start_over()

    def _pass_on(self, event: Json) -> None:
        if event["event"] == "switches":
            if isinstance(self._standing, dict) and self._standing["node"] != event["node"]:
                self._stand(event)  # every address has changed
            self._standing = event
        elif event["event"] == "refused":
            self._refusals.append(event := {**event, "at": utc(time.time())})
        for tab in self._tabs:
            tab.tell(event)


def _away(refused: Refused) -> Json:
    return {"event": "away", **refused.frame}
