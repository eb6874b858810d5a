"""The settings that say what a Codex may do, such as those that give a worker `edit` or `full` access."""

import json
from typing import Any

from xmsg.bus.ports import Launch
from xmsg.core.grants import Grant
from xmsg.harnesses.records import dig
from xmsg.system.worktrees import Layout

GRANTS = (Grant.EDIT, Grant.FULL)
# In `start.command`, these would win over the settings that are given here.
RIVALS = (
    *("-s", "--sandbox", "-a", "--ask-for-approval", "--approve-for-me"),
    *("--dangerously-bypass-approvals-and-sandbox", "--yolo"),
)


# The person's settings that keep temporary folders out of the usual sandbox. A profile does not heed them by itself.
_EXCLUSIONS = {"exclude_slash_tmp": ":slash_tmp", "exclude_tmpdir_env_var": ":tmpdir"}


def settings(launch: Launch, config: Any) -> dict[str, str]:
    """Keys of config.toml, with their values in TOML. `config` has the person's own."""
    never_asks = {"approval_policy": toml("never")}
    if launch.access is Grant.EDIT:
        kept_out = {path: "read" for key, path in _EXCLUSIONS.items() if dig(config, "sandbox_workspace_write", key)}
        return never_asks | profile("xmsg-edit", kept_out | _files(Layout.of(launch.cwd)), extends=":workspace")
    if launch.access is Grant.FULL:
        return never_asks | {"sandbox_mode": toml("danger-full-access")}
    return {}


def profile(name: str, files: dict[str, str], extends: str = "") -> dict[str, str]:
    """The settings that define a permission profile and choose it. `files` says `read` or `write` for each path."""
    rules = ", ".join(f"{toml(path)} = {toml(access)}" for path, access in files.items())
    base = f"extends = {toml(extends)}, " if extends else ""
    return {"default_permissions": toml(name), f"permissions.{name}": f"{{{base}filesystem = {{{rules}}}}}"}


def options(settings: dict[str, str]) -> list[str]:
    """As they are given on the command line."""
    return [word for key, value in settings.items() for word in ("-c", f"{key}={value}")]


def toml(text: str) -> str:
    return json.dumps(text, ensure_ascii=False)


def _files(layout: Layout) -> dict[str, str]:
    """Its usual sandbox keeps all of the git folder read-only, so that nothing can be committed."""
    # The longest path wins. The git folder is named because it may lie where anything can be written, as in /tmp.
    rules = dict.fromkeys([layout.common, *layout.configuration()], "read")
    rules |= dict.fromkeys(layout.written_by_commits(), "write")
    return {str(path): access for path, access in rules.items()}
