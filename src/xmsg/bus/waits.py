"""Calls that wait for mail or for replies.

A wait looks again, at once, whenever a message or a session that concerns it changes. So it has taken its reply before
the courier wakes, which is why a reply goes to the waiting call or becomes a turn, and never both.
"""

import asyncio
from collections import defaultdict
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field

from xmsg.bus.context import Context
from xmsg.bus.directory import Directory
from xmsg.bus.ledger import Ledger
from xmsg.bus.pickups import Pickup, Pickups
from xmsg.bus.sessions import Sessions
from xmsg.core.addresses import USER, Address, Status
from xmsg.core.errors import Refusal
from xmsg.core.messages import FINAL, PARKED_ELSEWHERE, Ended, Message, State, Turn

_MOST_TELLING_FIRST = (
    *(Ended.STOPPED, Ended.TIMEOUT, Ended.DEADLOCK, Ended.HELD, Ended.FAILED, Ended.EXITED),
    *(Ended.MAIL, Ended.TURN_ENDED, Ended.REPLY),
)


@dataclass(eq=False, slots=True)
class _Wait:
    pickup: Pickup
    pending: dict[str, Address] | None  # the unsettled messages and whom each went to; None waits for any mail
    endings: dict[str, Ended] = field(default_factory=dict)
    is_looking: bool = False

    def settle(self, message_id: str, ended: Ended) -> None:
        assert self.pending is not None
        del self.pending[message_id]
        self.endings[message_id] = ended
        if not self.pending:
            self.pickup.over.set()


