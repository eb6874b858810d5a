"""Receivers that cannot get on with their mail: at a usage limit, waiting for their person, or out of reach."""

import asyncio
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field

from xmsg.bus.context import Context
from xmsg.bus.ledger import Ledger
from xmsg.bus.notices import Notices
from xmsg.bus.sessions import Block, SessionChange, Sessions
from xmsg.core.addresses import Address
from xmsg.core.envelope import utc
from xmsg.core.errors import StorageError
from xmsg.core.messages import Message
from xmsg.core.outcomes import Failure, Outcome
from xmsg.store.names import Limit

_FIRST_RETRY, _LAST_RETRY = 30.0, 1800.0  # seconds, after a limit that names no reset time
_STATUS_LAG = 2.0  # seconds in which a session may still be reported busy with the turn that failed


@dataclass(slots=True)
class Blocks:
    _context: Context
    _sessions: Sessions
    _ledger: Ledger
    _notices: Notices
    _on_change: Callable[[SessionChange], None]
    _timers: dict[Address, tuple[Block, asyncio.TimerHandle]] = field(default_factory=dict)

    def turn_ended(self, address: Address, failure: Failure | None) -> None:
        """After a limit, hold the session's mail, so that it does not run into one failing turn after another."""
        names, now = self._context.store.names, self._context.clock.now()
        earlier = names.limit(address.name)
        if failure and failure.outcome is Outcome.LIMIT:
            failures = earlier.failures + 1 if earlier else 1
            if failure.resets_at and now < failure.resets_at < now + self._context.settings.reply_ttl:
                until, reason = failure.resets_at, "it is at a usage or rate limit until"
            else:
                until = now + min(_FIRST_RETRY * 2 ** min(failures - 1, 20), _LAST_RETRY)
                reason = "it is at a usage or rate limit, and one message will be tried at"
            self._set_limit(address, Limit(now, until, failures, f"{reason} {utc(until)}"))
            asyncio.get_running_loop().call_later(until - now + 0.1, self.look_again, address)
        elif earlier:
            self._set_limit(address, None)

    def look_again(self, address: Address) -> None:
        """Tell of a change, such as that a limit may have run out."""
        with suppress(StorageError):  # the sweep tries again
            self._on_change(SessionChange(address))

    def session_changed(self, change: SessionChange, *, was_prompted: bool) -> None:
        address, now = change.address.parent, self._context.clock.now()
        # While its mail is held, any turn is the person's or the harness's own. If that fails too, one message pays.
        limit = self._context.store.names.limit(address.name) if was_prompted or change.began_turn else None
        if limit and (was_prompted or limit.since + _STATUS_LAG < now < limit.until):
            self._set_limit(address, None)
        self._follow(address)

    def review(self, address: Address) -> None:
        """Timers do not outlive a daemon, and stand still while the machine sleeps."""
        limit = self._context.store.names.limit(address.name)
        if limit and not limit.holds_at(self._context.clock.now()):
            self._on_change(SessionChange(address))
        else:
            self._follow(address)

    def _follow(self, address: Address) -> None:
        if self._sessions.is_expected(address):
            return
        for request in self._context.store.messages.pending_in(address.name, only_stalled=True):
            if request.stalled != self._sessions.block(request.recipient.address).why:
                self._ledger.amend(request.id, stalled="")
        self._watch(address)

    def message_changed(self, message: Message, before: Message | None) -> None:
        address = message.recipient.address.parent
        if not before and message.is_pending and message.recipient.in_session and not address.node:
            self._watch(address)

    def _set_limit(self, address: Address, limit: Limit | None) -> None:
        self._context.store.names.set_limit(address.name, limit)
        self._on_change(SessionChange(address))

    def _watch(self, address: Address) -> None:
        """Keep a timer running for as long as the same thing blocks this session."""
        block = self._sessions.block(address)
        if (running := self._timers.get(address)) and running[0] != block:
            self._timers.pop(address)[1].cancel()
        if block.why and address not in self._timers:
            timer = asyncio.get_running_loop().call_later(self._context.settings.blocked_after, self._stall, address)
            self._timers[address] = block, timer

    def _stall(self, address: Address) -> None:
        """Marks the requests, so that a restart tells nobody twice, and an asker on another node hears too."""
        block, _ = self._timers.pop(address)
        with suppress(StorageError):  # the sweep tries again
            pending = (one for one in self._context.store.messages.pending_in(address.name) if one.recipient.in_session)
            requests = [one for one in pending if self._sessions.block(one.recipient.address) == block]
            if block.needs_person and requests and all(one.stalled != block.why for one in requests):
                self._notices.blocked(requests[0].recipient, block.why)
            for request in requests:
                if request.stalled != block.why:
                    self._ledger.amend(request.id, stalled=block.why)
