"""Which repository and branch a folder is on, read from git's files: running git would cost more than a send."""

import os
from typing import NamedTuple


class Checkout(NamedTuple):
    repository: str = ""  # the same for all of its worktrees; outside git, the folder itself
    branch: str = ""


def checkout(cwd: str) -> Checkout:
    if not os.path.isabs(cwd) or "\0" in cwd:
        return Checkout()
    folder = real = os.path.realpath(cwd)
    while not os.path.exists(git := os.path.join(folder, ".git")):
        if folder == os.sep:
            return Checkout(real)
        folder = os.path.dirname(folder)
    if (link := _first_line(git)).startswith("gitdir: "):  # a worktree or a submodule
        git = os.path.join(folder, link.removeprefix("gitdir: "))
    common = os.path.normpath(os.path.join(git, _first_line(os.path.join(git, "commondir"))))
    head = _first_line(os.path.join(git, "HEAD"))
    branch = head.removeprefix("ref: refs/heads/") if head.startswith("ref: ") else head[:8]
    return Checkout(common.removesuffix(f"{os.sep}.git"), branch)


def _first_line(file: str) -> str:
    try:
        with open(file, "rb", buffering=0) as opened:
            return opened.read(4096).decode(errors="replace").partition("\n")[0].strip().replace("\0", "")
    except OSError:
        return ""
