"""The submodules of a worktree, which git leaves empty."""

from pathlib import Path

from xmsg.core.errors import Refusal
from xmsg.system.git_commands import Git

# Marks the commit that a submodule was filled with, which need not be on any branch.
_BASE = "refs/remotes/xmsg/base"


async def fill(git: Git, source: Path) -> list[str]:
    """Check out each one, and those within it. Returns what went wrong, in sentences."""
    faults = []
    for name, path in await _declared(git):
        try:
            await _fill_one(git, name, path, source / path)
            if (git.folder / path / ".git").exists():  # not with `update = none`
                await git.at(path).run("update-ref", _BASE, "HEAD")
                faults += await fill(git.at(path), source / path)
        except Refusal as refusal:
            faults.append(f"The submodule {path} is not filled. {refusal.detail}")
    return faults


async def with_own_commits(git: Git) -> list[str]:
    """Those whose commits would be lost with the worktree, since git keeps their repositories in it."""
    script = 'test -z "$(git rev-list -n 1 HEAD --branches --not --remotes)" || echo "$displaypath"'
    if not (git.folder / ".gitmodules").exists():
        return []
    return (await git.run("submodule", "--quiet", "foreach", "--recursive", script)).splitlines()


async def _declared(git: Git) -> list[tuple[str, str]]:
    """The name and the path of each."""
    if not (git.folder / ".gitmodules").exists():
        return []
    found = await git.attempt("config", "-z", "--file", ".gitmodules", "--get-regexp", r"^submodule\..*\.path$")
    entries = (entry.partition("\n") for entry in found.text.split("\0")[:-1])
    return [(key.removeprefix("submodule.").removesuffix(".path"), path) for key, _, path in entries]


async def _fill_one(git: Git, name: str, path: str, filled: Path) -> None:
    """From the starter's own copy if it has one, which needs no network and has the commits that were never pushed."""
    if (filled / ".git").exists():
        settings = "protocol.file.allow=always", f"submodule.{name}.url={filled}", f"submodule.{name}.active=true"
        copied = await git.attempt(
            *(word for setting in settings for word in ("-c", setting)), "submodule", "update", "--", path
        )
        origin = await git.at(filled).attempt("remote", "get-url", "origin")
        if (git.folder / path / ".git").exists() and not origin.status:
            await git.at(path).run("remote", "set-url", "origin", origin.text.strip())
        if not copied.status:
            return
    await git.run("submodule", "update", "--init", "--", path)
