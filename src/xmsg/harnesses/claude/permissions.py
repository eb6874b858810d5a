"""A Claude Code session's permission mode, and its person's rules.

Shift-Tab changes the mode and leaves no trace. The transcript names the mode at each prompt, and a hook writes it down
before each call that could reach xmsg. So a sender's mode is known as it sends. An idle receiver's may have changed
since, but if it is now bypass, Claude Code itself holds any message that does not state that mode.

A subagent can have a mode of its own, but is in bypass mode exactly when its session is.
"""

import os
import re
import sys
import time
from collections.abc import Container, Iterator
from contextlib import suppress
from enum import Enum, auto
from pathlib import Path
from typing import NamedTuple

from xmsg.core.access import Access
from xmsg.core.errors import Json
from xmsg.core.messages import Process
from xmsg.harnesses.claude import invocation, offline, transcript
from xmsg.harnesses.claude.registry import Entry, read_object
from xmsg.harnesses.claude.signs import Sign
from xmsg.harnesses.records import dig, parse_row, string

_BYPASS, _PLAN = "bypassPermissions", "plan"
_ALLOWS_BYPASS = "--allow-dangerously-skip-permissions"
_LONGEST_LINE = 64  # bytes, in the hook's list of modes
_MANAGED = Path("/Library/Application Support/ClaudeCode" if sys.platform == "darwin" else "/etc/claude-code")


class Inbound(Enum):
    BY_MODE = auto()  # in bypass mode it holds a message that does not state that mode
    ACCEPTS = auto()
    KEEPS_OUT = auto()  # it holds or refuses every message


class _Sighting(NamedTuple):
    at: float  # in Unix seconds
    mode: str


_NEVER = _Sighting(0, "")


class Modes:
    """The last known mode of each process, which keeps it across `/clear`."""

    def __init__(self) -> None:
        self._last: dict[Process, _Sighting] = {}
        self._began_in_bypass: set[Process] = set()

    def note(self, process: Process, mode: str) -> None:
        self._last[process] = _Sighting(time.time(), mode)

    def can_bypass(self, process: Process) -> bool:
        """Shift-Tab offers bypass mode only to a process that began in it, or with the option that allows it."""
        return process in self._began_in_bypass or _ALLOWS_BYPASS in invocation.of(process).options

    def keep(self, live: Container[Process]) -> None:
        self._began_in_bypass = {process for process in self._began_in_bypass if process in live}
        self._last = {process: last for process, last in self._last.items() if process in live}

    def access(self, entry: Entry, home: Path, record: Path | None) -> Access:
        """`record` is its transcript, if no other process writes to that."""
        process = entry.process
        if process not in self._last:  # older rows are those of the process that had the conversation before
            self._last[process] = _Sighting((entry.started_at or 0) / 1000, _first_mode(entry, home))
            if self._last[process].mode == _BYPASS:
                self._began_in_bypass.add(process)
        if record:
            self._last[process] = max(self._last[process], _Sighting(*transcript.last_mode(record)))
        last = self._last[process] = max(self._last[process], _last_call(entry, Sign.MAIN_MODES))
        if max(last, _last_call(entry, Sign.SUBAGENT_MODES)).mode == _BYPASS:
            return Access.FULL
        # Between turns nothing shows that it is still in plan mode, and mail would run in whichever mode it is in.
        return Access.READ_ONLY if last.mode == _PLAN and not entry.is_idle else Access.GUARDED

    def access_of_call(self, entry: Entry, session: Access, *, is_subagents: bool) -> Access:
        """For a call that it is making. In its shell, only the hook's latest line shows whose call that is."""
        by_main, by_subagent = _last_call(entry, Sign.MAIN_MODES), _last_call(entry, Sign.SUBAGENT_MODES)
        if by_subagent.mode == _PLAN and (is_subagents or by_subagent > self._last.get(entry.process, _NEVER)):
            return Access.READ_ONLY
        if session is Access.FULL and max(by_main, by_subagent).mode != _BYPASS:
            return Access.GUARDED  # no hook has run, so it may have left bypass mode since its prompt
        return session


def allows_start(entry: Entry, home: Path) -> bool:
    """Whether its person has allowed `start` by name."""
    options = invocation.of(entry.process)
    rules = re.split(r"[,\s]+", " ".join([*options.values("--allowedTools"), *options.values("--allowed-tools")]))
    for settings in _settings(entry, home):
        if isinstance(allowed := dig(settings, "permissions", "allow"), list):
            rules += allowed
    return any(rule in offline.START_TOOLS for rule in rules)


def inbound(entry: Entry, home: Path) -> Inbound:
    """What its `crossSessionInbound` comes to. A project's settings can only make that stricter."""
    in_project = [string(settings, "crossSessionInbound") for settings in _project_settings(entry)]
    chosen = next(filter(None, (string(settings, "crossSessionInbound") for settings in _settings(entry, home))), "")
    if any(value not in ("", "accept") for value in (chosen, *in_project)):
        return Inbound.KEEPS_OUT
    return Inbound.ACCEPTS if chosen else Inbound.BY_MODE


def _last_call(entry: Entry, sign: Sign) -> _Sighting:
    """An older file is that of another process with the same pid."""
    if socket := entry.messaging_socket_path:
        with suppress(OSError, ValueError), sign.beside(socket).open("rb") as modes:
            stat = os.fstat(modes.fileno())
            modes.seek(max(stat.st_size - _LONGEST_LINE, 0))
            lines = modes.read().decode().split()
            if lines and stat.st_mtime * 1000 >= (entry.started_at or 0):
                return _Sighting(stat.st_mtime, lines[-1])
    return _NEVER


def _first_mode(entry: Entry, home: Path) -> str:
    options = invocation.of(entry.process)
    if "--dangerously-skip-permissions" in options.options:
        return _BYPASS
    defaults = (string(settings, "permissions", "defaultMode") for settings in _settings(entry, home))
    return next(iter(options.values("--permission-mode")), "") or next(filter(None, defaults), "")


def _settings(entry: Entry, home: Path) -> Iterator[Json]:
    """All that apply to it, the one that wins first."""
    yield read_object(_MANAGED / "managed-settings.json")
    for given in invocation.of(entry.process).values("--settings")[:1]:  # JSON, or a file of it
        yield parse_row(os.fsencode(given)) or read_object(Path(entry.cwd or "/", given))
    yield from _project_settings(entry)
    yield read_object(home / "settings.json")


def _project_settings(entry: Entry) -> list[Json]:
    return [read_object(Path(entry.cwd or "/", ".claude", name)) for name in ("settings.local.json", "settings.json")]
