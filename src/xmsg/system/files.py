"""Which file a path leads to."""

import os


def identity(path: str | os.PathLike[str]) -> tuple[int, int] | None:
    """Changes when the file is removed or replaced."""
    try:
        status = os.stat(path)
    except OSError:
        return None
    return status.st_dev, status.st_ino
