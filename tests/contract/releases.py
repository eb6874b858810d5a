"""The recorded releases, and a way to run their code."""

import json
import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).parents[2]
FOLDER = Path(__file__).with_name("recorded")
RELEASES = sorted(folder.name for folder in FOLDER.glob("[0-9]*"))

_PROGRAM = """#!{python}
import os, sys
if source := {source!r}:
    sys.path[0] = os.environ["PYTHONPATH"] = source
from xmsg.__main__ import main
main()
"""


def recorded(release, part):
    return json.loads((FOLDER / release / f"{part}.json").read_text())


def export(commit, folder):
    """Returns the commit's `src`, put in `folder`. Raises LookupError if this checkout does not have it."""
    done = subprocess.run(["git", "-C", ROOT, "archive", commit, "src"], capture_output=True, check=False)
    if done.returncode:
        raise LookupError(f"needs commit {commit}, as in a full clone: {done.stderr.decode().strip()}")
    subprocess.run(["tar", "-x", "-C", folder], input=done.stdout, check=True)
    return Path(folder, "src")


def install(world, source=""):
    """From now on `xmsg` in this World runs that source, or without one today's. What is running stays as it is."""
    program = world.bin / "xmsg"
    program.write_text(_PROGRAM.format(python=sys.executable, source=str(source)))
    program.chmod(0o755)
