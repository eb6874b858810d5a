"""The session registry: a file `<pid>.json` for each process, in Claude Code's `sessions` folder."""

import os
from collections.abc import Sequence
from pathlib import Path

from pydantic import BaseModel, ConfigDict, ValidationError
from pydantic.alias_generators import to_camel

from xmsg.core.messages import Process
from xmsg.harnesses.records import parse_row
from xmsg.system import processes

_LONGEST_ENTRY = 256 * 1024


class Entry(BaseModel):
    model_config = ConfigDict(alias_generator=to_camel, frozen=True, coerce_numbers_to_str=True)

    pid: int
    proc_start: str
    session_id: str
    pid_domain: str | None = None
    cwd: str | None = None
    name: str | None = None
    entrypoint: str | None = None
    messaging_socket_path: str | None = None
    status: str | None = None  # missing for its first moments
    waiting_for: str | None = None
    status_updated_at: float | None = None  # milliseconds
    prompted_at: float | None = None  # moves only for prompts that the person typed

    @property
    def process(self) -> Process:
        return Process(self.pid, processes.start_from_text(self.proc_start))

    @property
    def is_live(self) -> bool:
        """A killed process leaves its entry, and a synced home folder holds other machines' entries."""
        machine, namespace = processes.pid_domain()
        system, _, rest = (self.pid_domain or "").partition(":")
        their_machine, _, their_namespace = rest.partition(":")
        if system == "linux" and (their_namespace != namespace or (machine and their_machine not in ("", machine))):
            return False
        return processes.is_alive(self.process)


def folders(configured: Sequence[str]) -> list[Path]:
    default = Path(os.environ.get("CLAUDE_CONFIG_DIR") or "~/.claude") / "sessions"
    chosen = [os.path.abspath(os.path.expanduser(folder)) for folder in configured if folder]
    return [Path(folder) for folder in dict.fromkeys(chosen)] or [default.expanduser()]


class Registry:
    """Remembers each file's last good entry, because Claude Code rewrites them in place."""

    def __init__(self) -> None:
        self.entries: dict[str, Entry] = {}  # by file
        self.misread: set[str] = set()  # whole JSON, in a format that this release does not know
        self._contents: dict[str, bytes] = {}

    def files(self, folders: Sequence[Path]) -> list[str]:
        """Those there now. Forgets the others."""
        found: list[str] = []
        for folder in folders:
            try:
                found += [f"{folder}/{name}" for name in sorted(os.listdir(folder)) if name.endswith(".json")]
            except OSError as error:
                if error.errno in processes.SHORTAGES:
                    return list(self._contents)
        for file in self._contents.keys() - found:
            self._forget(file)
        return found

    def read(self, file: str) -> bool:
        """Bring `entries` up to date for one file. False if it was caught half written, and is worth reading again."""
        try:
            handle = os.open(file, os.O_RDONLY | os.O_NONBLOCK)
            try:
                content = os.read(handle, _LONGEST_ENTRY)
            finally:
                os.close(handle)
        except OSError as error:
            if error.errno not in processes.SHORTAGES:
                self._forget(file)
            return True
        if self._contents.get(file) == content:
            return True
        self._contents[file] = content
        self.misread.discard(file)
        if (fields := parse_row(content)) is None:
            return False
        try:
            self.entries[file] = Entry.model_validate(fields)
        except ValidationError:
            self.misread.add(file)
        return True

    def is_unread(self, file: str) -> bool:
        """It is there, but has never held an entry that could be read."""
        return file in self._contents and file not in self.entries

    def _forget(self, file: str) -> None:
        self._contents.pop(file, None)
        self.entries.pop(file, None)
        self.misread.discard(file)
