"""What only Codex can say of itself, since its settings have many layers and `codex` is often a launcher.

Asking takes half as long as a short run, so the answer is kept until the program or its settings change.
"""

import os
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from xmsg.bus.ports import Unreachable
from xmsg.harnesses.codex import rpc
from xmsg.harnesses.codex.home import Home, holder_of
from xmsg.harnesses.records import dig
from xmsg.system import processes
from xmsg.system.launch import Launcher

_SYSTEM_SETTINGS = Path("/etc/codex")


class Installed(NamedTuple):
    program: Path  # behind any launchers
    servers: list[str]  # the names of its MCP servers
    takes_any_profile: bool  # an administrator can allow only certain permission profiles


class _Answer(NamedTuple):
    installed: Installed
    sources: Sequence[Path]
    versions: Sequence[tuple[int, int] | None]


_answers: dict[tuple[str, Path], _Answer] = {}


async def find(launcher: Launcher, home: Path, options: Sequence[str]) -> Installed:
    """`options` must keep the folder's own settings out. Raises Unreachable, OSError or Refusal."""
    command = launcher.resolve(["codex", *options])
    known = _answers.get((command[0], home))
    if known and known.versions == [*map(_version, known.sources)]:
        return known.installed
    sources = [Path(command[0]), _SYSTEM_SETTINGS, *_SYSTEM_SETTINGS.glob("*.toml"), home / "config.toml"]
    sources += home.glob("*.config.toml")
    versions = [*map(_version, sources)]  # before Codex reads them, so that no change is missed
    found = await _ask(launcher, home, command)
    _answers[command[0], home] = _Answer(found, [*sources, found.program], [*versions, _version(found.program)])
    return found


def _version(file: Path) -> tuple[int, int] | None:
    with suppress(OSError):
        stat = os.stat(file)
        return stat.st_ino, stat.st_ctime_ns
    return None


async def _ask(launcher: Launcher, home: Path, command: Sequence[str]) -> Installed:
    home.mkdir(exist_ok=True)  # Codex makes it only if it is not named
    async with rpc.private(Home(home), command, launcher.environ(), launcher.cwd) as server:
        servers = dig(await server.call("config/read"), "config", "mcp_servers")
        profiles = dig(await server.call("configRequirements/read"), "requirements", "allowedPermissionProfiles")
        pid = dig(await server.call("server/diagnostics"), "process", "id")
        process = processes.find(pid) if isinstance(pid, int) else None
        holder = holder_of(process) if process else None
    if not (holder and isinstance(servers, dict)):
        raise Unreachable("it describes itself in a format that this version of xmsg does not know")
    return Installed(Path(holder.program), list(servers), takes_any_profile=not profiles)
