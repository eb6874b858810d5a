"""Calls that wait for mail or for answers.

A wait takes its reply before the dispatcher wakes, so a reply goes to the waiting call or becomes a turn, never both.
A change is shown only to the waits that it can end, so its cost does not grow with the number of others.
"""

import asyncio
from collections.abc import Callable, Hashable, Iterable, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import NamedTuple

from xmsg.bus.context import Context
from xmsg.bus.directory import Directory
from xmsg.bus.leases import Lease, Leases
from xmsg.core.addresses import USER, Address
from xmsg.core.errors import StorageError
from xmsg.core.messages import Ended, Message, State, Turn
from xmsg.core.obstacles import NOT_RUNNING
from xmsg.core.outcomes import Outcome


@dataclass(eq=False, slots=True)
class _Wait:
    lease: Lease
    pending: dict[str, Address] | None  # the unsettled messages and whom each went to; None waits for any mail
    endings: dict[str, Ended] = field(default_factory=dict)

    def parts(self) -> "list[_Part]":
        return [_Part(self)] if self.pending is None else [_Part(self, one) for one in self.pending]

    def settle(self, message_id: str, ended: Ended) -> None:
        assert self.pending is not None
        del self.pending[message_id]
        self.endings[message_id] = ended
        if not self.pending:
            self.lease.over.set()


class _Part(NamedTuple):
    """One thing that a call waits for."""

    wait: _Wait
    request: str = ""  # the id of a message that it has sent; empty for any mail

    @property
    def is_open(self) -> bool:
        return not self.wait.lease.over.is_set() and self.request not in self.wait.endings


class _Index:
    """The parts of the sleeping waits, each filed under several keys. The oldest come first."""

    def __init__(self) -> None:
        self._parts: dict[Hashable, dict[_Part, None]] = {}
        self._keys: dict[_Part, set[Hashable]] = {}

    def under(self, *key: str) -> list[_Part]:
        return list(self._parts.get(key, ()))

    def all(self) -> list[_Part]:
        return list(self._keys)

    def file(self, part: _Part, keys: set[Hashable]) -> None:
        """These replace the keys that it had."""
        before = self._keys.get(part, set())
        for key in before - keys:
            del self._parts[key][part]
            if not self._parts[key]:
                del self._parts[key]
        for key in keys - before:
            self._parts.setdefault(key, {})[part] = None
        if keys:
            self._keys[part] = keys
        else:
            self._keys.pop(part, None)


