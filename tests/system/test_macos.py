"""The macOS branches, run on Linux. Each test stands in for the one call that macOS answers differently.

Those answers are read from XNU's and psutil's sources: no Mac has confirmed them.
"""

import asyncio
import errno
import fcntl
import os
import shutil
import struct
import sys
import time
from types import SimpleNamespace

import psutil
import pytest

from tests.rig.world import PATIENCE, wait
from xmsg import paths
from xmsg.client.calls import Client
from xmsg.system import credentials, git, locks, processes, watching


@pytest.fixture(autouse=True)
def macos(monkeypatch):
    monkeypatch.setattr(sys, "platform", "darwin")


@pytest.mark.parametrize("zone", ["UTC", "EST5", "JST-9"])
def test_a_session_stays_live_when_the_clock_is_set_in_any_zone(monkeypatch, zone):
    kernel_s, correction = 172805.25, 0

    def create_time(_self, monotonic=False):
        return kernel_s if monotonic else kernel_s + correction

    monkeypatch.setattr(psutil._psplatform.Process, "create_time", create_time)
    with monkeypatch.context() as patch:
        patch.setenv("TZ", zone)
        time.tzset()
        registered = processes.start_from_text("Sat Jan  3 00:00:05 1970")  # as Claude Code has it from `ps`
    time.tzset()
    session = processes.find(os.getpid())
    assert session.start == registered
    correction = 1
    assert processes.is_alive(session)


def test_an_app_from_the_dock_finds_launchd_s_daemon(cold_node, monkeypatch):
    world = cold_node.world

    def enter(**variables):
        monkeypatch.setattr(os, "environ", {"HOME": str(world.home), **variables})

    enter(XDG_STATE_HOME=world.env["XDG_STATE_HOME"])
    cold_node.socket = paths.socket_file()
    cold_node.start(env={"XMSG_SOCKET": cold_node.socket})
    enter(XDG_STATE_HOME=str(world.home / "Library/Application Support"))  # what platformdirs gives there without it
    with Client(autostart=False) as client:
        assert client.status()["pid"] == cold_node.process.pid
    enter(XMSG_STATE_DIR=str(world.work))
    assert paths.socket_file() == str(world.work / "agent.sock")


@pytest.mark.parametrize(
    ("uid", "is_closed", "pid"), [(os.getuid(), False, 77), (os.getuid(), True, 0), (os.getuid() + 1, True, None)]
)
def test_a_peer_that_has_hung_up_is_still_known_by_its_user(uid, is_closed, pid):
    def getsockopt(_level, option, _size=None):
        if option == 1:  # LOCAL_PEERCRED, which is noted on connecting
            return struct.pack("IIh16I", 0, uid, 0, *[0] * 16)
        if is_closed:
            raise OSError(errno.ENOTCONN, "Socket is not connected")
        return 77

    writer = SimpleNamespace(get_extra_info={"socket": SimpleNamespace(getsockopt=getsockopt)}.get)
    assert credentials.peer_pid(writer) == pid


@pytest.mark.needs("flock")
def test_a_stale_lock_file_costs_no_search_and_a_known_holder_is_asked_first(world, monkeypatch):
    def getlk(file, command, _query):
        """There it sees an flock too, with no pid."""
        assert command == fcntl.F_GETLK
        is_held = locks._holders_linux([world.work / file.name])
        return struct.pack("qqihh", 0, 0, -1, fcntl.F_WRLCK if is_held else fcntl.F_UNLCK, 0)

    def hold(file):
        holder = world.spawn("flock", "--no-fork", str(file), "sleep", "600")
        wait(lambda: locks._holders_linux([file]))
        return holder

    asked, open_files = [], psutil.Process.open_files
    monkeypatch.setattr(fcntl, "fcntl", getlk)
    monkeypatch.setattr(psutil.Process, "open_files", lambda self: asked.append(self.pid) or open_files(self))
    files = held, stale = world.work / "held", world.work / "stale"
    stale.touch()
    first = hold(held)
    assert locks.holders(files) == {held: first.pid}
    asked.clear()
    assert locks.holders(files) == {held: first.pid}
    assert asked == [first.pid]

    first.kill()
    first.wait()
    second = hold(stale)
    assert locks.holders(files) == {stale: second.pid}


def test_a_folder_that_waits_for_consent_holds_up_nothing(world):
    (world.work / ".git").mkdir()
    os.mkfifo(head := world.work / ".git/HEAD")  # opening it blocks, as under the prompt
    assert [git.checkout(str(world.work)) for _ in range(3)] == [("", "", "")] * 3
    head.write_text("ref: refs/heads/main\n")
    wait(lambda: git.checkout(str(world.work)) == (str(world.work), "main", str(world.work)))


def test_folders_are_polled_so_that_a_file_held_open_is_heard(world, monkeypatch):
    monkeypatch.delattr(watching, "INotify")
    folder, watcher, heard = world.work / "sessions", watching.Watcher(), asyncio.Queue()

    async def main():
        watcher.watch([folder], lambda: heard.put_nowait([file.read_text() for file in folder.glob("*")]))
        running = asyncio.create_task(watcher.run())
        assert await heard.get() == []
        folder.mkdir()
        with (folder / "rollout").open("w", buffering=1) as rollout:
            for lines in (1, 2):
                rollout.write("a row\n")
                while await heard.get() != ["a row\n" * lines]:
                    pass
        shutil.rmtree(folder)
        while await heard.get():
            pass
        running.cancel()

    asyncio.run(asyncio.wait_for(main(), PATIENCE))
