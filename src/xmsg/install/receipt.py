"""What the installer added to one folder of one harness, so that it can later take back that and nothing else.

A receipt is a help, not a need. Without one, a piece is still known by its shape.
"""

import hashlib
import os
from pathlib import Path
from typing import Self

from pydantic import BaseModel, JsonValue, ValidationError

from xmsg.install import files


class Placed(BaseModel):
    file: Path
    content: JsonValue
    theirs: JsonValue = None  # what the file had in the same places beforehand


class Receipt(BaseModel):
    pieces: dict[str, Placed] = {}
    skipped: list[str] = []  # something else provides these
    created: list[Path] = []  # files and folders
    reply_only: bool = False

    @staticmethod
    def path(state: Path, harness: str, root: Path) -> Path:
        return state / "installed" / f"{harness}-{hashlib.sha256(os.fsencode(root)).hexdigest()[:12]}.json"

    @staticmethod
    def any_in(state: Path) -> bool:
        """Whether any harness is still wired up."""
        return any(state.glob("installed/*.json"))

    @classmethod
    def load(cls, path: Path) -> Self:
        try:
            return cls.model_validate_json(path.read_bytes())
        except (OSError, ValidationError):
            return cls()

    def save(self, path: Path) -> None:
        if self == Receipt.load(path):
            return
        if self == Receipt():
            path.unlink()
        else:
            path.parent.parent.mkdir(0o700, parents=True, exist_ok=True)
            files.replace(path, self.model_dump_json(indent=2).encode())
