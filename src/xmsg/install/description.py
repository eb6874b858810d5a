"""The format of each harness's install.toml. template.py and client/shipped.py explain its placeholders.

The installer, `doctor` and the Nix modules (through nix/harnesses.nix) all find these files by scanning, so a new
harness needs no edit to them.
"""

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
    """A fragment of a file that the harness owns (`content`), or a whole file of xmsg's (`text` or `source`).

    In a fragment, xmsg owns the list items and whatever is under a key named `xmsg`. Any other scalar is set, and
    `uninstall` restores it.
    """

    file: str  # relative to the folder; .json, .toml or .yml if it has `content`
    folder: str | None = None  # another default folder than the harness's
    lock: str | None = None  # a lock folder to hold while editing
    content: JsonValue = None
    text: str | None = None
    source: str | None = None  # a path within the package
    # For Home Manager only.
    options: list[list[str]] = []  # where in the module the content may go: [["settings"]], or [[]] for its top
    plugin: bool = False  # the module delivers this piece in a plugin, not in the file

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
    when: list[JsonValue]  # fragments of the file, as is `unless`
    unless: list[JsonValue] = []
    problem: str
    fix: str


class Description(_Strict):
    name: str
    title: str  # its name for people
    programs: list[str]  # those on PATH that show that it is installed
    processes: list[str] = []  # patterns for other names that it has while it runs
    min_version: str | None = None  # compared with the first program's --version
    tested_major: int | None = None  # the newest major version that was tested, if it is not that of `min_version`
    announces_sessions: bool = False  # xmsg knows of a session only once one of these pieces has loaded in it
    folder: str  # in the home; one in .config/ follows XDG_CONFIG_HOME
    variable: str | None = None  # moves that folder
    signs: list[str] = ["."]  # paths in the folder that show that it is installed
    module: str | None = None  # its Home Manager module, under `programs`
    packages: list[str] = []  # its names in nixpkgs, if that module also serves another harness
    note: str | None = None  # what `install` tells the person when it adds a piece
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
