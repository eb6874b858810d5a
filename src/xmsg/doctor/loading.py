"""Whether xmsg's piece has loaded wherever a harness is open. Files that are in place do not prove that."""

import os
from collections.abc import Collection, Iterator, Sequence
from fnmatch import fnmatch

from xmsg.doctor.check import Check
from xmsg.install import Description
from xmsg.system import processes, programs


def examine(harnesses: Sequence[Description], known: Collection[int]) -> Iterator[Check]:
    """`known` has the pids in which the daemon has a session or a plugin. Each may be the child of a launcher."""
    loaded = {process.pid for pid in known for process in processes.ancestry(pid)}
    running = list(programs.in_terminals())
    for harness in harnesses:
        windows = _windows(harness, running) if harness.announces_sessions else []
        for window in windows:
            if window.pid not in loaded:
                detail = f"it is open in {window.cwd} (pid {window.pid}), but xmsg has not loaded there"
                fix = (
                    "Answer any question that it shows, or else restart it. If xmsg still does not load, "
                    f"run `xmsg install {harness.name}`, and look for an error as it starts."
                )
                yield Check(harness.name, detail, fix)
        if windows and all(window.pid in loaded for window in windows):
            yield Check(harness.name, f"xmsg has loaded wherever it is open ({len(windows)})")


def _windows(harness: Description, running: Sequence[programs.Open]) -> list[programs.Open]:
    """Those that use the same folder as this shell would, without the processes that they have started."""
    root = harness.root(os.environ)
    named = (one for one in running if any(fnmatch(one.name, name) for name in harness.programs + harness.processes))
    own = {one.pid: one for one in named if harness.root(one.env) == root}
    return [one for pid, one in own.items() if not any(above.pid in own for above in processes.ancestry(pid)[1:])]
