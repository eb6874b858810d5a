"""Sessions at a usage or rate limit. Their mail is held, or it would run into one failing turn after another."""

import asyncio
from collections.abc import Callable
from contextlib import suppress

from xmsg.bus.context import Context
from xmsg.bus.sessions import SessionChange
from xmsg.core.addresses import Address
from xmsg.core.envelope import utc
from xmsg.core.errors import StorageError
from xmsg.core.obstacles import ObstacleKind
from xmsg.core.outcomes import Failure, Outcome
from xmsg.core.pacing import Backoff
from xmsg.store.names import Limit

_RETRIES = Backoff(30, 1800)  # after a limit that names no reset time
_STATUS_LAG = 2.0  # seconds in which a session may still be reported busy with the turn that failed


class Limits:
    def __init__(self, context: Context, on_change: Callable[[SessionChange], None]) -> None:
        self._context = context
        self._names = context.store.names
        self._on_change = on_change

    def turn_ended(self, address: Address, failure: Failure | None) -> None:
        earlier = self._names.limit(address.name)
        if failure and failure.outcome is Outcome.LIMIT:
            self._reached(address, failure.resets_at, failures=earlier.failures + 1 if earlier else 1)
        elif earlier:
            self._set(address, None)

    def session_changed(self, change: SessionChange, *, was_prompted: bool) -> None:
        """While its mail is held, any turn is the person's or the harness's own, and so the limit may be over."""
        if not (was_prompted or change.began_turn):
            return
        address = change.address.parent
        limit = self._names.limit(address.name)
        if limit and (was_prompted or limit.since + _STATUS_LAG < self._context.clock.now() < limit.until):
            self._set(address, None)

    def review(self) -> None:
        """Timers do not outlive a daemon, and stand still while the machine sleeps."""
        held = self._context.store.messages.obstructed([ObstacleKind.LIMIT])
        for address in {message.recipient.address.parent for message in held if not message.recipient.address.node}:
            limit = self._names.limit(address.name)
            if not (limit and limit.holds_at(self._context.clock.now())):
                self._on_change(SessionChange(address))

    def _reached(self, address: Address, resets_at: float | None, failures: int) -> None:
        now = self._context.clock.now()
        if resets_at and now < resets_at < now + self._context.settings.reply_ttl:
            until = resets_at
            reason = f"it is at a usage or rate limit until {utc(until)}"
        else:
            until = now + _RETRIES.after(failures)
            reason = f"it is at a usage or rate limit, and one message will be tried at {utc(until)}"
        self._set(address, Limit(now, until, failures, reason))
        asyncio.get_running_loop().call_later(until - now + 0.1, self._ran_out, address)

    def _ran_out(self, address: Address) -> None:
        with suppress(StorageError):  # the sweep tries again
            self._on_change(SessionChange(address))

    def _set(self, address: Address, limit: Limit | None) -> None:
        self._names.set_limit(address.name, limit)
        self._on_change(SessionChange(address))
