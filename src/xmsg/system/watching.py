"""Folder watches, all served by one thread."""

import asyncio
import logging
import os
import stat
import sys
from collections.abc import Callable, Iterable
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

import watchfiles

log = logging.getLogger(__name__)

_STEP_MS = 40  # watchfiles wakes this often even when nothing happens, and takes up to twice this to tell of a change
_DEBOUNCE_MS = 80  # the longest that a stream of changes may put off the callbacks
_RETRY = 2.0
_POLL = 0.25


Anchors = dict["_Watch", tuple[str, int]]


class _Watch(NamedTuple):
    folder: Path
    on_change: Callable[[], None]
    on_entry: Callable[[Path], None] | None


class _Run:
    """One run of the thread, with one set of folders. watchfiles asks `is_set` whether to stop."""

    def __init__(self, on_begun: Callable[[], object]) -> None:
        self.is_over = False
        self._on_begun: Callable[[], object] | None = on_begun

    def is_set(self) -> bool:
        if self._on_begun:  # being asked is the only sign that the watches are in place
            self._on_begun()
            self._on_begun = None
        return self.is_over


class Watcher:
    def __init__(self) -> None:
        self._watches: set[_Watch] = set()
        self._outdated = asyncio.Event()
        self._run: _Run | None = None

    def watch(
        self, folders: Iterable[Path], on_change: Callable[[], None], on_entry: Callable[[Path], None] | None = None
    ) -> None:
        """Call back when one of `folders`, or an entry of one, changes. They need not exist.

        They replace the folders that were last given with `on_change`. Where it is known which entry changed,
        `on_entry` is called with that instead.
        """
        watches = {watch for watch in self._watches if watch.on_change != on_change}
        watches |= {_Watch(folder, on_change, on_entry) for folder in folders}
        if watches != self._watches:
            self._watches = watches
            self._restart()

    async def run(self) -> None:
        await (self._listen() if sys.platform == "linux" else self._poll())

    async def _poll(self) -> None:
        """macOS's events say nothing of a file that is held open, and cover whole trees, such as HOME."""
        before: dict[_Watch, set[tuple[int, int, int]]] = {}
        while True:
            now = await asyncio.to_thread(
                lambda watches: {one: _snapshot(one.folder) for one in watches}, self._watches
            )
            self._call([watch for watch in now if now[watch] != before.get(watch)])
            before = now
            await asyncio.sleep(_POLL)

    async def _listen(self) -> None:
        while True:
            await self._outdated.wait()
            self._outdated.clear()
            try:
                await self._watch_until_outdated()
            except (OSError, RuntimeError) as error:  # a folder went just now, or the system is out of watches
                log.debug("cannot watch: %s", error)
                self._call(self._watches)
                await asyncio.sleep(_RETRY)
                self._outdated.set()

    def _restart(self) -> None:
        self._outdated.set()
        if self._run:
            self._run.is_over = True

    async def _watch_until_outdated(self) -> None:
        if not (anchors := {watch: _anchor(watch.folder) for watch in self._watches}):
            return
        loop = asyncio.get_running_loop()

        def tell(changed: set[str] | None) -> None:
            loop.call_soon_threadsafe(self._look, anchors, changed)

        run = self._run = _Run(lambda: tell(None))  # changes made while no watch was in place are missed

        def follow() -> None:  # not awatch, whose cancel scope can swallow the cancellation that ends the daemon
            for changes in watchfiles.watch(
                *{path for path, _ in anchors.values()},
                watch_filter=None,
                step=_STEP_MS,
                debounce=_DEBOUNCE_MS,
                stop_event=run,
                recursive=False,
                ignore_permission_denied=True,
            ):
                tell({path for _, path in changes})

        try:
            await asyncio.to_thread(follow)
        finally:
            run.is_over = True

    def _look(self, anchors: Anchors, changed: set[str] | None) -> None:
        whole = []
        for watch, anchor in anchors.items():
            names = [name for parent, name in map(os.path.split, changed or ()) if parent == anchor[0]]
            if not (changed is None or anchor[0] in changed or names):
                continue
            if _anchor(watch.folder) != anchor:
                self._restart()
            real = os.path.realpath(watch.folder)
            if changed is None or real in changed or (real == anchor[0] and not watch.on_entry):
                whole.append(watch)
            elif real == anchor[0] and watch.on_entry and watch in self._watches:
                for name in names:
                    _guarded(watch.on_entry, watch.folder / name)
        self._call(whole)

    def _call(self, watches: Iterable[_Watch]) -> None:
        for on_change in {watch.on_change for watch in watches if watch in self._watches}:
            _guarded(on_change)


def _guarded(callback: Callable[..., None], *arguments: Path) -> None:
    try:
        callback(*arguments)
    except Exception:
        log.exception("a folder's watcher failed")


def _anchor(folder: Path) -> tuple[str, int]:
    """The nearest folder at or above `folder` that exists, and its inode, which tells if it was made anew."""
    real = Path(os.path.realpath(folder))
    for path in (real, *real.parents):
        with suppress(OSError):
            if stat.S_ISDIR((status := path.stat()).st_mode):
                return str(path), status.st_ino
    return os.sep, 0


def _snapshot(path: Path) -> set[tuple[int, int, int]]:
    """The inode, time and size of a file, or of a folder and each of its entries."""
    paths, found = [path], set()
    with suppress(OSError):
        paths += path.iterdir()
    for one in paths:
        with suppress(OSError):
            status = one.stat()
            found.add((status.st_ino, status.st_mtime_ns, status.st_size))
    return found
