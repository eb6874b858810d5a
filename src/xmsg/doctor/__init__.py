"""`xmsg doctor`: checks the settings, the daemon, each harness's wiring and each session, and changes none of them."""

import os
from collections.abc import Iterator
from pathlib import Path

from xmsg import paths, settings
from xmsg.core.errors import Refusal
from xmsg.doctor import daemon, folders, wiring
from xmsg.doctor.check import Check
from xmsg.install import Installer, descriptions
from xmsg.install.daemon import environment

__all__ = ["Check", "examine"]


def examine() -> Iterator[Check]:
    try:
        chosen = settings.load()
        yield Check("settings", paths.config_file() if os.path.exists(paths.config_file()) else "no file of your own")
    except Refusal as refusal:
        chosen = settings.Settings()
        yield Check("settings", refusal.detail, refusal.remedy)

    present = []
    for harness in descriptions().values():
        installer = Installer(harness, os.environ, Path(paths.state_dir()), dry_run=True)
        if harness.is_present(os.environ) or installer.receipt.pieces:
            present.append(harness)
            yield from wiring.examine(installer, is_wanted=chosen.receives(harness.name))
    if not present:
        yield Check("harnesses", f"none of {', '.join(descriptions())} was found")

    wanted = [harness for harness in present if chosen.receives(harness.name)]
    yield from daemon.examine(chosen, wanted)
    for harness in wanted:
        yield from folders.examine(harness, environment())
