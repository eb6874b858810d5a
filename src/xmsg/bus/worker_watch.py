"""Keeps an eye on the workers, since nobody else does: on a dialog at the start, and on the person's help."""

import asyncio
import re
from collections.abc import Callable
from contextlib import suppress

from xmsg.bus.context import Context
from xmsg.bus.launches import own_launcher
from xmsg.bus.ledger import Ledger
from xmsg.bus.notices import Notices
from xmsg.bus.sessions import SessionChange, Sessions
from xmsg.core.addresses import Address, Status
from xmsg.core.errors import Refusal, StorageError
from xmsg.core.grants import Grant
from xmsg.core.lifecycle import Refused
from xmsg.core.messages import Message
from xmsg.core.outcomes import Outcome
from xmsg.store.names import Start
from xmsg.system import processes
from xmsg.system.panes import Terminal

# After these the task is still to be done, and the person may well say "go on".
_LEFT_UNFINISHED = (Outcome.INTERRUPTED, Outcome.ERROR, Outcome.LIMIT)
_LOOK_EVERY = 2.0  # seconds
_IDLE_FOR = 1.5  # seconds; a harness shows a prompt a moment before it shows the turn that this begins


class WorkerWatch:
    def __init__(
        self,
        context: Context,
        sessions: Sessions,
        ledger: Ledger,
        notices: Notices,
        on_change: Callable[[SessionChange], None],
    ) -> None:
        self._context = context
        self._names = context.store.names
        self._messages = context.store.messages
        self._sessions = sessions
        self._ledger = ledger
        self._notices = notices
        self._on_change = on_change
        # Both by conversation.
        self._dialog_watches: dict[str, asyncio.Task[None]] = {}
        self._idle_timers: dict[str, asyncio.TimerHandle] = {}

    def recover(self) -> None:
        """Watches and timers do not outlive a daemon."""
        for start in self._names.open_starts():
            self._watch_dialog(start)
            self._time_idleness(start)

    def session_changed(self, change: SessionChange, *, was_prompted: bool) -> None:
        start = self._names.start(change.address.name)
        if not start:
            return
        if was_prompted and start.unfinished and not start.is_helped:
            start = start._replace(is_helped=True)
            self._names.save_start(start)
        self._watch_dialog(start)
        self._time_idleness(start)

    def message_changed(self, message: Message, before: Message | None) -> None:
        is_settled = before is not None and message.outcome in _LEFT_UNFINISHED and not before.outcome
        address = message.recipient.address
        if not message.is_request or address.node or (before and not is_settled):
            return
        start = self._names.start(address.name)
        if not start or start.is_closed or start.access is Grant.READ_ONLY:
            return
        if is_settled and message.sender.is_agent and not message.sender.address.node:
            # The person may have typed already, if they were quicker than the record.
            cause = self._context.store.chains.cause(address.parent)
            is_helped = bool(cause and cause.is_typed) and self._status(start) is Status.BUSY
            self._names.save_start(start._replace(unfinished=message.id, is_helped=is_helped))
        elif not before and not start.task:
            self._names.save_start(start._replace(task=message.id))
        elif not before and start.unfinished and message.sender.address == self._asker(start):
            self._names.save_start(start._replace(unfinished="", is_helped=False))  # it will hear how this one ends

    # A dialog at the start

    def _watch_dialog(self, start: Start) -> None:
        """It is no session yet, so no adapter would notice its end."""
        name = start.conversation
        if watch := self._dialog_watches.pop(name, None):
            watch.cancel()
        if start.is_at_dialog:
            self._dialog_watches[name] = asyncio.create_task(self._await_its_end(start))

    async def _await_its_end(self, start: Start) -> None:
        while not await _has_given_up(start):  # noqa: ASYNC110 (no event tells what a screen shows)
            await asyncio.sleep(_LOOK_EVERY)
        name = start.conversation
        with suppress(StorageError):  # the next daemon sees to it
            self._names.save_start((self._names.start(name) or start)._replace(blocked=""))
            for request in self._messages.pending_in(name):
                self._ledger.apply(request.id, Refused(f"its receiver ended before it came up ({start.blocked})"))
            self._on_change(SessionChange(Address(name)))

    # The person's help

    def _time_idleness(self, start: Start) -> None:
        name = start.conversation
        if timer := self._idle_timers.pop(name, None):
            timer.cancel()
        if start.is_helped and not start.is_closed and self._status(start) is Status.IDLE:
            self._idle_timers[name] = asyncio.get_running_loop().call_later(_IDLE_FOR, self._finished, name)

    def _finished(self, conversation: str) -> None:
        del self._idle_timers[conversation]
        with suppress(StorageError):  # its next change sets the timer again
            start = self._names.start(conversation)
            if not (start and start.is_helped):
                return
            self._names.save_start(start._replace(unfinished="", is_helped=False))
            if request := self._messages.get(start.unfinished):
                self._notices.finished_with_help(request)

    def _status(self, start: Start) -> Status:
        session = self._sessions.heir(Address(start.conversation))
        return session.info.status if session else Status.PARKED

    def _asker(self, start: Start) -> Address | None:
        request = self._messages.get(start.unfinished)
        return request.sender.address if request else None


async def _has_given_up(start: Start) -> bool:
    """It has exited at its dialog, or has gone on without its conversation."""
    if not (start.process and processes.is_alive(start.process)):
        return True
    if not (start.terminal and start.declined):
        return False
    with suppress(Refusal, OSError):
        return bool(re.search(start.declined, await Terminal(*start.terminal).screen(own_launcher(start.path))))
    return False
