"""A worker's git worktree: making it ready to work in, and taking it away again."""

import asyncio
import os
import re
import secrets
import shutil
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from xmsg.core.errors import Code, Refusal, quoted
from xmsg.system import submodules
from xmsg.system.git import checkout
from xmsg.system.git_commands import Git, last_words
from xmsg.system.launch import Launcher

_INCLUDE = ".worktreeinclude"  # patterns, as in .gitignore, for the untracked files that a worktree needs
_MOST_NAMED = 20


class Plan(NamedTuple):
    """A worktree that is about to be made."""

    source: Path  # the top of the starter's checkout
    folder: Path
    branch: str
    is_new_branch: bool


class Made(NamedTuple):
    cwd: Path  # the place in it that answers to the starter's folder
    left_behind: Sequence[str] = ()  # the starter's uncommitted files, which it lacks
    faults: Sequence[str] = ()  # what else is amiss, in sentences


class Layout(NamedTuple):
    """Where git keeps what belongs to a worktree."""

    top: Path
    own: Path  # its index and HEAD
    common: Path  # the repository's git folder

    @classmethod
    def of(cls, cwd: Path) -> "Layout":
        top = Path(checkout(str(cwd)).worktree)
        own = top / os.fsdecode((top / ".git").read_bytes()).removeprefix("gitdir: ").rstrip("\n")
        return cls(top, own.resolve(), own.resolve().parent.parent)

    def written_by_commits(self) -> list[Path]:
        shared = (self.common / name for name in ("objects", "refs", "reftable", "logs", "lfs"))
        return [self.top, self.own, *filter(Path.exists, shared)]

    def configuration(self) -> list[Path]:
        """Whoever writes one of these chooses what the person's git runs next."""
        shared = (self.common / name for name in ("config", "config.worktree", "hooks", "info", "modules"))
        own = (self.own / name for name in ("commondir", "gitdir", "config.worktree", "modules"))
        return list(filter(Path.exists, (self.top / ".git", *shared, *own)))


async def plan(launcher: Launcher, branch: str, parent: Path) -> Plan:
    """For a worktree under `parent`, of the launcher's repository. Makes nothing. Raises Refusal."""
    if not (top := checkout(str(launcher.cwd)).worktree):
        raise Refusal(
            Code.BAD_REQUEST, f"{launcher.cwd} is in no git repository.", "Leave `worktree` out, or set `cwd`."
        )
    git = Git(launcher, Path(top))
    # git would read a leading dash as an option, and `@{-1}` as an earlier branch.
    is_plain = branch.isprintable() and not branch.startswith("-") and "@{" not in branch
    if not is_plain or (await git.attempt("check-ref-format", "--branch", branch)).status:
        raise Refusal(Code.BAD_REQUEST, f"{quoted(branch)} is no valid branch name.", "Use one such as fix/login.")
    words = re.sub(r"[^\w.-]+", "-", f"{git.folder.name[:40]}-{branch[:40]}", flags=re.ASCII)
    is_new = bool((await git.attempt("show-ref", "--verify", f"refs/heads/{branch}")).status)
    return Plan(git.folder, parent / f"{words}-{secrets.token_hex(2)}", branch, is_new)


async def add(launcher: Launcher, plan: Plan) -> Made:
    """Raises Refusal, after which `undo` clears up."""
    source, faults = Git(launcher, plan.source), []
    place = str(plan.folder)
    wanted = (
        ("-b", plan.branch, place, await _start_of(source, plan.branch)) if plan.is_new_branch else (place, plan.branch)
    )
    added = await source.attempt("worktree", "add", "--quiet", *wanted)
    if added.status and not (plan.folder / ".git").exists():
        remedy = "Name a branch that is checked out nowhere else, in a repository that has a commit."
        raise Refusal(Code.CONFLICT, f"git made no worktree: {last_words(added)}.", remedy)
    if added.status:  # git keeps a worktree only if its checkout was whole
        faults.append(f"The post-checkout hook exited with {added.status}: {last_words(added)}.")
    # A sandbox can protect only what exists.
    (Layout.of(plan.folder).own / "config.worktree").touch()
    faults += await submodules.fill(source.at(plan.folder), plan.source)
    included = await _included(source)
    faults += await asyncio.to_thread(_copy, included, plan.source, plan.folder)
    copied = set(included)
    left_behind = [file for file in await _changed(source) if file not in copied]
    same_place = plan.folder / launcher.cwd.relative_to(plan.source)
    return Made(same_place if same_place.is_dir() else plan.folder, shortened(left_behind), faults)


