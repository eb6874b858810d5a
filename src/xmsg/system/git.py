"""Which repository and branch a folder is on, read from git's files: running git would cost more than a send."""

import os
import sys
import threading
from typing import NamedTuple

_LONGEST_READ = 0.2  # seconds


class Checkout(NamedTuple):
    repository: str = ""  # the same for all of its worktrees; outside git, the folder itself
    branch: str = ""
    worktree: str = ""  # the top folder of this checkout


_readers: dict[str, threading.Thread] = {}
_last_read: dict[str, Checkout] = {}


def checkout(cwd: str) -> Checkout:
    return _read(cwd) if sys.platform == "linux" else _read_aside(cwd)


def _read_aside(cwd: str) -> Checkout:
    """On macOS a read in ~/Documents and the like blocks until the person answers a prompt, and the daemon must not."""

    def read() -> None:
        _last_read[cwd] = _read(cwd)

    if cwd not in _readers or not _readers[cwd].is_alive():
        reader = _readers[cwd] = threading.Thread(target=read, daemon=True)
        reader.start()
        reader.join(_LONGEST_READ)
    return _last_read.get(cwd, Checkout())


def _read(cwd: str) -> Checkout:
    if not os.path.isabs(cwd) or "\0" in cwd:
        return Checkout()
    folder = real = os.path.realpath(cwd)
    while not _is_checkout(os.path.join(folder, ".git")):
        if folder == os.sep:
            return Checkout(real)
        folder = os.path.dirname(folder)
    head = _first_line(os.path.join(_own_folder(folder), "HEAD"))
    branch = head.removeprefix("ref: refs/heads/") if head.startswith("ref: ") else head[:8]
    return Checkout(common_folder(folder).removesuffix(f"{os.sep}.git"), branch, folder)


def common_folder(top: str) -> str:
    """The git folder that this checkout shares with the repository's other worktrees."""
    own = _own_folder(top)
    return os.path.normpath(os.path.join(own, _first_line(os.path.join(own, "commondir"))))


def _own_folder(top: str) -> str:
    git = os.path.join(top, ".git")
    link = _first_line(git)  # in a worktree or a submodule, it is a file
    return os.path.join(top, link.removeprefix("gitdir: ")) if link.startswith("gitdir: ") else git


def _is_checkout(git: str) -> bool:
    """While a command runs, a harness's sandbox puts an empty `.git` in each folder that it may write, even /tmp."""
    if not os.access(git, os.F_OK):  # the usual case, and each send asks
        return False
    return os.path.exists(os.path.join(git, "HEAD")) or _first_line(git).startswith("gitdir: ")


def _first_line(file: str) -> str:
    try:
        with open(file, "rb", buffering=0) as opened:
            return opened.read(4096).decode(errors="replace").partition("\n")[0].strip().replace("\0", "")
    except OSError:
        return ""
