"""Makes a start all or nothing.

Whatever a start makes is stored before it is made. If the start then fails or is cancelled, that is taken back at once.
If the daemon dies, the next one takes it back, and the client's repeat of the call finds nothing in its way.
A plugin without the feature `abandon` cannot take back a session that it is still opening, so that repeat is refused.
"""

import asyncio
import logging
import os
import secrets
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager, suppress
from pathlib import Path

from xmsg.bus.context import Context
from xmsg.bus.ports import UNKNOWN_SESSION, Launch, Started, Unreachable
from xmsg.core.errors import Code, Json, Refusal, StorageError
from xmsg.core.messages import Process
from xmsg.store.launches import Unfinished
from xmsg.system import worktrees
from xmsg.system.launch import Launcher
from xmsg.system.panes import Terminal

log = logging.getLogger(__name__)

End = Callable[[str, Started], Awaitable[None]]  # given the harness


class Attempt:
    """One start that is under way."""

    def __init__(self, context: Context, launch: Launch, call: str) -> None:
        self._store = context.store
        self.record = Unfinished(call or secrets.token_hex(8), launch.harness, launch.path)
        self.is_kept = False

    async def note_worktree(self, plan: worktrees.Plan) -> None:
        fields = plan._asdict() | {"source": str(plan.source), "folder": str(plan.folder)}
        await self._save(self.record._replace(worktree=fields))

    async def note(self, started: Started) -> None:
        await self._save(self.record._replace(started=_as_stored(started)))

    def keep(self) -> None:
        """Call in the batch that stores the worker."""
        self._store.launches.forget(self.record)
        self.is_kept = True

    async def _save(self, record: Unfinished) -> None:
        self.record = record
        self._store.launches.save(record)
        await self._store.batch.stored()


class Launches:
    def __init__(self, context: Context, end: End) -> None:
        self._context = context
        self._end = end
        self._in_doubt: set[str] = set()  # the calls that a restart cut off, and that may have left a session
        self._recovery: asyncio.Future[list[None]] | None = None

    @asynccontextmanager
    async def attempt(self, launch: Launch, call: str) -> AsyncIterator[Attempt]:
        """`call` is the same for a repeat of this call, or empty if there can be none. Raises Refusal."""
        if call in self._in_doubt:
            detail = f"This start was cut off while it opened a session from {launch.cwd}, and the task was not sent."
            raise Refusal(Code.CONFLICT, detail, "If `list` shows that session, send it the task. If not, start anew.")
        attempt = Attempt(self._context, launch, call)
        try:
            yield attempt
        except BaseException as error:
            if isinstance(error, asyncio.CancelledError) and _is_unknown(attempt.record):
                self._in_doubt.add(attempt.record.id)  # and its record stays, to tell the next daemon the same
                raise
            # Once the worker is stored, only a refusal of its task takes it back: it may already be at work.
            if isinstance(error, Refusal | StorageError) or not attempt.is_kept:
                await asyncio.shield(self._take_back(attempt.record))
            raise

    def recover(self) -> None:
        """In the background, since a plugin can attach only once calls are served."""
        unfinished = self._context.store.launches.all()
        self._in_doubt = {record.id for record in unfinished if _is_unknown(record)}
        self._recovery = asyncio.gather(*map(self._take_back, unfinished))

    async def recovered(self) -> None:
        if self._recovery:
            await asyncio.shield(self._recovery)

    def is_opening(self, conversation: str) -> bool:
        """Also if that was cut off, and is yet to be taken back."""
        noted = (record.started for record in self._context.store.launches.all() if record.started)
        return any(started["conversation"] == conversation for started in noted)

    async def _take_back(self, record: Unfinished) -> None:
        try:
            if (noted := record.started) and not _is_unknown(record):
                process = Process(*noted["process"]) if noted["process"] else None
                await self._end(record.harness, Started(noted["conversation"], "", "", process, noted["handle"]))
                if noted["terminal"]:  # a pane that is still starting outlasts its program
                    await Terminal(*noted["terminal"]).close(own_launcher(record.path))
            if noted := record.worktree:
                folders = Path(noted["source"]), Path(noted["folder"])
                plan = worktrees.Plan(*folders, noted["branch"], noted["is_new_branch"])
                await worktrees.undo(own_launcher(record.path), plan)
        except (Refusal, Unreachable, OSError, StorageError) as error:
            log.warning("a start of %s that was cut off could not be taken back: %s", record.harness, error)
        with suppress(StorageError):  # the next daemon then tries again, which harms nothing
            self._context.store.launches.forget(record)


def _is_unknown(record: Unfinished) -> bool:
    return record.started == _as_stored(UNKNOWN_SESSION)


def _as_stored(started: Started) -> Json:
    return started._asdict() | {"handle": dict(started.handle)}


def own_launcher(path: str) -> Launcher:
    """For clearing up, which needs none of a caller's keys. A service's own PATH may lack git and tmux."""
    return Launcher(Path("/"), {**os.environ, "PATH": path or os.environ.get("PATH", os.defpath)})
