"""The live sessions that Claude Code's registry shows. One session's change costs the same however many there are."""

import asyncio
from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

from xmsg.bus.ports import Host
from xmsg.core.access import Access
from xmsg.core.addresses import NAME, Status
from xmsg.core.escaping import well_formed
from xmsg.core.harness import NoteRoute, SessionInfo
from xmsg.core.messages import Process
from xmsg.harnesses.claude import inbox, invocation, projects, transcript
from xmsg.harnesses.claude.facts import CLAUDE
from xmsg.harnesses.claude.permissions import Modes
from xmsg.harnesses.claude.registry import Entry, Registry, read_object, registries
from xmsg.harnesses.folders import Folders
from xmsg.harnesses.records import string
from xmsg.system import processes

_REWRITE_TIME = 0.02  # seconds in which Claude Code finishes writing an entry


class Window(NamedTuple):
    """One live Claude Code process."""

    file: str
    entry: Entry
    info: SessionInfo

    @property
    def home(self) -> Path:
        return _home_of(self.file)

    def transcript(self) -> Path | None:
        """As far as it is known where that is."""
        return _transcript_of(self.file, self.entry)

    async def locate_transcript(self) -> Path | None:
        return await projects.locate(self.home, self.entry.session_id, self.entry.cwd or "")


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
        self._modes = Modes()

    def scan(self) -> bool:
        """Read every entry, and report. False if one was caught half written."""
        self._follow_settings()
        is_whole = self._read(self._registry.files(self._folders))
        before, self.by_process = self.by_process, {}
        self._take_in(self._registry.entries)
        self._reached &= self.by_process.keys()
        self._modes.keep(self.by_process)
        self._host.report([window.info for window in self.by_process.values()])
        self._tell([window for process, window in self.by_process.items() if before.get(process) != window])
        return is_whole

    async def look(self, pids: Iterable[int] | None = None) -> None:
        """Bring these processes up to date, or all. It is cheap when nothing has changed."""
        self._follow_settings()
        files = None if pids is None else self._registry.files_of(pids, self._folders)
        if files == []:  # none of them is Claude Code
            return
        if not self._update(files):
            await asyncio.sleep(_REWRITE_TIME)
            self._update(files)
        windows = self.by_process.values() if files is None else filter(None, map(self._window_of, files))
        for window in [one for one in windows if one.entry.status == "busy" and not one.transcript()]:
            if await window.locate_transcript():
                self._update([window.file])

    def find_homes(self) -> None:
        """Take in the folders that have been added, or removed."""
        self._configured = None
        self.scan()

    async def find_transcript(self, conversation: str, cwd: str) -> Path | None:
        """That of a conversation which need not be open."""
        homes = [folder.parent for folder in self._folders]
        for home in sorted(homes, key=lambda home: not projects.find(home, conversation, cwd)):
            if found := await projects.locate(home, conversation, cwd):
                return found
        return None

    def unread(self) -> list[Process]:
        return list(filter(None, map(_process_of, self._registry.unread)))

    def recheck_socket(self, process: Process) -> None:
        self._reached.discard(process)
        if window := self.by_process.get(process):
            self._review({window.file: window.entry})

    def note_mode(self, window: Window, mode: str) -> None:
        """Its permission mode at this moment."""
        self._modes.note(window.info.process, mode)
        self._update([window.file])

    def access_of_call(self, window: Window, *, is_subagents: bool) -> Access:
        return self._modes.access_of_call(window.entry, window.info.access, is_subagents=is_subagents)

    def _read(self, files: list[str]) -> bool:
        return all([self._registry.read(file) for file in files])  # noqa: C419 (read them all)

    def _update(self, files: list[str] | None) -> bool:
        """`scan`, for these files alone."""
        if files is None:
            return self.scan()
        entries, misread = self._registry.entries, set(self._registry.misread)
        before = {file: entries.get(file) for file in files}
        is_whole = self._read(files)
        if misread != self._registry.misread or any(map(self._is_outdated, files, before.values())):
            self._review({file: entry or entries.get(file) for file, entry in before.items()})
        return is_whole

    def _is_outdated(self, file: str, before: Entry | None) -> bool:
        if self._registry.entries.get(file) is not before:
            return True
        if not (window := self._window_of(file)):
            return False
        others = (one for name, one in self._registry.naming(window.entry.session_id).items() if name != file)
        return self._window(file, window.entry, 1 + sum(map(_is_session, others))) != window

    def _review(self, were: Mapping[str, Entry | None]) -> None:
        """Report what has become of these files' entries, and of the other windows on their conversations."""
        former = {file: entry for file, entry in were.items() if entry}
        touched = [*former.values(), *filter(None, map(self._registry.entries.get, former))]
        entries = {file: entry for one in touched for file, entry in self._registry.naming(one.session_id).items()}
        before = {one.process: self.by_process.get(one.process) for one in (*touched, *entries.values())}
        for process, window in before.items():
            if window and (window.file in entries or window.file in former):
                del self.by_process[process]
        self._take_in(entries)
        changed = [process for process, window in before.items() if self.by_process.get(process) != window]
        for process in sorted(changed, key=lambda process: (process in self.by_process, _age_order(process))):
            window = self.by_process.get(process)
            self._host.report([window.info] if window else [], of=process)
        self._tell(filter(None, map(self.by_process.get, changed)))

    def _take_in(self, entries: Mapping[str, Entry]) -> None:
        """`entries` must hold all that name their conversations."""
        live = [(file, entry) for file, entry in entries.items() if _is_session(entry)]
        counts = Counter(entry.session_id for _, entry in live)
        for file, entry in sorted(live, key=lambda item: (_age_order(item[1].process), item[0])):
            self.by_process[entry.process] = self._window(file, entry, counts[entry.session_id])

    def _tell(self, changed: Iterable[Window]) -> None:
        for window in changed:
            self._on_change(window)
        misread = (file for file in self._registry.misread if _process_of(file))
        self._host.fault(next((f"{file} is in a format that this xmsg does not know" for file in misread), ""))

    def _window_of(self, file: str) -> Window | None:
        return self.by_process.get(entry.process) if (entry := self._registry.entries.get(file)) else None

    def _window(self, file: str, entry: Entry, windows_on_it: int) -> Window:
        status, reason = self._status(file, entry, is_alone=windows_on_it == 1)
        own_record = _transcript_of(file, entry) if windows_on_it == 1 else None
        info = SessionInfo(
            harness=CLAUDE,
            conversation=entry.session_id,
            process=entry.process,
            status=status,
            reason=reason,
            access=self._modes.access(entry, _home_of(file), own_record),
            may_be_full=self._modes.can_bypass(entry.process),
            title=_title(entry, _home_of(file)),
            cwd=entry.cwd or "",
            prompted=str(entry.prompted_at or self._host_prompt(file, entry)),
            takes_urgent=True,
            note_route=NoteRoute.PROMPT,
            is_one_shot=_is_one_shot(entry),
        )
        return Window(file, entry, info)

    def _host_prompt(self, file: str, entry: Entry) -> str:
        """What a hosting program sends is the person's prompt, unless an agent runs that program."""
        if entry.entrypoint == "cli":
            return ""
        above = processes.ancestry(entry.pid)[1:]
        is_run_by_agent = any(map(self.by_process.get, above)) or self._host.sessions_in(one.pid for one in above)
        record = None if is_run_by_agent else _transcript_of(file, entry)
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
        if _is_one_shot(entry):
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
            self._configured, self._folders = configured, registries(configured, self.homes)
            self.homes.watch(self._host, self.find_homes)
            self._host.watch(self._folders, self._folder_changed, self._file_changed)

    def _folder_changed(self) -> None:
        self.scan()  # whoever is still writing will cause another change

    def _file_changed(self, file: Path) -> None:
        if file.suffix == ".json":
            self._update([str(file)])


def _home_of(file: str) -> Path:
    return Path(file).parent.parent


def _transcript_of(file: str, entry: Entry) -> Path | None:
    return projects.find(_home_of(file), entry.session_id, entry.cwd or "")


def _age_order(process: Process) -> tuple[int, str]:
    """The eldest first: it keeps a conversation's plain address, and may be the parent of another."""
    return len(process.start), process.start


def _is_session(entry: Entry) -> bool:
    is_open = not (entry.spare or entry.parked_job_id)
    return is_open and bool(NAME.fullmatch(entry.session_id)) and entry.is_live


def _is_one_shot(entry: Entry) -> bool:
    return invocation.of(entry.process).is_one_shot(entry.entrypoint or "")


def _title(entry: Entry, home: Path) -> str:
    """A background session that has no name is registered under its first prompt. Its job's file tells them apart."""
    if entry.name_source or not entry.job_id:
        return entry.name or ""
    return string(read_object(home / "jobs" / entry.job_id / "state.json"), "name")


def _process_of(file: str) -> Process | None:
    pid = Path(file).stem
    return processes.find(int(pid)) if pid.isascii() and pid.isdigit() else None
