"""Watches on folders and files: on Linux the kernel's events, read on the event loop, and elsewhere a poll."""

import asyncio
import logging
import os
import sys
from collections.abc import Callable, Iterable
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from inotify_simple import INotify, flags, masks

log = logging.getLogger(__name__)

_GATHER = 0.04  # seconds for which changes are gathered into one call of `on_change`
_RETRY = 2.0
_POLL = 0.25
_OVERFLOW = -1  # in place of a watch descriptor: the kernel has dropped events
_EVENTS = flags.CREATE | flags.MODIFY | flags.ATTRIB | flags.DELETE | masks.MOVE | flags.DELETE_SELF | flags.MOVE_SELF

OnChange = Callable[[], None]
OnEntry = Callable[[Path], None]


class _Watch(NamedTuple):
    path: Path
    on_change: OnChange
    on_entry: OnEntry | None


class _Anchor(NamedTuple):
    """The nearest folder at or above a watched path that exists."""

    folder: int  # its watch descriptor
    name: str  # its entry that is the path or leads to it; empty if the path is this folder


class Watcher:
    def __init__(self) -> None:
        self._watches: dict[OnChange, set[_Watch]] = {}
        self._due: set[OnChange] = set()
        self._inotify: INotify | None = None
        self._anchors: dict[_Watch, _Anchor] = {}
        self._by_folder: dict[int, dict[_Watch, str]] = {}

    def watch(self, paths: Iterable[Path], on_change: OnChange, on_entry: OnEntry | None = None) -> None:
        """Call back soon after one of `paths`, or an entry of one, changes. They need not exist.

        They replace the paths that were last given with `on_change`. Where it is known which file changed, `on_entry`
        is called with that instead, and at once.
        """
        before = self._watches.pop(on_change, set())
        if watches := {_Watch(path, on_change, on_entry) for path in paths}:
            self._watches[on_change] = watches
        for watch in watches ^ before:
            self._renew(watch)

    async def run(self) -> None:
        if sys.platform == "linux":
            with suppress(OSError), INotify() as inotify:  # the system may be out of these
                await self._listen(inotify)
        await self._poll()

    async def _poll(self) -> None:
        """macOS's events say nothing of a file that is held open, and cover whole trees, such as HOME."""
        before: dict[_Watch, set[tuple[Path, int, int, int]]] = {}
        while True:
            now = await asyncio.to_thread(lambda watches: {one: _snapshot(one.path) for one in watches}, self._all())
            for watch, files in now.items():
                for file in {file for file, *_ in files ^ before[watch]} if watch in before else [None]:
                    self._changed(watch, file)
            before = now
            await asyncio.sleep(_POLL)

    async def _listen(self, inotify: INotify) -> None:
        loop, self._inotify = asyncio.get_running_loop(), inotify
        loop.add_reader(inotify, self._read, inotify)
        try:
            for watch in self._all():
                self._renew(watch)
            await loop.create_future()
        finally:
            loop.remove_reader(inotify)
            self._inotify = None

    def _read(self, inotify: INotify) -> None:
        for folder, name in dict.fromkeys((event.wd, event.name) for event in inotify.read(timeout=0)):
            watches = dict.fromkeys(self._all(), "") if folder == _OVERFLOW else self._by_folder.get(folder, {})
            for watch, awaited in list(watches.items()):
                if name and not awaited:
                    self._changed(watch, watch.path / name)
                elif name in ("", awaited):
                    self._renew(watch)
                    self._changed(watch, watch.path if name else None)

    def _renew(self, watch: _Watch) -> None:
        """Follow a path as its folders come and go, for as long as it is wanted."""
        if not self._inotify:
            return
        before, anchor, (folder, name) = self._anchors.pop(watch, None), None, _nearest_folder(watch.path)
        try:
            if self._is_wanted(watch):
                anchor = self._anchors[watch] = _Anchor(self._inotify.add_watch(folder, _EVENTS), name)
                self._by_folder.setdefault(anchor.folder, {})[watch] = name
        except OSError as error:  # the folder went just now or cannot be read, or the system is out of watches
            log.debug("cannot watch %s: %s", folder, error)
            asyncio.get_running_loop().call_later(_RETRY, self._renew, watch)
        if before and not (anchor and anchor.folder == before.folder):
            del self._by_folder[before.folder][watch]
            if not self._by_folder[before.folder]:
                del self._by_folder[before.folder]
                with suppress(OSError):  # it went with its folder
                    self._inotify.rm_watch(before.folder)
        if not anchor or anchor != before:
            self._changed(watch, None)  # it may have missed a change
            if anchor and _nearest_folder(watch.path) != (folder, name):  # the next one down was made meanwhile
                self._renew(watch)

    def _all(self) -> list[_Watch]:
        return [watch for watches in self._watches.values() for watch in watches]

    def _is_wanted(self, watch: _Watch) -> bool:
        return watch in self._watches.get(watch.on_change, ())

    def _changed(self, watch: _Watch, file: Path | None) -> None:
        if not self._is_wanted(watch):
            return
        if file and watch.on_entry:
            _guarded(watch.on_entry, file)
        elif watch.on_change not in self._due:
            self._due.add(watch.on_change)
            asyncio.get_running_loop().call_later(_GATHER, self._call, watch.on_change)

    def _call(self, on_change: OnChange) -> None:
        self._due.remove(on_change)
        _guarded(on_change)


def _guarded(callback: Callable[..., None], *arguments: Path) -> None:
    try:
        callback(*arguments)
    except Exception:
        log.exception("a folder's watcher failed")


def _nearest_folder(path: Path) -> tuple[str, str]:
    folder, name = os.path.realpath(path), ""
    while not os.path.isdir(folder):
        folder, name = os.path.split(folder)
    return folder, name


def _snapshot(path: Path) -> set[tuple[Path, int, int, int]]:
    """The inode, time and size of a file, or of each entry of a folder."""
    paths, found = [path], set()
    with suppress(OSError):
        paths = list(path.iterdir())
    for one in paths:
        with suppress(OSError):
            status = one.stat()
            found.add((one, status.st_ino, status.st_mtime_ns, status.st_size))
    return found
