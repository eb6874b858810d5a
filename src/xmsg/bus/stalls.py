"""Timing obstacles: a request is `Stalled` once the same kind of obstacle has held it up for `blocked_after`."""

import asyncio
from contextlib import suppress
from typing import NamedTuple

from xmsg.bus.context import Context
from xmsg.bus.ledger import Ledger
from xmsg.core.errors import StorageError
from xmsg.core.lifecycle import Stalled
from xmsg.core.messages import Message
from xmsg.core.obstacles import Asker, ObstacleKind


class _Timer(NamedTuple):
    kind: ObstacleKind
    handle: asyncio.TimerHandle


class Stalls:
    def __init__(self, context: Context, ledger: Ledger) -> None:
        self._context = context
        self._ledger = ledger
        self._timers: dict[str, _Timer] = {}  # by message id

    def watch(self, message: Message) -> None:
        """Keep a timer running for as long as it has an obstacle that is yet to be told of."""
        kind = _untold(message)
        timer = self._timers.get(message.id)
        if timer and timer.kind is not kind:
            self._timers.pop(message.id).handle.cancel()
        if kind and message.id not in self._timers:
            delay = self._context.settings.blocked_after
            handle = asyncio.get_running_loop().call_later(delay, self._stalled, message.id)
            self._timers[message.id] = _Timer(kind, handle)

    def watch_all(self) -> None:
        """Timers do not outlive a daemon, and what one did may have been rolled back."""
        for message in self._context.store.messages.obstructed(list(ObstacleKind)):
            self.watch(message)

    def _stalled(self, message_id: str) -> None:
        timer = self._timers.pop(message_id)
        with suppress(StorageError):  # the sweep tries again
            message = self._context.store.messages.get(message_id)
            if message and _untold(message) is timer.kind:
                self._ledger.apply(message_id, Stalled())


def _untold(message: Message) -> ObstacleKind | None:
    obstacle = message.obstacle
    if not (obstacle and message.is_pending) or obstacle.meaning.asker is Asker.NOTHING:
        return None
    return obstacle.kind if obstacle.kind is not message.told else None
