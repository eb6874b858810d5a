"""Whether a harness is too old for xmsg, or newer than any that it was tested with."""

import os
import re
import subprocess
import tempfile
from collections.abc import Iterator

from xmsg.doctor.check import Check
from xmsg.install import Description

_TIMEOUT = 20  # seconds for a harness to tell its version


def examine(harness: Description) -> Iterator[Check]:
    """A program that is not on PATH, or does not tell its version, gets the benefit of the doubt."""
    if not harness.min_version or not (found := _version(harness)):
        return
    if _numbers(found) < _numbers(harness.min_version):
        detail = f"it is version {found}, and xmsg needs {harness.min_version} or later"
        yield Check(harness.name, detail, f"Upgrade {harness.title}.")
    elif _numbers(found)[0] > (tested := harness.tested_major or _numbers(harness.min_version)[0]):
        yield Check(harness.name, f"it is version {found}, and xmsg has been tested with none newer than {tested}.x")


def _version(harness: Description) -> str:
    """It runs on an empty folder, since even `gemini --version` rewrites the settings in its own and in a project's."""
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as scratch:
        try:
            said = subprocess.run(
                [harness.programs[0], "--version"],
                cwd=scratch,
                env=os.environ | ({harness.variable: scratch} if harness.variable else {}),
                stdin=subprocess.DEVNULL,
                capture_output=True,
                timeout=_TIMEOUT,
                check=False,
            )
        except (OSError, subprocess.TimeoutExpired):
            return ""
    found = re.search(r"\d+(\.\d+)+", said.stdout.decode(errors="replace"))
    return found[0] if found else ""


def _numbers(version: str) -> list[int]:
    return [int(part) for part in version.split(".")]