async def undo(launcher: Launcher, plan: Plan) -> None:
    """For a worker that never got its task, however far `add` came."""
    git = Git(launcher, plan.source)
    await asyncio.to_thread(shutil.rmtree, plan.folder, ignore_errors=True)
    await git.attempt("worktree", "remove", "--force", "--force", str(plan.folder))  # twice for one that is half made
    if plan.is_new_branch:
        await git.attempt("branch", "--delete", plan.branch)  # git refuses if it has commits of its own


async def uncommitted(launcher: Launcher, top: Path) -> list[str]:
    """For a worker that has just been closed. Raises Refusal."""
    try:
        return shortened(await _changed(Git(launcher, top)))
    except Refusal as refusal:
        detail = f"It is closed, but what it left uncommitted is not known. {refusal.detail}"
        raise Refusal(refusal.code, detail, f"Look in {top}.") from refusal


async def remove(launcher: Launcher, top: Path) -> None:
    """Take a worktree away, and keep its branch. Raises Refusal if any work would be lost."""
    git = Git(launcher, top)
    if files := await uncommitted(launcher, top):
        raise _kept(top, f"has uncommitted files: {', '.join(files)}", "Commit or discard them")
    if await git.run("rev-list", "-n", "1", "HEAD", "--not", "--branches", "--remotes", "--tags"):
        raise _kept(top, "has commits that are on no branch", "Make a branch for them")
    if paths := await submodules.with_own_commits(git):
        raise _kept(top, f"has submodules with commits that are nowhere else: {', '.join(paths)}", "Push them")
    # Without `--force`, git refuses every worktree that has a submodule.
    await git.at(Layout.of(top).common).run("worktree", "remove", "--force", str(top))


def shortened(files: Sequence[str]) -> list[str]:
    """Few enough for a model to read."""
    more = len(files) - _MOST_NAMED
    return [*files[:_MOST_NAMED], f"and {more} more"] if more > 0 else list(files)


def _kept(top: Path, why: str, step: str) -> Refusal:
    return Refusal(Code.CONFLICT, f"It is closed, but its worktree {top} {why}.", f"{step}, then remove it again.")


async def _start_of(git: Git, branch: str) -> str:
    """Where a new branch begins: as with `git switch`, at the one remote branch of that name, if there is one."""
    remote = (await git.run("for-each-ref", "--format=%(refname)", f"refs/remotes/*/{branch}")).split()
    return remote[0] if len(remote) == 1 else "HEAD"


async def _changed(git: Git) -> list[str]:
    """Whatever the person's settings hide from `git status`."""
    options = "--porcelain", "-z", "--no-renames", "--untracked-files=normal", "--ignore-submodules=none"
    return [entry[3:] for entry in await git.entries("--no-optional-locks", "status", *options)]


async def _included(git: Git) -> list[str]:
    if not (git.folder / _INCLUDE).is_file():
        return []
    return await git.entries("ls-files", "-z", "--others", "--ignored", f"--exclude-from={_INCLUDE}")


def _copy(files: Sequence[str], source: Path, worktree: Path) -> list[str]:
    """Returns what went wrong. Nothing that the branch has is overwritten, and no link of its is followed out."""
    faults = []
    for file in files:
        copy = worktree / file
        if os.path.lexists(copy) or not copy.resolve().is_relative_to(worktree):
            continue
        try:
            copy.parent.mkdir(parents=True, exist_ok=True)
            if file.endswith("/"):  # a repository of its own
                shutil.copytree(source / file, copy, symlinks=True)
            else:
                shutil.copy2(source / file, copy, follow_symlinks=False)
        except OSError as error:
            faults.append(f"{file} was not copied: {error.strerror or error}.")
    return shortened(faults)
