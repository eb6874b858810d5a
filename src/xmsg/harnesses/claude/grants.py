"""The options that give a Claude Code worker `edit` or `full` access."""

import json
import os
import re
import sys
from contextlib import suppress
from pathlib import Path

from xmsg.bus.ports import Launch
from xmsg.core.errors import Json
from xmsg.core.grants import Grant
from xmsg.harnesses.claude import gate
from xmsg.system.git_commands import Git
from xmsg.system.worktrees import Layout

GRANTS = (Grant.EDIT, Grant.FULL)
# In `start.command`, this would win over the mode that is given here.
RIVALS = ("--dangerously-skip-permissions",)

_COMMITTING = [f"Bash(git {verb} *)" for verb in ("add", "rm", "mv", "commit")]
# While a command runs, its sandbox puts a device at each of these that the folder lacks, and `git add --all` fails.
_STAND_INS = (
    *(".bash_profile", ".bashrc", ".claude", ".gitconfig", ".gitmodules", ".idea", ".mcp.json", ".profile"),
    *(".ripgreprc", ".vscode", ".zprofile", ".zshrc"),
)


async def options(launch: Launch) -> list[str]:
    if launch.access is Grant.EDIT:
        # It refuses whatever it would ask about, since nobody is there to answer.
        layout = Layout.of(launch.cwd)
        for_git = {"core.excludesFile": str(await _ignoring_stand_ins(launch, layout))}
        if not _has_sandbox(launch):
            # A repository can keep its hooks, or what they run, among the files that the worker may edit.
            for_git["core.hooksPath"] = os.devnull
        return _with("dontAsk", _editing(layout) | {"env": _git_variables(launch, for_git)})
    if launch.access is Grant.FULL:
        return _with("bypassPermissions", gate.settings())
    return []


def _with(mode: str, settings: Json) -> list[str]:
    return [f"--permission-mode={mode}", f"--settings={json.dumps(settings)}"]


def _editing(layout: Layout) -> Json:
    """Where its sandbox cannot run, as on Linux without bubblewrap and socat, only the commands named here do."""
    return {
        "sandbox": {
            "enabled": True,
            "autoAllowBashIfSandboxed": True,
            "allowUnsandboxedCommands": False,
            "failIfUnavailable": False,
        },
        "permissions": {
            "allow": [_edit_rule(layout.top), *_COMMITTING],
            "deny": [_edit_rule(path) for path in layout.configuration()],
        },
    }


def _has_sandbox(launch: Launch) -> bool:
    return sys.platform == "darwin" or all(launch.launcher.which(program) for program in ("bwrap", "socat"))


async def _ignoring_stand_ins(launch: Launch, layout: Layout) -> Path:
    """A file that lists those, and what the person's git ignores."""
    named = await Git(launch.launcher, layout.top).attempt("config", "--path", "core.excludesFile")
    usual = Path(launch.env.get("XDG_CONFIG_HOME") or Path.home() / ".config", "git/ignore")
    theirs = b""
    with suppress(OSError):
        theirs = (usual if named.status else layout.top / named.text.rstrip("\n")).read_bytes()
    ignored = layout.own / "xmsg-exclude"
    ignored.unlink(missing_ok=True)  # before a resume, the worker could have made it a link
    ignored.write_bytes(b"\n".join([theirs, *map(str.encode, _STAND_INS)]))
    return ignored


def _git_variables(launch: Launch, settings: dict[str, str]) -> dict[str, str]:
    """They give these settings to the worker's git, and to no other."""
    count = launch.env.get("GIT_CONFIG_COUNT", "")
    first = int(count) if count.isdecimal() else 0
    variables = {"GIT_CONFIG_COUNT": str(first + len(settings))}
    for index, (key, value) in enumerate(settings.items(), first):
        variables[f"GIT_CONFIG_KEY_{index}"] = key
        variables[f"GIT_CONFIG_VALUE_{index}"] = value
    return variables


def _edit_rule(path: Path) -> str:
    """It binds the sandbox too. One leading slash would mean the settings' own folder."""
    pattern = re.sub(r"([*?\[\]\\])", r"\\\1", str(path))
    return f"Edit(/{pattern}/**)" if path.is_dir() else f"Edit(/{pattern})"
