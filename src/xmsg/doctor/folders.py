"""Folders of a harness in which the daemon does not look for sessions."""

import os
import shlex
from collections.abc import Iterator, Mapping
from pathlib import Path

from xmsg.doctor.check import Check
from xmsg.harnesses.folders import Folders
from xmsg.install import Description


def examine(harness: Description, daemon_env: Mapping[str, str]) -> Iterator[Check]:
    """The one that this shell chooses is a fault. One that only lies beside the usual one may be a backup."""
    if not harness.variable:
        return
    folders, usual = Folders(harness.name), Path.home() / harness.folder
    watched = {os.path.realpath(one) for one in (usual, folders.chosen(daemon_env), *folders.added()) if one}
    beside = (sessions.parent for sessions in sorted(usual.parent.glob(f"{usual.name}?*/sessions")))
    for folder in dict.fromkeys((folders.own, *beside)):
        if os.path.isdir(folder) and os.path.realpath(folder) not in watched:
            detail = f"the daemon does not watch {folder}"
            command = f"`{harness.variable}={shlex.quote(str(folder))} xmsg install {harness.name}`"
            if folder == folders.own:
                yield Check(harness.name, detail, f"Run {command}.")
            else:
                yield Check(harness.name, f"{detail}; if you use that folder, run {command}")
