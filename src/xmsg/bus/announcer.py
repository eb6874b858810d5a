"""Runs `notify_command` once for each need, also across restarts."""

import asyncio
import json
import logging

from xmsg.bus.context import Context
from xmsg.bus.needs import Need
from xmsg.core.errors import StorageError
from xmsg.core.escaping import plain_title
from xmsg.system import commands

log = logging.getLogger(__name__)


class Announcer:
    def __init__(self, context: Context) -> None:
        self._context = context
        self._needs: list[Need] = []
        self._changed = asyncio.Event()

    def needs_changed(self, needs: list[Need]) -> None:
        self._needs = needs
        self._changed.set()

    async def run(self) -> None:
        while True:
            await self._changed.wait()
            self._changed.clear()
            try:
                while self._context.settings.notify_command and (need := self._next()):
                    await self._announce(need)
            except StorageError as error:
                log.warning("`notify_command` is put off: %s", error)

    def _next(self) -> Need | None:
        """The first need that is yet to be announced. One that has gone is forgotten, so it is news if it returns."""
        announced = self._announced() & {need.id for need in self._needs}
        self._store(announced)
        return next((need for need in self._needs if need.id not in announced), None)

    async def _announce(self, need: Need) -> None:
        """It is noted only once its command has ended, so that a restart skips none."""
        address = self._context.show(need.party.address)
        line = f"{plain_title(need.party.title) or address}: {plain_title(need.reason, 300)}"
        variables = {"XMSG_NEED": need.kind.value, "XMSG_ADDRESS": address}
        await commands.feed(self._context.settings.notify_command, line, variables)
        self._store(self._announced() | {need.id})

    def _announced(self) -> set[str]:
        return set(json.loads(self._context.store.fact("announced") or "[]"))

    def _store(self, announced: set[str]) -> None:
        if announced != self._announced():
            self._context.store.set_fact("announced", json.dumps(sorted(announced)))
