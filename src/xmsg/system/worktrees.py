"""Making a git worktree for a new session."""

import re
import secrets
from pathlib import Path

from xmsg.core.errors import Code, Refusal, quoted
from xmsg.system.git import checkout
from xmsg.system.launch import Launcher


async def add(launcher: Launcher, branch: str, parent: Path) -> Path:
    """A new worktree under `parent`, on a new branch from HEAD. Returns the launcher's folder there. Raises Refusal."""
    if not (top := checkout(str(launcher.cwd)).worktree):
        raise Refusal(
            Code.BAD_REQUEST, f"{launcher.cwd} is in no git repository.", "Leave `worktree` out, or set `cwd`."
        )
    # git would read a leading dash as an option, and `@{-1}` as an earlier branch.
    is_plain = branch.isprintable() and not branch.startswith("-") and "@{" not in branch
    if not is_plain or (await launcher.run(["git", "check-ref-format", "--branch", branch])).status:
        raise Refusal(Code.BAD_REQUEST, f"{quoted(branch)} is no valid branch name.", "Use one such as fix/login.")
    words = re.sub(r"[^\w.-]+", "-", f"{Path(top).name[:40]}-{branch[:40]}", flags=re.ASCII)
    folder = parent / f"{words}-{secrets.token_hex(2)}"
    made = await launcher.run(["git", "worktree", "add", "--quiet", "-b", branch, str(folder), "HEAD"])
    if made.status:
        detail = f"git made no worktree: {quoted(made.text.strip(), 300)}."
        raise Refusal(
            Code.CONFLICT, detail, "Name a branch that does not exist yet, in a repository that has a commit."
        )
    same_place = folder / launcher.cwd.relative_to(top)
    return same_place if same_place.is_dir() else folder


async def undo(launcher: Launcher, branch: str, folder: Path) -> None:
    """For a session that never started. git itself refuses if either holds any work."""
    await launcher.run(["git", "worktree", "remove", checkout(str(folder)).worktree])
    await launcher.run(["git", "branch", "--delete", branch])
