"""nats-py's client, with some faults mended, also of older releases: a distribution may ship any of them."""

import asyncio
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any

from nats import errors
from nats.aio.client import Client
from nats.aio.msg import Msg


class MendedClient(Client):
    def __init__(self, *, needs_tls: bool) -> None:
        super().__init__()
        self._needs_tls = needs_tls
        # Stands in for `closed_cb`, which comes last in a clean-up that can raise, or wait on a dead connection.
        self.ended = asyncio.Event()

    async def connect(self, *args: Any, **options: Any) -> None:
        with _cancellable():
            await super().connect(*args, **options)

    async def request(self, *args: Any, **options: Any) -> Msg:
        """JetStream's calls come through here too."""
        with _cancellable():
            return await super().request(*args, **options)

    def _connect_command(self) -> bytes:
        """Before 2.17, `tls://` is ignored unless the server insists on TLS, and the password goes in the clear."""
        if self._needs_tls and not self._server_info.get("tls_required"):
            raise errors.SecureConnWantedError
        return super()._connect_command()

    async def _close(self, status: int, do_cbs: bool = True) -> None:
        self.ended.set()
        if not self._transport:  # it never connected, and older releases raise on closing it
            return
        # Before 2.15, the task that finds the connection lost cancels itself halfway through the clean-up.
        await asyncio.shield(self._clean_up(status, do_cbs))

    async def _clean_up(self, status: int, do_cbs: bool) -> None:
        if not self.is_connected:  # writing out the rest would raise, and leave the subscriptions' tasks running
            self._pending, self._pending_data_size = [], 0
        with suppress(OSError):  # by now there may be no task left to hear of it
            await super()._close(status, do_cbs)


@contextmanager
def _cancellable() -> Iterator[None]:
    """Raise a cancellation that the block has swallowed.

    nats-py does that while its buffer is full, and so does Python 3.11's `wait_for` if the result comes just then.
    """
    task = asyncio.current_task()
    assert task
    requests = task.cancelling()
    try:
        yield
    finally:
        if task.cancelling() > requests:
            raise asyncio.CancelledError
