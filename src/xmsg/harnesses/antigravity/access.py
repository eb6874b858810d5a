"""What a conversation may do, by its command line and its settings. The modes that Shift-Tab chooses all ask first."""

from collections.abc import Sequence
from contextlib import suppress
from functools import lru_cache
from pathlib import Path
from urllib.parse import unquote

from xmsg.core.access import Access
from xmsg.core.errors import Json
from xmsg.harnesses.antigravity import facts
from xmsg.harnesses.records import dig, parse_row, string

_PRESET = "AGENT_PERMISSION_PRESET_"
_NO_PRESET = ("", "NONE", "UNSPECIFIED")
_NEVER_ASKS = "CASCADE_COMMANDS_AUTO_EXECUTION_EAGER"


def access(app: Path, cwd: str, arguments: Sequence[str]) -> Access:
    """`app` is the folder of the program that has the conversation."""
    is_full = _command_line_is_full(app, arguments) if app == facts.apps()[0] else _app_is_full(cwd)
    return Access.FULL if is_full else Access.GUARDED


def _command_line_is_full(app: Path, arguments: Sequence[str]) -> bool:
    settings = _read(app / "settings.json")
    never_asks = "--dangerously-skip-permissions" in arguments or settings.get("toolPermission") == "always-proceed"
    return never_asks and not ("--sandbox" in arguments or settings.get("enableTerminalSandbox"))


def _app_is_full(cwd: str) -> bool:
    """A project's settings come before the person's, and a preset before the older settings that it replaces."""
    own, project = dig(_read(facts.home() / "config/config.json"), "userSettings"), _project_settings(cwd)
    for settings in (project, own):
        if (preset := string(settings, "permissionPreset").removeprefix(_PRESET)) not in _NO_PRESET:
            return preset == "TURBO"
    policy = string(project, "autoExecutionPolicy") or string(own, "autoExecutionPolicy")
    return policy == _NEVER_ASKS and not project.get("sandboxMode", dig(own, "enableTerminalSandbox"))


def _project_settings(cwd: str) -> Json:
    for file in sorted((facts.home() / "config/projects").glob("*.json")):
        match _read(file):
            case {"projectResources": {"resources": list(resources)}, "settings": dict(settings)}:
                uris = (string(one, "folderUri") or string(one, "gitFolder", "folderUri") for one in resources)
                if any(uri and Path(unquote(uri.removeprefix("file://"))) == Path(cwd) for uri in uris):
                    return settings
    return {}


def _read(file: Path) -> Json:
    with suppress(OSError):
        return _parsed(file, file.stat().st_ctime_ns)
    return {}


@lru_cache(maxsize=256)
def _parsed(file: Path, _version: int) -> Json:
    """Every hook asks."""
    return parse_row(file.read_bytes()) or {}
