"""Every folder of a harness. People keep several, and choose one with a variable such as CLAUDE_CONFIG_DIR.

Each one that xmsg has been shown is a link in the state folder. A link is made in one step, so the installer and the
daemon need no lock.
"""

import hashlib
import os
from collections.abc import Callable, Mapping
from contextlib import suppress
from pathlib import Path

from xmsg import paths
from xmsg.bus.ports import Host
from xmsg.client import shipped

Env = Mapping[str, str]


class Folders:
    """Those of one shipped harness. Its install.toml names the variable and the default."""

    def __init__(self, harness: str) -> None:
        table = shipped.table(harness)
        self._harness, self._variable = harness, table.get("variable", "")
        self._default = Path.home() / table["folder"]
        self._links = Path(paths.state_dir(), "folders")
        self._shown: set[Path] = set()

    def chosen(self, env: Env, cwd: str | Path = "") -> Path | None:
        """The folder that the variable names, if it is set."""
        value = env.get(self._variable)
        return Path(os.path.abspath(os.path.join(cwd, os.path.expanduser(value)))) if value else None

    @property
    def own(self) -> Path:
        """The one that the harness would use in this process's environment."""
        return self.chosen(os.environ) or self._default

    def used_by(self, env: Env, cwd: str | Path) -> Path:
        """The one that the harness would use in a caller's environment."""
        return self.chosen(env, cwd) or self._default

    def all(self) -> list[Path]:
        """`own` first, and each once. They need not exist."""
        by_target: dict[str, Path] = {}
        for folder in (self.own, self._default, *self.added()):
            by_target.setdefault(os.path.realpath(folder), folder)
        return list(by_target.values())

    def added(self) -> list[Path]:
        found = []
        for link in sorted(self._links.glob(f"{self._harness}.*")):
            with suppress(OSError):
                found.append(link.readlink())
        return found

    def add(self, env: Env, cwd: str = "") -> bool:
        """Remember the folder that `env` chooses, if it exists. Cheap enough for every call.

        True if `all` may have changed: the watch would tell only after the call that showed it had been refused.
        """
        if not ((folder := self.chosen(env, cwd)) and os.path.isdir(folder)):
            return False
        is_new, self._shown = folder not in self._shown, self._shown | {folder}
        with suppress(OSError):  # it is there already; or the disk is full, and the next call tries again
            self._make_room()
            self._link(folder).symlink_to(folder)
            is_new = True
        return is_new

    def remove(self, env: Env) -> None:
        if folder := self.chosen(env):
            self._link(folder).unlink(missing_ok=True)

    def watch(self, host: Host, on_change: Callable[[], None]) -> None:
        """Call back when `all` may have changed. Use this callback for no other watch."""
        with suppress(OSError):  # or the watch would be on the state folder, where every write would wake it
            self._make_room()
        host.watch([self._links], on_change)

    def environment(self, folder: Path, env: Env = os.environ) -> dict[str, str | None]:
        """What makes the harness use `folder` in `env`. None unsets: naming the default is not always the same."""
        is_named = folder != self._default or folder == self.chosen(env)
        return {self._variable: str(folder) if is_named else None}

    def _link(self, folder: Path) -> Path:
        return self._links / f"{self._harness}.{hashlib.sha256(os.fsencode(folder)).hexdigest()[:16]}"

    def _make_room(self) -> None:
        for folder in (self._links.parent, self._links):
            os.makedirs(folder, 0o700, exist_ok=True)
