"""Claude Code's session registry, a file `<pid>.json` for each process, and the sessions that it shows."""

import asyncio
import os
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from typing import NamedTuple

from pydantic import BaseModel, ConfigDict, ValidationError
from pydantic.alias_generators import to_camel

from xmsg.bus.ports import Host
from xmsg.core.addresses import NAME, Status
from xmsg.core.escaping import well_formed
from xmsg.core.harness import SessionInfo
from xmsg.core.messages import Process
from xmsg.harnesses.claude import inbox, transcript
from xmsg.harnesses.claude.facts import CLAUDE
from xmsg.harnesses.folders import Folders
from xmsg.harnesses.records import parse_row
from xmsg.system import processes

_LONGEST_ENTRY = 256 * 1024
_REWRITE_TIME = 0.02  # seconds in which Claude Code finishes writing an entry


class Entry(BaseModel):
    model_config = ConfigDict(alias_generator=to_camel, frozen=True, coerce_numbers_to_str=True)

    pid: int
    proc_start: str
    session_id: str
    pid_domain: str | None = None
    cwd: str | None = None
    name: str | None = None
    entrypoint: str | None = None
    job_id: str | None = None  # of a background session
    messaging_socket_path: str | None = None
    status: str | None = None  # missing for its first moments
    waiting_for: str | None = None
    status_updated_at: float | None = None  # milliseconds
    prompted_at: float | None = None  # moves only for prompts that the person typed

    @property
    def process(self) -> Process:
        return Process(self.pid, processes.start_from_text(self.proc_start))

    @property
    def is_one_shot(self) -> bool:
        return (self.entrypoint or "").startswith("sdk-")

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


def _registries(configured: Sequence[str], homes: Folders) -> list[Path]:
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

    def unread(self) -> set[str]:
        """The files that have never held an entry that could be read."""
        return self._contents.keys() - self.entries.keys()

    def _forget(self, file: str) -> None:
        self._contents.pop(file, None)
        self.entries.pop(file, None)
        self.misread.discard(file)


class Window(NamedTuple):
    """One live Claude Code process."""

    file: str
    entry: Entry
    info: SessionInfo

    @property
    def home(self) -> Path:
        return Path(self.file).parent.parent

    def transcript(self, child: str = "") -> Path | None:
        return _transcript_of(self.file, self.entry, child)


