"""Each harness's install.toml. The Nix modules read the same files, through nix/harnesses.nix."""

import os
import shutil
import tomllib
from collections.abc import Mapping
from functools import cache
from pathlib import Path

from pydantic import BaseModel, ConfigDict, JsonValue

from xmsg.client import shipped

PACKAGE = Path(__file__).parent.parent


class _Strict(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True)


class Piece(_Strict):
    """A fragment of a file that the harness owns (`content`), or a whole file of xmsg's (`text` or `source`)."""

    file: str
    folder: str | None = None
    lock: str | None = None
    content: JsonValue = None
    text: str | None = None
    source: str | None = None
    # For Home Manager only.
    options: list[list[str]] = []
    plugin: bool = False

    @property
    def is_whole_file(self) -> bool:
        return self.content is None

    @property
    def template(self) -> JsonValue:
        if self.source:
            return shipped.expanded(PACKAGE / self.source)
        return self.text or self.content


class Obstacle(_Strict):
    """A setting of the harness's that gets in the way. `doctor` names it; xmsg never changes it."""

    file: str
    when: list[JsonValue]
    unless: list[JsonValue] = []
    problem: str
    fix: str


class Description(_Strict):
    name: str
    title: str
    programs: list[str]
    min_version: str | None = None
    folder: str
    variable: str | None = None
    signs: list[str] = ["."]
    module: str | None = None
    note: str | None = None
    pieces: dict[str, Piece]
    obstacles: list[Obstacle] = []

    def root(self, env: Mapping[str, str], piece: Piece | None = None) -> Path:
        """The folder that the harness's files, or this piece's, are relative to."""
        if chosen := env.get(self.variable or ""):
            return Path(os.path.abspath(os.path.expanduser(chosen)))
        folder = (piece and piece.folder) or self.folder
        if folder.startswith(".config/") and (base := env.get("XDG_CONFIG_HOME")):
            return Path(base, folder.removeprefix(".config/"))
        return Path(env.get("HOME") or Path.home(), folder)

    def is_present(self, env: Mapping[str, str]) -> bool:
        on_path = any(shutil.which(program, path=env.get("PATH")) for program in self.programs)
        return on_path or any(os.path.exists(self.root(env) / sign) for sign in self.signs)


@cache
def descriptions() -> dict[str, Description]:
    return {
        path.parent.name: Description(name=path.parent.name, **tomllib.loads(shipped.expanded(path)))
        for path in sorted(PACKAGE.glob("harnesses/*/install.toml"))
    }
