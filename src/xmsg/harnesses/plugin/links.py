"""The attached plugins, and waiting for one that is about to attach."""

import asyncio
from collections.abc import Callable
from contextlib import suppress
from typing import TypeVar

from xmsg.core.messages import Process
from xmsg.harnesses.plugin.frames import Feature
from xmsg.harnesses.plugin.link import Link
from xmsg.system import processes

T = TypeVar("T")

_RETURN = 5.0  # seconds after the daemon starts within which a live plugin is expected back


class Links:
    def __init__(self) -> None:
        self.all: list[Link] = []  # newest first: a reloaded plugin may attach before the old one has gone
        self._changed = asyncio.Event()
        self._expected_by = processes.uptime() + _RETURN

    def return_time_left(self) -> float:
        return max(0, self._expected_by - processes.uptime())

    def changed(self) -> None:
        self._changed.set()
        self._changed = asyncio.Event()

    async def until(self, look: Callable[[], T | None], seconds: float) -> T | None:
        """What `look` finds now, or after some change within that time."""
        with suppress(TimeoutError):
            async with asyncio.timeout(seconds):
                while look() is None:
                    await self._changed.wait()
        return look()

    def of(self, harness: str, process: Process | None) -> Link | None:
        return next((link for link in self.all if (link.harness.name, link.process) == (harness, process)), None)

    def able(self, harness: str, feature: Feature) -> list[Link]:
        return [link for link in self.all if link.harness.name == harness and feature in link.features]

    def holding(self, harness: str, conversation: str) -> list[Link]:
        return [link for link in self.all if link.harness.name == harness and conversation in link.sessions]
