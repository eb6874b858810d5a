"""Looking at the holder of an offer: its record, and whether it is done. No fault of an adapter's gets past here."""

import asyncio
import logging
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from dataclasses import dataclass

from xmsg.bus.adapters import Adapters
from xmsg.bus.context import Context
from xmsg.bus.directory import Directory
from xmsg.bus.ports import Follower, Trace, Unreachable
from xmsg.bus.sessions import Sessions
from xmsg.core.addresses import Status
from xmsg.core.errors import Refusal, StorageError
from xmsg.core.messages import Message, Offer, Turn
from xmsg.system import processes

log = logging.getLogger(__name__)

GRACE = 1.5  # seconds by which a live harness's record may lag behind what the harness did; 0.1 is usual
_LONGEST_CALL = 60.0  # seconds, after which an adapter is taken to hang


@dataclass(slots=True)
class _Track:
    attempt: tuple[int, Offer]  # the number alone comes round again after a failed commit
    follower: Follower | None = None
    done_since: float | None = None


class Followers:
    def __init__(self, context: Context, adapters: Adapters, sessions: Sessions, directory: Directory) -> None:
        self._clock = context.clock
        self._adapters = adapters
        self._sessions = sessions
        self._directory = directory
        self._tracks: dict[str, _Track] = {}  # by message id
        self._logged: set[tuple[str, type[Exception]]] = set()

    async def read(self, message: Message, offer: Offer) -> Trace:
        """Catch up with the record, from where the last read of this offer ended. Raises Unreachable."""
        track = self._track(message, offer)
        async with self.asking(offer.adapter):
            if not track.follower:
                track.follower = self._adapters.named(offer.adapter).follow(message.id, offer)
            return await track.follower.read()

    async def read_once(self, message: Message, offer: Offer) -> Trace:
        """For a message that is no longer followed. Raises Unreachable."""
        async with self.asking(offer.adapter):
            return await self._adapters.named(offer.adapter).follow(offer.lead or message.id, offer).read()

    @asynccontextmanager
    async def asking(self, adapter: str) -> AsyncIterator[None]:
        """Whatever goes wrong in a call of this adapter is raised as Unreachable, which proves nothing."""
        try:
            async with asyncio.timeout(_LONGEST_CALL):
                yield
        except (Unreachable, StorageError):
            raise
        except Exception as error:
            is_foreseen = isinstance(error, Refusal | OSError)
            if not is_foreseen and (adapter, type(error)) not in self._logged:  # it is asked again each second
                self._logged.add((adapter, type(error)))
                log.exception("the %s adapter failed", adapter)
            raise Unreachable(f"xmsg's {adapter} adapter failed: {type(error).__name__}") from error

    def done_for(self, message: Message, offer: Offer) -> float | None:
        """For how many seconds the holder has been in no turn that could show the message; None while it is in one."""
        if not lives(offer):
            return float("inf")
        track = self._track(message, offer)
        if not self._is_done(offer):
            track.done_since = None
            return None
        now = self._clock.steady()
        if track.done_since is None:
            track.done_since = now
        return now - track.done_since

    def is_over(self, message: Message, offer: Offer, after: float = GRACE) -> bool:
        """Whether the holder has been done for that long, and so its record has caught up."""
        seconds = self.done_for(message, offer)
        return seconds is not None and seconds >= after

    def count_anew(self, message: Message, offer: Offer) -> None:
        """The time for which the holder has been idle so far says nothing."""
        self._track(message, offer).done_since = None

    def is_gone(self, offer: Offer) -> bool:
        """Its holder has exited, or has moved to another conversation."""
        is_listed = self._sessions.holder(offer) or self._sessions.is_expected(offer.holder)
        return not (is_listed and lives(offer))

    def message_changed(self, message: Message) -> None:
        is_followed = message.offer and (message.is_open or message.turn not in (Turn.NONE, Turn.ENDED))
        if not is_followed:
            self._tracks.pop(message.id, None)

    def _is_done(self, offer: Offer) -> bool:
        if offer.holder.child:
            return self._directory.taker(offer.holder) != offer.holder
        if session := self._sessions.holder(offer):
            return session.info.status is Status.IDLE and not session.is_suspended
        return not self._sessions.is_expected(offer.holder)

    def _track(self, message: Message, offer: Offer) -> _Track:
        track = self._tracks.get(message.id)
        if not track or track.attempt != (message.attempts, offer):
            track = self._tracks[message.id] = _Track((message.attempts, offer))
        return track


def lives(offer: Offer) -> bool:
    return bool(offer.process and processes.is_alive(offer.process))
