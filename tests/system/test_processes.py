"""Liveness, both ways: Linux's, and the one macOS uses, which also runs on Linux."""

import os
import subprocess
import sys

import pytest

from tests.rig.world import wait
from xmsg.system import git, processes


@pytest.fixture(params=["native", "portable"])
def way(request, monkeypatch):
    if request.param == "portable":
        monkeypatch.setattr(sys, "platform", "darwin")


@pytest.fixture
def child():
    with subprocess.Popen([sys.executable, "-c", "input()"], stdin=subprocess.PIPE, env={}) as process:
        yield process
        process.kill()


def test_a_process_lives_until_it_dies_not_until_it_is_reaped(way, child):
    process = processes.find(child.pid)
    assert processes.is_alive(process)
    assert not processes.is_alive(process._replace(start="1"))  # the pid, reused
    assert [one.pid for one in processes.ancestry(child.pid)][:2] == [child.pid, os.getpid()]
    child.kill()
    wait(lambda: not processes.is_alive(process))


@pytest.mark.parametrize("pid", [-1, 2**31, 2**80])
def test_no_process_has_an_impossible_pid(way, pid):
    assert processes.find(pid) is None


def test_linux_start_times_are_left_as_they_are():
    assert processes.start_from_text("42103") == "42103"


@pytest.mark.needs("git")
def test_a_worktree_is_on_the_same_repository(world):
    def run(*args):
        world.run("git", "-c", "user.name=test", "-c", "user.email=test@example.org", *args)

    run("init", "-b", "main")
    run("commit", "--allow-empty", "-m", "first")
    run("worktree", "add", "-b", "fix/login", "../other")
    (world.work / "deep/down").mkdir(parents=True)
    assert git.checkout(str(world.work / "deep/down")) == (str(world.work), "main", str(world.work))
    assert git.checkout(str(world.root / "other")) == (str(world.work), "fix/login", str(world.root / "other"))
    assert git.checkout(str(world.home)) == (str(world.home), "", "")
