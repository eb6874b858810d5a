"""A consultation, beside the harness's own one-shot command, with a model that answers at once."""

import os

from bench.speed.kit import Row, machine, medians, ms, process
from tests.rig import claude, codex
from tests.rig.consulting import git, make_project

TIMES = int(os.environ.get("BENCH_TIMES", 20))
FILES = int(os.environ.get("BENCH_FILES", 100_000))
QUESTION = "Review my work."
# Offline, Codex would spend five seconds on its analytics, which would flatter xmsg.
BARE = {"codex": ("codex", "exec", "-c", "analytics.enabled=false", QUESTION), "claude": ("claude", "-p", QUESTION)}


def small_change(world):
    return "a small change"


def large_diff(world):
    with (world.work / "shop.py").open("a") as shop:
        shop.writelines(f"price_{number:08} = {number:32}\n" for number in range(100_000))
    return "a 5 MB diff"


def many_files(world):
    for number in range(FILES):
        folder = world.work / "many" / str(number // 100)
        folder.mkdir(parents=True, exist_ok=True)
        (folder / f"{number}.py").write_text(f"price = {number % 100}\n")
    git(world, "add", "many")
    git(world, "-c", "gc.auto=0", "commit", "--quiet", "--message=Add many files")
    git(world, "branch", "--force", "main")  # they are the repository's, and not the branch's own change
    return f"{FILES:,} files"


def consultations():
    for fill in (small_change, large_diff, many_files):
        with machine() as node:
            world = node.world
            make_project(world)
            claude.prepare(world)
            codex.prepare(world)
            project = fill(world)
            node.start()  # nothing is installed, so the bare commands start no server of xmsg's
            for name, argv in BARE.items():
                bare, ours = medians([process(world, *argv), process(world, "xmsg", "ask", name, QUESTION)], TIMES)
                measured = f"`{' '.join(argv[:2])}` {ms(bare)}, `xmsg ask` {ms(ours)}"
                yield Row(f"Consulting {name}, with {project}", measured, ours / bare, "×", 1.5)