class Waits:
    def __init__(self, context: Context, directory: Directory, ledger: Ledger, pickups: Pickups) -> None:
        self._messages, self._directory, self._ledger = context.store.messages, directory, ledger
        self._pickups, self._clock = pickups, context.clock
        self._waits: defaultdict[str, list[_Wait]] = defaultdict(list)  # by the caller's queue

    def listen(self, sessions: Sessions) -> None:
        """Join the signals. It comes after `Notices`, which must see who was waiting before the wait settles."""
        self._ledger.changed.connect(self._message_changed)
        self._ledger.switched.connect(self._look_at_all)
        sessions.changed.connect(lambda _: self._look_at_all())

    def is_awaited(self, message_id: str) -> bool:
        waits = (wait for waits in self._waits.values() for wait in waits)
        return any(message_id in (wait.pending or ()) or message_id in wait.endings for wait in waits)

    async def for_mail(self, pickup: Pickup, seconds: float) -> Ended:
        wait = await self._run(pickup, None, seconds)
        if pickup.mail:
            return Ended.MAIL
        return wait.endings.get("", Ended.TIMEOUT)

    async def for_replies(self, pickup: Pickup, messages: Sequence[Message], seconds: float) -> dict[str, Ended]:
        """Why the wait for each message ended."""
        wait = await self._run(pickup, {one.id: one.recipient.address for one in messages}, seconds)
        return {one.id: wait.endings.get(one.id, Ended.TIMEOUT) for one in messages}

    async def _run(self, pickup: Pickup, pending: dict[str, Address] | None, seconds: float) -> _Wait:
        deadline, room = self._clock.steady() + seconds, pickup.room
        while True:
            wait = _Wait(pickup, None if pending is None else dict(pending))
            self._look(wait)
            for message_id, awaited in list((wait.pending or {}).items()):
                if seconds and self._leads_to(awaited, pickup.caller.address, set()):
                    wait.settle(message_id, Ended.DEADLOCK)
            if has_slept := bool(seconds) and not pickup.over.is_set():
                await self._sleep(wait, deadline - self._clock.steady())
            try:
                await pickup.stored()
                return wait
            except Refusal:
                if pickup.is_abandoned or not has_slept:
                    raise
            # What woke it was rolled back. That is its writer's refusal, not this caller's.
            self._pickups.put_back(pickup)
            pickup.mail, pickup.batches, pickup.room = [], set(), room
            pickup.over.clear()

    async def _sleep(self, wait: _Wait, seconds: float) -> None:
        queue = wait.pickup.caller.address.queue
        self._waits[queue].append(wait)
        try:
            await wait.pickup.stored()  # if that failed, waiting would only put off the news
            with suppress(TimeoutError):
                async with asyncio.timeout(seconds):
                    await wait.pickup.over.wait()
        finally:
            self._waits[queue].remove(wait)
            if not self._waits[queue]:
                del self._waits[queue]

    def _leads_to(self, awaited: Address, caller: Address, visited: set[Address]) -> bool:
        """Whether `awaited` is itself waiting, through any number of others, for `caller`."""
        if (awaited := self._directory.taker(awaited)) == caller:
            return bool(visited)
        if awaited in visited or awaited == USER.address:  # a person can wait in one terminal and answer in another
            return False
        visited.add(awaited)
        theirs = (wait for wait in self._waits.get(awaited.queue, ()) if wait.pickup.caller.address == awaited)
        return any(self._leads_to(one, caller, visited) for wait in theirs for one in (wait.pending or {}).values())

    def _message_changed(self, message: Message, _before: Message | None) -> None:
        for wait in tuple(self._waits.get(message.sender.address.queue, ())):
            if message.id in (wait.pending or ()):
                self._look(wait)
        if message.is_waiting or not message.is_open:  # it can be taken, or no longer stands in the way
            for wait in tuple(self._waits.get(message.recipient.address.queue, ())):
                self._look(wait)

    def _look_at_all(self) -> None:
        for wait in [wait for waits in self._waits.values() for wait in waits]:
            self._look(wait)

    def _look(self, wait: _Wait) -> None:
        if wait.is_looking or wait.pickup.over.is_set():  # taking mail changes it, which leads back here
            return
        wait.is_looking = True
        try:
            if wait.pending is None:
                self._look_for_mail(wait)
            for message_id in list(wait.pending or ()):
                if ended := self._ending(wait.pickup, message_id):
                    wait.settle(message_id, ended)
        finally:
            wait.is_looking = False

    def _look_for_mail(self, wait: _Wait) -> None:
        caller = wait.pickup.caller
        if self._pickups.take(wait.pickup, self._messages.open_in(caller.address.queue)):
            wait.pickup.over.set()
        elif self._ledger.stopped_by and not caller.is_user:
            wait.endings[""] = Ended.STOPPED
            wait.pickup.over.set()

    def _ending(self, pickup: Pickup, message_id: str) -> Ended | None:
        if not (message := self._messages.get(message_id)):
            return Ended.FAILED
        replies = self._messages.replies(message)
        self._pickups.take(pickup, [reply for reply in replies if reply.is_open])
        if any(reply.state not in (*FINAL, State.HELD) for reply in replies):
            return Ended.REPLY
        if message.turn is Turn.ANSWERED:
            return Ended.TURN_ENDED
        if self._ledger.stopped_by and message.recipient.address != USER.address:
            return Ended.STOPPED
        awaited = self._directory.taker(message.recipient.address)
        if self._pickups.take(pickup, self._messages.open_from(awaited, pickup.caller.address.queue)):
            return Ended.MAIL
        if message.state in FINAL:
            return Ended.FAILED
        if message.state is State.HELD:
            return Ended.HELD
        is_parked = self._directory.describe(message.recipient).status is Status.PARKED
        if message.turn is not Turn.RUNNING and (is_parked or message.reason == PARKED_ELSEWHERE):
            return Ended.EXITED
        return Ended.TURN_ENDED if message.turn is Turn.ENDED else None


def summary(endings: Sequence[Ended]) -> Ended:
    """One reason for a wait on several recipients: `reply` only if all of them replied."""
    return min(endings, key=_MOST_TELLING_FIRST.index, default=Ended.TIMEOUT)