class Windows:
    """Turns the registry's entries into sessions, and reports them."""

    def __init__(self, host: Host, on_change: Callable[[Window], None]) -> None:
        self.by_process: dict[Process, Window] = {}
        self.homes = Folders(CLAUDE.name)
        self._host, self._on_change = host, on_change
        self._registry = Registry()
        self._configured: Sequence[str] | None = None
        self._folders: list[Path] = []
        self._reached: set[Process] = set()

    def scan(self) -> bool:
        """Read every entry, and report. False if one was caught half written."""
        self._follow_settings()
        is_whole = self._read(self._registry.files(self._folders))
        live = {file: entry for file, entry in self._registry.entries.items() if _is_session(entry)}
        counts = Counter(entry.session_id for entry in live.values())
        eldest_first = sorted(live.items(), key=lambda item: (len(item[1].process.start), item[1].process.start))
        self._publish(
            {entry.process: self._window(file, entry, counts[entry.session_id]) for file, entry in eldest_first}
        )
        misread = (file for file in self._registry.misread if _process_of(file))
        self._host.fault(next((f"{file} is in a format that this xmsg does not know" for file in misread), ""))
        return is_whole

    async def look(self, pids: Iterable[int] | None = None) -> None:
        """Bring these processes up to date, or all. It is cheap when nothing has changed."""
        self._follow_settings()
        if pids is None:
            is_whole = self.scan()
        else:
            files = [f"{folder}/{pid}.json" for pid in pids for folder in self._folders]
            before = [self._registry.entries.get(file) for file in files]
            is_whole = self._read(files)
            if any(map(self._is_outdated, files, before)):
                self.scan()
        if not is_whole:
            await asyncio.sleep(_REWRITE_TIME)
            self.scan()

    def find_homes(self) -> None:
        """Take in the folders that have been added, or removed."""
        self._configured = None
        self.scan()

    def find_transcript(self, conversation: str, cwd: str) -> Path | None:
        """That of a conversation which need not be open."""
        found = (transcript.find(folder.parent, conversation, cwd=cwd) for folder in self._folders)
        return next(filter(None, found), None)

    def unread(self) -> list[Process]:
        return list(filter(None, map(_process_of, self._registry.unread())))

    def recheck_socket(self, process: Process) -> None:
        self._reached.discard(process)
        self.scan()

    def _read(self, files: list[str]) -> bool:
        return all([self._registry.read(file) for file in files])  # noqa: C419 (read them all)

    def _is_outdated(self, file: str, before: Entry | None) -> bool:
        if (entry := self._registry.entries.get(file)) is not before:
            return True
        if not entry or not (window := self.by_process.get(entry.process)):
            return False
        if window.info.status is not Status.UNREACHABLE and entry.status != "busy":
            return False  # only those two depend on more than the entry
        count = sum(other.entry.session_id == entry.session_id for other in self.by_process.values())
        return self._window(file, entry, count) != window

    def _publish(self, windows: dict[Process, Window]) -> None:
        changed = [window for process, window in windows.items() if self.by_process.get(process) != window]
        self.by_process = windows
        self._reached &= windows.keys()
        self._host.report([window.info for window in windows.values()])
        for window in changed:
            self._on_change(window)

    def _window(self, file: str, entry: Entry, windows_on_it: int) -> Window:
        status, reason = self._status(file, entry, is_alone=windows_on_it == 1)
        info = SessionInfo(
            harness=CLAUDE,
            conversation=entry.session_id,
            process=entry.process,
            status=status,
            reason=reason,
            title=entry.name or "",
            cwd=entry.cwd or "",
            prompted=str(entry.prompted_at or self._host_prompt(file, entry)),
            takes_urgent=True,
            is_one_shot=entry.is_one_shot,
        )
        return Window(file, entry, info)

    def _host_prompt(self, file: str, entry: Entry) -> str:
        """What a hosting program sends is the person's prompt, unless an agent runs that program."""
        if entry.entrypoint == "cli":
            return ""
        agents = {one.process for one in self._registry.entries.values()} | {one.process for one in self._host.others()}
        record = agents.isdisjoint(processes.ancestry(entry.pid)[1:]) and _transcript_of(file, entry)
        return transcript.host_prompt(record) if record else ""

    def _status(self, file: str, entry: Entry, *, is_alone: bool) -> tuple[Status, str]:
        if reason := self._why_unreachable(file, entry):
            return Status.UNREACHABLE, reason
        if entry.is_idle or entry.status is None:
            return Status.IDLE, ""
        match entry.status:
            case "waiting":
                return Status.WAITING, well_formed(entry.waiting_for or "")
            case "busy" if is_alone:  # with two windows, the turn that ended may be the other one's
                record = _transcript_of(file, entry)
                began = max(entry.status_updated_at or 0, entry.prompted_at or 0)
                return Status.IDLE if record and transcript.turn_ended_since(record, began) else Status.BUSY, ""
            case "busy":
                return Status.BUSY, ""
        return Status.UNREACHABLE, f"it reports a status that this xmsg does not know: {entry.status!a}"

    def _why_unreachable(self, file: str, entry: Entry) -> str:
        if file in self._registry.misread:
            return "its registry entry is in a format that this xmsg does not know"
        if entry.is_one_shot:
            return "it is a one-shot or SDK run (`claude -p`), whose result a message would replace"
        if not entry.messaging_socket_path:
            return "it has no inbox socket; it runs with --bare, or is older than 2.1.224"
        if entry.process not in self._reached:
            if fault := inbox.fault(entry.messaging_socket_path):
                return fault
            self._reached.add(entry.process)
        return ""

    def _follow_settings(self) -> None:
        if (configured := self._host.settings.sessions_dir) != self._configured:
            self._configured, self._folders = configured, _registries(configured, self.homes)
            self.homes.watch(self._host, self.find_homes)
            self._host.watch(self._folders, self._folder_changed)

    def _folder_changed(self) -> None:
        self.scan()  # whoever is still writing will cause another change


def _transcript_of(file: str, entry: Entry, child: str = "") -> Path | None:
    return transcript.find(Path(file).parent.parent, entry.session_id, child, entry.cwd or "")


def _is_session(entry: Entry) -> bool:
    return bool(NAME.fullmatch(entry.session_id)) and entry.is_live


def _process_of(file: str) -> Process | None:
    pid = Path(file).stem
    return processes.find(int(pid)) if pid.isascii() and pid.isdigit() else None
