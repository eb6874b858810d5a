"""What a request to install means on this machine: which harnesses, which pieces and which command."""

import os
import shutil
import sys
import sysconfig
from collections.abc import Collection, Sequence
from pathlib import Path

from xmsg.core.errors import Code, Refusal, quoted
from xmsg.install.description import Description, descriptions


def named(names: Sequence[str]) -> list[Description]:
    """A harness may be given by its name, its title or its program, in any case, and several with commas between."""
    chosen = {}
    for name in filter(str.strip, ",".join(names).split(",")):
        harness = next((it for it in descriptions().values() if _folded(name) in _spellings(it)), None)
        if harness is None:
            raise Refusal(Code.NOT_FOUND, f"There is no harness called {quoted(name)}.", f"Name any of: {_known()}.")
        chosen[harness.name] = harness
    return list(chosen.values())


def found() -> list[Description]:
    if present := [harness for harness in descriptions().values() if harness.is_present(os.environ)]:
        return present
    raise Refusal(
        Code.NOT_FOUND,
        "No harness was found, on PATH or by its folder.",
        f"Install one first, or name it to wire it up ahead: {_known()}.",
    )


def check_pieces(names: Collection[str], harnesses: Sequence[Description]) -> None:
    known = sorted({name for harness in harnesses for name in harness.pieces})
    for name in names:
        if name not in known:
            raise Refusal(
                Code.NOT_FOUND, f"There is no piece called {quoted(name)}.", f"Name any of: {', '.join(known)}."
            )


def command(chosen: Path | None = None) -> Path:
    """The absolute path that harnesses will run.

    A link to this program on PATH beats the program's own path, because pipx, uv and Nix keep the link through an
    upgrade.
    """
    own = Path(sys.argv[0]) if Path(sys.argv[0]).name == "xmsg" else Path(sysconfig.get_path("scripts"), "xmsg")
    on_path = (Path(folder, "xmsg") for folder in os.get_exec_path())
    links = (path for path in on_path if path.is_absolute() and path != path.resolve() == own.resolve())
    path = Path(os.path.abspath(chosen or next(links, own)))
    if path.name != "xmsg" or not shutil.which(path):
        raise Refusal(Code.NOT_FOUND, f"{path} is not a program called xmsg.", "Give the right path with --command.")
    return path


def _spellings(harness: Description) -> set[str]:
    return set(map(_folded, (harness.name, harness.title, *harness.programs)))


def _folded(name: str) -> str:
    return "".join(filter(str.isalnum, name.lower()))


def _known() -> str:
    return ", ".join(descriptions())
