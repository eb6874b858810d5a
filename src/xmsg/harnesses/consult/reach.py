"""What a consultant's shell may read besides the system's own folders: the project, and the programs on its PATH."""

import os
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from xmsg.harnesses.consult.description import Setup
from xmsg.system.git import common_folder

# Beside a `bin` or `shims` folder, these hold the rest of its programs. Not `share`: in ~/.local it has others' keys.
_BESIDE_PROGRAMS = ("lib", "lib64", "libexec", "installs", "versions", "pyvenv.cfg")
_HOMEBREW = ("Cellar", "opt")
_STORES = ("/nix/store", "/gnu/store", "/Library/Developer", "/Applications/Xcode.app")  # the last two have macOS's git


def readable(setup: Setup) -> list[Path]:
    """Files and folders that exist, none of them inside another."""
    env = setup.launch.env
    home = Path(env.get("HOME") or Path.home()).resolve()
    on_path = [Path(entry) for entry in env.get("PATH", os.defpath).split(os.pathsep) if os.path.isabs(entry)]
    programs = [*map(Path, _STORES), *(path for folder in on_path for path in _programs(folder, home))]
    wanted = {setup.top, *_git_folders(setup.top), *programs}
    found = set(filter(os.path.exists, wanted))
    return sorted(path for path in found if found.isdisjoint(path.parents))


def _git_folders(top: Path) -> Iterator[Path]:
    """A worktree has its git folder elsewhere, and a clone may borrow objects. Any path could be named as those."""
    common = Path(common_folder(str(top)))
    if os.path.isfile(common / "HEAD") and os.path.isdir(common / "objects"):
        yield common
        with suppress(OSError):
            lines = os.fsdecode((common / "objects/info/alternates").read_bytes()).splitlines()
            borrowed = (Path(os.path.realpath(common / "objects" / line)) for line in lines)
            yield from (folder for folder in borrowed if folder.name == "objects")


def _programs(folder: Path, home: Path) -> Iterator[Path]:
    real = Path(os.path.realpath(folder))
    if home.is_relative_to(real):  # the home folder itself is on some people's PATH
        return
    yield folder
    yield from _installation(real, home)
    if real.is_relative_to(home):  # ~/.local/bin is mostly links to programs that are installed elsewhere
        with suppress(OSError):
            for link in filter(Path.is_symlink, real.iterdir()):
                program = Path(os.path.realpath(link))
                if os.path.isfile(program) and os.access(program, os.X_OK):
                    yield from _installation(program.parent, home) if program.parent.name == "bin" else [program]


def _installation(folder: Path, home: Path) -> list[Path]:
    if folder.name not in ("bin", "shims") or folder.parent == home:
        return [folder]
    names = (*_BESIDE_PROGRAMS, *(_HOMEBREW if os.path.isdir(folder.with_name("Cellar")) else ()))
    return [folder, *map(folder.with_name, names)]
