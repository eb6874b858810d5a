"""Costs that must not grow with the folders in which Claude Code keeps its transcripts."""

import time
import uuid
from contextlib import contextmanager
from functools import partial

from bench.speed.crowds import SETTLE, ask, compared, cpu, ratio
from tests.rig import standin_claude


def project_folders():
    for what, (few, many) in compared(projects, (10, 20_000), 20).items():
        yield ratio(f"{what}, with 10 and 20,000 project folders", few, many, 1.5)


@contextmanager
def projects(node, count):
    for number in range(count):
        (folder := node.world.home / f".claude/projects/-project-{number}").mkdir(parents=True)
        (folder / f"{uuid.uuid4()}.jsonl").touch()
    fresh, used = standin_claude.start(node), standin_claude.start(node, lag=0.1)

    def there_and_back():
        fresh.background("busy")
        time.sleep(SETTLE)
        fresh.background(None)

    yield {
        "To busy and back, for a session with no transcript yet": cpu(node, there_and_back, SETTLE),
        "One delivery and its answer": cpu(node, partial(ask, node, used), SETTLE),
    }
