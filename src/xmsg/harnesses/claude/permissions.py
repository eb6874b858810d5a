"""A Claude Code session's permission mode, and its person's rules.

Shift-Tab changes the mode and leaves no trace. The transcript names the mode at each prompt, and a hook names it at
each call of xmsg. So a sender's mode is known as it sends, while an idle receiver's may have changed since.
"""

import re
import time
from collections.abc import Container, Iterator
from pathlib import Path
from typing import NamedTuple

from xmsg.core.access import Access
from xmsg.core.errors import Json
from xmsg.core.messages import Process
from xmsg.harnesses.claude import invocation, offline, transcript
from xmsg.harnesses.claude.registry import Entry, read_object
from xmsg.harnesses.records import dig, string

_BYPASS = "bypassPermissions"


class _Sighting(NamedTuple):
    at: float  # in Unix seconds
    mode: str


class Modes:
    """The last known mode of each process, which keeps it across `/clear`."""

    def __init__(self) -> None:
        self._last: dict[Process, _Sighting] = {}

    def note(self, process: Process, mode: str) -> None:
        self._last[process] = _Sighting(time.time(), mode)

    def keep(self, live: Container[Process]) -> None:
        self._last = {process: last for process, last in self._last.items() if process in live}

    def access(self, entry: Entry, home: Path, record: Path | None) -> Access:
        """`record` is its transcript, if no other process writes to that."""
        process = entry.process
        if process not in self._last:  # older rows are those of the process that had the conversation before
            self._last[process] = _Sighting((entry.started_at or 0) / 1000, _first_mode(entry, home))
        if record:
            self._last[process] = max(self._last[process], _Sighting(*transcript.last_mode(record)))
        mode = self._last[process].mode
        if mode == _BYPASS:
            return Access.FULL
        # Between turns nothing shows that it is still in plan mode, and mail would run in whichever mode it is in.
        return Access.READ_ONLY if mode == "plan" and not entry.is_idle else Access.GUARDED


def allows_start(entry: Entry, home: Path) -> bool:
    """Whether its person has allowed `start` by name."""
    options = invocation.of(entry.process)
    rules = re.split(r"[,\s]+", " ".join([*options.values("--allowedTools"), *options.values("--allowed-tools")]))
    for settings in _settings(entry, home):
        if isinstance(allowed := dig(settings, "permissions", "allow"), list):
            rules += allowed
    return any(rule in offline.START_TOOLS for rule in rules)


def inbound(entry: Entry, home: Path) -> str:
    """Its person's `crossSessionInbound`; empty if they have not set it."""
    return next(filter(None, (string(settings, "crossSessionInbound") for settings in _settings(entry, home))), "")


def _first_mode(entry: Entry, home: Path) -> str:
    options = invocation.of(entry.process)
    if "--dangerously-skip-permissions" in options.options:
        return _BYPASS
    defaults = (string(settings, "permissions", "defaultMode") for settings in _settings(entry, home))
    return next(iter(options.values("--permission-mode")), "") or next(filter(None, defaults), "")


def _settings(entry: Entry, home: Path) -> Iterator[Json]:
    """The project's and the person's, the one that wins first."""
    project = Path(entry.cwd or "/", ".claude")
    return map(read_object, (project / "settings.local.json", project / "settings.json", home / "settings.json"))
