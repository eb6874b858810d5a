"""Folder watches, all served by one thread."""

import asyncio
import logging
import os
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

from watchfiles import awatch

log = logging.getLogger(__name__)

_STEP_MS = 40  # watchfiles wakes this often even when nothing happens, and takes up to twice this to tell of a change
_DEBOUNCE_MS = 80  # the longest that a stream of changes may put off the callbacks
_RETRY = 2.0


class _Watch(NamedTuple):
    folder: Path
    on_change: Callable[[], None]


class Watcher:
    def __init__(self) -> None:
        self._watches: list[_Watch] = []
        self._outdated = asyncio.Event()

    def watch(self, folder: Path, on_change: Callable[[], None]) -> Callable[[], None]:
        """Call back when an entry of `folder` changes. The folder may come and go. Returns what ends the watch."""
        watch = _Watch(folder, on_change)
        self._watches.append(watch)
        self._outdated.set()

        def end() -> None:
            if watch in self._watches:
                self._watches.remove(watch)
                self._outdated.set()

        return end

    async def run(self) -> None:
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

    async def _watch_until_outdated(self) -> None:
        anchors = {watch: _anchor(watch.folder) for watch in self._watches}
        if not anchors:
            return
        # Changes made while no watch was in place are missed, so look once the new one is sure to be there.
        catch_up = asyncio.get_running_loop().call_later(_DEBOUNCE_MS / 1000, self._look, anchors, None)
        try:
            async for changes in awatch(
                *{path for path, _ in anchors.values()},
                watch_filter=None,
                step=_STEP_MS,
                debounce=_DEBOUNCE_MS,
                stop_event=self._outdated,
                recursive=False,
                ignore_permission_denied=True,
            ):
                self._look(anchors, {folder for _, path in changes for folder in (path, os.path.dirname(path))})
        finally:
            catch_up.cancel()

    def _look(self, anchors: dict[_Watch, tuple[str, int]], changed: set[str] | None) -> None:
        touched = [watch for watch, (path, _) in anchors.items() if changed is None or path in changed]
        if any(_anchor(watch.folder) != anchors[watch] for watch in touched):
            self._outdated.set()
        self._call(
            [watch for watch in touched if changed is None or anchors[watch][0] == os.path.realpath(watch.folder)]
        )

    def _call(self, watches: list[_Watch]) -> None:
        for on_change in {watch.on_change for watch in watches if watch in self._watches}:
            try:
                on_change()
            except Exception:
                log.exception("a folder's watcher failed")


def _anchor(folder: Path) -> tuple[str, int]:
    """The nearest folder at or above `folder` that exists, and its inode, which tells if it was made anew."""
    real = Path(os.path.realpath(folder))
    nearest = next(path for path in (real, *real.parents) if os.path.isdir(path))
    return str(nearest), nearest.stat().st_ino
