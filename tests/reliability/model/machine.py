"""A machine whose time, disk and daemon the test controls, down to one turn of the event loop."""

import asyncio
import logging
import selectors
import sqlite3
from contextlib import ExitStack, closing, suppress
from functools import lru_cache
from pathlib import Path
from tempfile import TemporaryDirectory
from unittest import mock

from tests.reliability.model.harness import Bug
from xmsg.bus.bus import Bus
from xmsg.bus.context import Clock, Context
from xmsg.core.errors import StorageError
from xmsg.store import Store, message_rows
from xmsg.store.messages import Messages
from xmsg.system import processes


class VirtualClock(Clock):
    def __init__(self):
        self.uptime, self.boot = 1000.0, 1_800_000_000.0

    def now(self):
        return self.boot + self.uptime

    def steady(self):
        return self.uptime


class VirtualLoop(asyncio.SelectorEventLoop):
    """Where a real loop would sleep, this one moves the clock."""

    def __init__(self, clock):
        class Sleeper(selectors.SelectSelector):
            turns = 0

            def select(self, timeout=None):
                self.turns = 0 if timeout else self.turns + 1
                if self.turns > 2000:
                    self.turns = 0
                    raise AssertionError("the daemon spins")
                clock.uptime += timeout
                return []

        super().__init__(Sleeper())
        self.time = clock.steady


@lru_cache(maxsize=1024)
def _as_dict(row):
    """The columns, and the state that users are shown."""
    message = message_rows.read(row)
    derived = {"state": message.state, "queue": message.recipient.address.queue, "why": message.explanation}
    return dict(zip(message_rows.COLUMNS, row, strict=True)) | derived


class Machine(logging.Handler):
    """`harness` makes the adapter and knows the processes. As a log handler, it keeps the daemon's tracebacks."""

    def __init__(self, harness, settings, remote):
        super().__init__()
        self.clock, self.harness, self.settings = harness.clock, harness, settings
        self.remote = remote
        self.is_full = False
        self.loop = self.bus = self.context = None
        self._tracebacks, self._tasks = [], []
        self._stack = ExitStack()
        self.file = Path(self._stack.enter_context(TemporaryDirectory())) / "xmsg.db"
        self._connect = sqlite3.connect
        self._reader = self._stack.enter_context(closing(sqlite3.connect(self.file)))
        self.texts, add = {}, Messages.add  # of every message, erased or not

        def keep_text(messages, message, text, **options):
            self.texts[message.id] = f"{message.heading}\n\n{text}" if message.heading else text
            add(messages, message, text, **options)

        for patch in (
            mock.patch.object(Messages, "add", keep_text),
            mock.patch.object(sqlite3, "connect", self._connect_to_disk),
            mock.patch.multiple(
                processes, is_alive=harness.is_alive, is_suspended=harness.is_suspended, on_exit=harness.on_exit
            ),
            mock.patch.multiple(logging.getLogger("xmsg"), handlers=[self], propagate=False),
        ):
            self._stack.enter_context(patch)

    def start(self):
        async def recover():
            self.context = Context(Store(self.file), self.settings, self.clock, self.remote)
            self.bus = Bus(self.context, [self.harness.adapter])
            with suppress(StorageError):
                await self.bus.recover()

        self.loop = VirtualLoop(self.clock)
        self.loop.set_exception_handler(lambda _, context: self._tracebacks.append(context.get("exception")))
        self.loop.run_until_complete(recover())
        self.spawn(self.bus.run())

    def kill(self):
        """kill -9: what was not committed is lost, and nothing that the tasks do on their way out has any effect."""
        self._connection.close()
        self.harness.unplug()
        earlier, self._tasks = self._tracebacks[:], []
        while tasks := asyncio.all_tasks(self.loop):
            for task in tasks:
                task.cancel()
            self.loop.run_until_complete(asyncio.gather(*tasks, return_exceptions=True))
        self.loop.close()
        self._tracebacks = earlier

    def dispose(self):
        with self._stack:
            self.kill()

    def spawn(self, coroutine):
        self._tasks.append(task := self.loop.create_task(coroutine))
        return task

    def tick(self, turns=1):
        """Run so many turns of the event loop, in no time."""
        for _ in range(turns):
            self.loop.call_soon(self.loop.stop)
            self._run()

    def advance(self, seconds):
        self.loop.call_later(seconds, self.loop.stop)
        self._run()

    def do(self, action, *args):
        """Run this where the daemon's listeners can hear of it: in the event loop."""
        self.loop.call_soon(action, *args)
        self.tick()

    def committed(self):
        """The messages that a crash now would leave, by id."""
        rows = self._reader.execute(f"SELECT {', '.join(message_rows.COLUMNS)} FROM messages")
        return {row["id"]: row for row in map(_as_dict, rows)}

    def emit(self, record):
        if record.exc_info and not isinstance(record.exc_info[1], Bug):
            self._tracebacks.append(record.exc_info[1])

    def _run(self):
        self.loop.run_forever()
        for task in [task for task in self._tasks if task.done()]:
            self._tasks.remove(task)
            if not task.cancelled():
                task.result()
        if self._tracebacks:
            raise self._tracebacks[0]

    def _connect_to_disk(self, *args, **options):
        machine = self

        class Connection(sqlite3.Connection):
            def execute(self, sql, *values):
                if sql == "COMMIT" and machine.is_full:
                    raise sqlite3.OperationalError("database or disk is full")
                return super().execute(sql, *values)

        self._connection = self._connect(*args, **options, factory=Connection)
        return self._connection
