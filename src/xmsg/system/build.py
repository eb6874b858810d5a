"""Which code this is. A version does not tell: a checkout or a flake input changes without it."""

import hashlib
from functools import cache
from pathlib import Path

_PACKAGE = Path(__file__).parent.parent


@cache
def identity() -> str:
    """A digest of the package's files, wherever they lie, as they were when this was first called."""
    digest = hashlib.sha256()
    for file in sorted(_PACKAGE.rglob("[!.]*")):
        if file.is_file() and file.parent.name != "__pycache__":
            digest.update(bytes(file.relative_to(_PACKAGE)) + hashlib.sha256(file.read_bytes()).digest())
    return digest.hexdigest()[:12]