class Waits:
    def __init__(self, context: Context, directory: Directory, leases: Leases) -> None:
        self._context = context
        self._messages = context.store.messages
        self._clock = context.clock
        self._directory = directory
        self._leases = leases
        self._index = _Index()

    async def for_mail(self, lease: Lease, seconds: float) -> Ended:
        wait = await self._run(lease, None, seconds)
        queue = lease.caller.address.queue
        if not (lease.mail or lease.is_abandoned) and any(self._messages.notes_in(queue)):  # they did not end the wait
            self._leases.take(lease, self._messages.open_in(queue))
            await lease.stored()
        if lease.mail:
            return Ended.MAIL
        return wait.endings.get("", Ended.TIMEOUT)

    async def for_replies(self, lease: Lease, messages: Sequence[Message], seconds: float) -> dict[str, Ended]:
        """Why the wait for each message ended."""
        wait = await self._run(lease, {one.id: one.recipient.address for one in messages}, seconds if messages else 0)
        return {one.id: wait.endings.get(one.id, Ended.TIMEOUT) for one in messages}

    async def _run(self, lease: Lease, pending: dict[str, Address] | None, seconds: float) -> _Wait:
        deadline, room = self._clock.steady() + seconds, lease.room
        while True:
            wait = _Wait(lease, None if pending is None else dict(pending))
            self._reconsider(wait.parts())
            for message_id, awaited in list((wait.pending or {}).items()):
                if seconds and self._leads_to(awaited, lease.caller.address, set()):
                    wait.settle(message_id, Ended.DEADLOCK)
            if has_slept := bool(seconds) and not lease.over.is_set():
                await self._sleep(wait, deadline - self._clock.steady())
            try:
                await lease.stored()
                return wait
            except StorageError:
                if lease.is_abandoned or not has_slept:
                    raise
            # What woke it was rolled back. That is its writer's failure, not this caller's.
            self._leases.put_back(lease)
            lease.mail, lease.notices, lease.batches, lease.room = [], [], set(), room
            lease.over.clear()

    async def _sleep(self, wait: _Wait, seconds: float) -> None:
        parts = wait.parts()
        wait.lease.has_waited = True
        timer = asyncio.get_running_loop().call_later(seconds, wait.lease.over.set)
        try:
            for part in parts:
                self._file(part)
            await wait.lease.stored()  # if that failed, waiting would only put off the news
            await wait.lease.over.wait()
        finally:
            timer.cancel()
            for part in parts:
                self._index.file(part, set())

    def _file(self, part: _Part) -> None:
        own = part.wait.lease.caller.address.queue
        keys: set[Hashable] = {("of", own)}
        if not part.request:
            keys |= {("inbox", own)}
        elif request := self._messages.get(part.request):
            theirs = request.recipient.address.queue
            keys |= {("on", theirs), ("between", own, theirs)}
            keys |= {("about", one) for one in (request.id, request.joins) if one}
        self._index.file(part, keys)

    def _leads_to(self, awaited: Address, caller: Address, visited: set[Address]) -> bool:
        """Whether `awaited` is itself waiting, through any number of others, for `caller`."""
        if (awaited := self._directory.taker(awaited)) == caller:
            return bool(visited)
        if awaited in visited or awaited == USER.address:  # a person can wait in one terminal and answer in another
            return False
        visited.add(awaited)
        theirs = {wait for wait, _ in self._index.under("of", awaited.queue) if wait.lease.caller.address == awaited}
        return any(self._leads_to(one, caller, visited) for wait in theirs for one in (wait.pending or {}).values())

    def message_changed(self, message: Message, before: Message | None) -> None:
        parts = self._index.under("about", message.id)
        if before and (before.recipient.address, before.joins) != (message.recipient.address, message.joins):
            for part in parts:
                self._file(part)
        self._reconsider(parts)
        if message.is_open and not message.is_waiting:  # it cannot be taken, and still stands in the way of later mail
            return
        sender, queue = message.sender.address, message.recipient.address.queue
        # This comes first, so that a reply ends the wait that it answers.
        self._reconsider(self._index.under("about", message.about))
        self._reconsider(self._index.under("inbox", queue))
        for part in self._index.under("between", queue, sender.queue):
            if part.is_open and not any(one.state is State.QUEUED for one in self._messages.open_from(sender, queue)):
                break
            self._reconsider([part])

    def takers_changed(self, queue: str) -> None:
        """A session or a subagent of this conversation has come or gone."""
        self._reconsider([*self._index.under("of", queue), *self._index.under("on", queue)])

    def look_at_all(self) -> None:
        self._reconsider(self._index.all())

    def _reconsider(self, parts: Iterable[_Part]) -> None:
        for part in parts:
            if not part.is_open:
                continue
            if not part.request:
                self._look_for_mail(part.wait)
            elif ended := self._ending(part.wait.lease, part.request):
                part.wait.settle(part.request, ended)

    def _look_for_mail(self, wait: _Wait) -> None:
        caller = wait.lease.caller
        if self._take_unless_only_notes(wait.lease, partial(self._messages.open_in, caller.address.queue)):
            wait.lease.over.set()
        elif self._is_mail_left_for_new_call(wait.lease):
            wait.endings[""] = Ended.MAIL
            wait.lease.over.set()
        elif self._context.stopped_by and not caller.is_user:
            wait.endings[""] = Ended.STOPPED
            wait.lease.over.set()

    def _is_mail_left_for_new_call(self, lease: Lease) -> bool:
        if not (lease.has_waited and lease.left_some):
            return False
        mail = (one for one in self._messages.open_in(lease.caller.address.queue) if not one.is_quiet)
        queued = (one for one in mail if one.state is State.QUEUED and self._leases.is_for(lease.caller, one))
        return any(self._leases.needs_new_call(lease, one) for one in queued)

    def _ending(self, lease: Lease, message_id: str) -> Ended | None:
        if not (message := self._messages.get(message_id)):
            return Ended.FAILED
        self._leases.take_notices(lease, message)
        replies = self._messages.replies(message)
        self._leases.take(lease, [reply for reply in replies if reply.is_open])
        coming = (reply for reply in replies if not (reply.is_given_up or reply.is_held))
        if not all(self._leases.is_old_question(lease, reply, message) for reply in coming):
            return Ended.REPLY
        if message.answer:
            return Ended.TURN_ENDED
        if self._context.stopped_by and message.recipient.address != USER.address:
            return Ended.STOPPED
        awaited = self._directory.taker(message.recipient.address)
        if self._take_unless_only_notes(lease, partial(self._messages.open_from, awaited, lease.caller.address.queue)):
            return Ended.MAIL
        return _ending_without_answer(message)

    def _take_unless_only_notes(self, lease: Lease, mail: Callable[[], Iterable[Message]]) -> bool:
        """A note ends no wait. It is no pass, so two agents could otherwise wake each other for ever."""
        wakes = (one for one in mail() if not (one.is_quiet or one.is_held) and self._leases.is_for(lease.caller, one))
        has_only_notes = any(self._messages.notes_in(lease.caller.address.queue)) and not any(wakes)
        return not has_only_notes and bool(self._leases.take(lease, mail()))


def _ending_without_answer(message: Message) -> Ended | None:
    """None for as long as it is worth waiting."""
    if message.is_given_up:
        return Ended.FAILED
    if message.is_held:
        return Ended.HELD
    if message.outcome is Outcome.EXITED or (message.obstacle and message.obstacle.kind in NOT_RUNNING):
        return Ended.EXITED
    if message.turn is Turn.ENDED or message.outcome is Outcome.UNKNOWN:
        return Ended.TURN_ENDED
    return None
