"""Claude Code's session registry: a file `<pid>.json` for each process."""

import os
from collections.abc import Iterable, Sequence
from pathlib import Path

from pydantic import BaseModel, ConfigDict, ValidationError
from pydantic.alias_generators import to_camel

from xmsg.core.errors import Json
from xmsg.core.messages import Process
from xmsg.harnesses.folders import Folders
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
    name_source: str | None = None
    entrypoint: str | None = None
    job_id: str | None = None  # of a background session
    parked_job_id: str | None = None  # its window has left the conversation, which goes on as this background session
    spare: bool | None = None  # a process kept warm for the next background session, which nobody has opened
    messaging_socket_path: str | None = None
    status: str | None = None  # missing for its first moments
    waiting_for: str | None = None
    started_at: float | None = None  # milliseconds
    status_updated_at: float | None = None  # milliseconds
    prompted_at: float | None = None  # moves only for prompts that the person typed

    @property
    def process(self) -> Process:
        return Process(self.pid, processes.start_from_text(self.proc_start))

    @property
    def is_idle(self) -> bool:
        return self.status in ("idle", "shell")  # `shell`: the turn is over, and a background command runs

    @property
    def is_live(self) -> bool:
        """A killed process leaves its entry, and a synced home folder holds other machines' entries."""
        machine, namespace = processes.pid_domain()
        system, _, rest = (self.pid_domain or "").partition(":")
        their_machine, _, their_namespace = rest.partition(":")
        if system == "linux" and (their_namespace != namespace or (machine and their_machine not in ("", machine))):
            return False
        return processes.is_alive(self.process)


def read_object(file: Path) -> Json:
    """One of Claude Code's other files of JSON; empty if it cannot be read."""
    try:
        return parse_row(file.read_bytes()) or {}
    except (OSError, ValueError):
        return {}


def registries(configured: Sequence[str], homes: Folders) -> list[Path]:
    """The setting replaces the usual ones. Accounts may share one through a link, and it is then read once."""
    chosen = [Path(os.path.abspath(os.path.expanduser(folder))) for folder in configured if folder]
    by_target: dict[str, Path] = {}
    for folder in (*chosen, *(home / "sessions" for home in (homes.added() if chosen else homes.all()))):
        by_target.setdefault(os.path.realpath(folder), folder)
    return list(by_target.values())


class Registry:
    """Remembers each file's last good entry, because Claude Code rewrites them in place."""

    def __init__(self) -> None:
        self.entries: dict[str, Entry] = {}  # by file
        self.misread: set[str] = set()  # whole JSON, in a format that this release does not know
        self.unread: set[str] = set()  # the files that have never held an entry that could be read
        self._contents: dict[str, bytes] = {}
        self._by_conversation: dict[str, set[str]] = {}

    def naming(self, conversation: str) -> dict[str, Entry]:
        return {file: self.entries[file] for file in self._by_conversation.get(conversation, ())}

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

    def files_of(self, pids: Iterable[int], folders: Sequence[Path]) -> list[str]:
        """Those that are there now, or were when last read."""
        files = (f"{folder}/{pid}.json" for pid in pids for folder in folders)
        return [file for file in files if file in self._contents or os.access(file, os.F_OK)]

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
        if file not in self.entries:
            self.unread.add(file)
        if (fields := parse_row(content)) is None:
            return False
        try:
            entry = Entry.model_validate(fields)
        except ValidationError:
            self.misread.add(file)
        else:
            self._drop_entry(file)
            self.entries[file] = entry
            self._by_conversation.setdefault(entry.session_id, set()).add(file)
        return True

    def _drop_entry(self, file: str) -> None:
        self.unread.discard(file)
        if entry := self.entries.pop(file, None):
            self._by_conversation[entry.session_id].remove(file)
            if not self._by_conversation[entry.session_id]:
                del self._by_conversation[entry.session_id]

    def _forget(self, file: str) -> None:
        self._contents.pop(file, None)
        self.misread.discard(file)
        self._drop_entry(file)
