"""Watches, with the kernel's events."""

import asyncio
import errno
import os
import shutil
from pathlib import Path

import pytest

from tests.rig.world import PATIENCE
from xmsg.system import watching


class Ear:
    """Notes each call of a watch: the file that it names, or None."""

    def __init__(self):
        self.watcher, self.calls = watching.Watcher(), asyncio.Queue()

    def on_change(self):
        self.calls.put_nowait(None)

    async def watch(self, *paths):
        self.watcher.watch(paths, self.on_change, self.calls.put_nowait)
        await self.hears(None)

    async def hears(self, wanted):
        """Returns the files that were named before it."""
        heard = set()
        while (call := await self.calls.get()) != wanted:
            heard.add(call)
        return heard - {None}


def run(scene):
    async def main():
        running = asyncio.create_task((ear := Ear()).watcher.run())
        await scene(ear)
        running.cancel()

    asyncio.run(asyncio.wait_for(main(), PATIENCE))


def kernel_watches(ear):
    return Path(f"/proc/self/fdinfo/{ear.watcher._inotify.fileno()}").read_text().count("inotify wd:")


def test_a_folder_is_followed_as_it_comes_goes_and_is_replaced(tmp_path):
    async def scene(ear):
        await ear.watch(folder := tmp_path / "a/b/sessions")
        for number, undo in enumerate((shutil.rmtree, lambda path: path.rename(tmp_path / "moved"), Path.exists)):
            folder.mkdir(parents=True)
            await ear.hears(None)
            (file := folder / f"{number}\udcff.json").touch()
            await ear.hears(file)
            undo(folder)
        assert kernel_watches(ear) == 1
        ear.watcher.watch((), ear.on_change)
        assert kernel_watches(ear) == 0

    run(scene)


def test_a_file_is_heard_while_it_is_held_open_and_its_neighbours_are_not(tmp_path):
    async def scene(ear):
        (link := tmp_path / "link").symlink_to(tmp_path)
        await ear.watch(file := link / "record")
        (tmp_path / "neighbour").touch()
        with file.open("w", buffering=1) as record:
            for _ in range(2):
                record.write("a row\n")
                assert await ear.hears(file) == set()

    run(scene)


def test_events_that_the_kernel_drops_count_as_a_change(tmp_path):
    async def scene(ear):
        await ear.watch(tmp_path)
        for file in (files := [tmp_path / "a", tmp_path / "b"]):
            file.touch()
        for number in range(int(Path("/proc/sys/fs/inotify/max_queued_events").read_text())):
            os.utime(files[number % 2])
        assert await ear.hears(None) == set(files)

    run(scene)


@pytest.mark.parametrize("call", ["__enter__", "add_watch"])
def test_changes_are_still_heard_when_the_system_is_out_of_watches(tmp_path, monkeypatch, call):
    def refuse(*_):
        raise OSError(errno.ENOSPC, "No space left on device")

    async def scene(ear):
        await ear.watch(tmp_path)
        (tmp_path / "new").touch()
        assert await ear.calls.get() in (None, tmp_path / "new")

    monkeypatch.setattr(watching.INotify, call, refuse)
    run(scene)
