"""The settings that give a Codex worker `edit` or `full` access."""

import json

from xmsg.bus.ports import Launch
from xmsg.core.grants import Grant
from xmsg.system.worktrees import Layout

GRANTS = (Grant.EDIT, Grant.FULL)
# In `start.command`, these would win over the settings that are given here.
RIVALS = (
    *("-s", "--sandbox", "-a", "--ask-for-approval", "--approve-for-me"),
    *("--dangerously-bypass-approvals-and-sandbox", "--yolo"),
)

_PROFILE = "xmsg-edit"


def settings(launch: Launch) -> dict[str, str]:
    """Keys of config.toml, with their values in TOML."""
    never_asks = {"approval_policy": toml("never")}
    if launch.access is Grant.EDIT:
        profile = f'{{extends = ":workspace", filesystem = {_files(Layout.of(launch.cwd))}}}'
        return never_asks | {"default_permissions": toml(_PROFILE), f"permissions.{_PROFILE}": profile}
    if launch.access is Grant.FULL:
        return never_asks | {"sandbox_mode": toml("danger-full-access")}
    return {}


def toml(text: str) -> str:
    return json.dumps(text, ensure_ascii=False)


def _files(layout: Layout) -> str:
    """Its usual sandbox keeps all of the git folder read-only, so that nothing can be committed."""
    # The longest path wins. The git folder is named because it may lie where anything can be written, as in /tmp.
    rules = dict.fromkeys([layout.common, *layout.configuration()], "read")
    rules |= dict.fromkeys(layout.written_by_commits(), "write")
    return "{" + ", ".join(f"{toml(str(path))} = {toml(access)}" for path, access in rules.items()) + "}"
