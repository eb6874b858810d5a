"""The options that give a Claude Code worker `edit` or `full` access."""

import json
import re
from pathlib import Path

from xmsg.bus.ports import Launch
from xmsg.core.errors import Json
from xmsg.core.grants import Grant
from xmsg.system.worktrees import Layout

GRANTS = (Grant.EDIT, Grant.FULL)
# In `start.command`, this would win over the mode that is given here.
RIVALS = ("--dangerously-skip-permissions",)

_COMMITTING = [f"Bash(git {verb} *)" for verb in ("add", "rm", "mv", "commit")]


def options(launch: Launch) -> list[str]:
    if launch.access is Grant.EDIT:
        # It refuses whatever it would ask about, since nobody is there to answer.
        return _with("dontAsk", _editing(Layout.of(launch.cwd)))
    if launch.access is Grant.FULL:
        # Otherwise this mode holds its own task at a dialog.
        return _with("bypassPermissions", {"crossSessionInbound": "accept"})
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


def _edit_rule(path: Path) -> str:
    """It binds the sandbox too. One leading slash would mean the settings' own folder."""
    pattern = re.sub(r"([*?\[\]\\])", r"\\\1", str(path))
    return f"Edit(/{pattern}/**)" if path.is_dir() else f"Edit(/{pattern})"
