"""How long a worker takes to start, beside the harness and git by themselves."""

import itertools
from functools import partial
from pathlib import Path

from bench.speed.kit import Row, machine, medians, timed
from tests.rig import claude, codex, workers
from tests.rig.model import say
from tests.rig.workers import git


def start():
    with machine() as node:
        world = node.world
        claude.prepare(world)
        codex.prepare(world)
        node.start().run("install", "claude", "codex")

        def until_request(harness):
            word = world.script(say("done"))
            results = []
            seconds = timed(lambda: results.append(node.call("start", harness=harness, text=word, **place)))
            assert results[0]["outcome"] == "answered", results
            node.call("close", target=results[0]["address"])
            return seconds

        def by_hand(driver, *options):
            sessions = []
            seconds = timed(lambda: sessions.append(driver.start(world, *options)))
            sessions[0].stop()
            return seconds

        place = {"cwd": str(world.work), "wait": 60}
        for label, driver, options in (("Claude Code", claude, ()), ("Codex", codex, ("--no-daemon",))):
            harness = driver.__name__.rpartition(".")[2]
            bare, ours = medians([partial(by_hand, driver, *options), partial(until_request, harness)], 10)
            yield Row(f"Starting {label}, up to its first answer", f"{bare:.3g} s by hand, to its prompt", ours, " s")


def worktree(files=100_000):
    with machine() as node:
        world, numbers = node.world, itertools.count()
        disk = Path(world.env["BENCH_DISK"])
        workers.install_stand_in(world)
        workers.make_repository(world, repository := disk / "repository")
        for number in range(files):
            (folder := repository / f"folder-{number // 100}").mkdir(exist_ok=True)
            (folder / f"{number}.py").write_text(f"print({number})\n")
        (repository / ".worktreeinclude").write_text(".env\n")
        (repository / ".env").touch()
        there = partial(git, world, "-C", str(repository), "-c", "gc.auto=0")
        there("add", ".")
        there("commit", "-m", "files")
        node.start()

        def bare():
            seconds = timed(partial(there, "worktree", "add", folder := str(disk / f"bare-{next(numbers)}")))
            there("worktree", "remove", folder)
            return seconds

        def ours():
            branch = f"ours-{next(numbers)}"
            call = {"harness": "claude", "text": "a task", "cwd": str(repository), "worktree": branch}
            seconds = timed(partial(node.call, "start", **call))
            node.call("close", target=branch, remove=True)
            return seconds

        alone, started = medians([bare, ours], 3)
        measured = f"`git worktree add` {alone:.3g} s, `start` with a stand-in {started:.3g} s"
        yield Row(f"A worker in a worktree of {files:,} files", measured, started / alone, "x")
