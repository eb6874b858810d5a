"""A file that a process goes on writing after it was replaced or removed. Only Linux has a way to read it."""

import os
from contextlib import suppress
from pathlib import Path


def find(pid: int, file: Path) -> Path | None:
    """A path to what the process opened as `file`, whatever has that name now."""
    with suppress(OSError):
        return next((link for link in Path(f"/proc/{pid}/fd").iterdir() if leads_to(link, file)), None)
    return None


def leads_to(link: Path, file: Path) -> bool:
    """The name may have gained an ending: " (deleted)", or a backup's."""
    with suppress(OSError):
        return os.readlink(link).startswith(os.path.realpath(file))
    return False
