"""The live conversations.

The command line locks `presence/<id>.lock` for as long as it has one open. The IDE and the desktop app leave no such
sign: theirs become known through a hook or a call, and last as long as the process. What cannot be found again after a
restart, the token above all, is kept in a file that only the user can read.
"""

import asyncio
import json
import logging
import os
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

from xmsg import paths
from xmsg.core.addresses import NAME, Status
from xmsg.core.harness import SessionInfo, Subagent
from xmsg.core.messages import Process
from xmsg.core.outcomes import Failure
from xmsg.harnesses.antigravity import facts
from xmsg.harnesses.antigravity.access import access
from xmsg.harnesses.antigravity.service import Service
from xmsg.harnesses.antigravity.transcript import TranscriptTail, first_prompt, first_sender, transcript
from xmsg.harnesses.titles import unless_prompt
from xmsg.system import locks, processes

log = logging.getLogger(__name__)

_NO_TOKEN = "it has not run `xmsg register antigravity`, so mail reaches it only at the end of its next turn"


class Stop(NamedTuple):
    """The last Stop hook."""

    offset: int = 0  # the transcript's size then
    failure: Failure | None = None


@dataclass(slots=True, eq=False)
class Conversation:
    folder: Path  # `<app>/brain/<id>`
    process: Process
    cwd: str = ""
    title: str = ""
    first_prompt: str = ""
    is_locked: bool = False
    service: Service | None = None
    arguments: Sequence[str] = ()
    is_busy: bool = False
    trouble: str = ""  # with its service
    reminders: int = 0  # to register
    sent_at: float = field(default_factory=processes.uptime)  # the last daemon may have sent something just now
    offered: str = ""  # the message that it was last handed
    woke_for: str = ""  # the same, once it has been seen at work since
    stop: Stop = field(default_factory=Stop)
    stop_hook: asyncio.Future[str] | None = None  # a Stop hook that waits to carry a message in
    tail: TranscriptTail = field(default_factory=TranscriptTail)
    children: set[str] = field(default_factory=set)  # its subagents, each from its first call or hook until it answers

    @property
    def id(self) -> str:
        return self.folder.name

    @property
    def is_one_shot(self) -> bool:
        return facts.is_one_shot(self.arguments)

    def info(self) -> SessionInfo:
        self.tail.catch_up(transcript(self.folder))
        self.first_prompt = self.first_prompt or first_prompt(self.folder)
        reason = self._obstacle()
        return SessionInfo(
            harness=facts.ANTIGRAVITY,
            conversation=self.id,
            process=self.process,
            status=Status.UNREACHABLE if reason else Status.BUSY if self.is_busy else Status.IDLE,
            reason=reason,
            access=access(self.folder.parent.parent, self.cwd, self.arguments),
            title=unless_prompt(self.title, self.first_prompt),
            cwd=self.cwd,
            prompted=self.tail.prompted,
            takes_urgent=self.service is not None,
            is_one_shot=self.is_one_shot,
            subagents=tuple(map(Subagent, sorted(self.children))),
        )

    def _obstacle(self) -> str:
        if self.is_one_shot:
            return "it is a one-shot run"
        if self.is_busy and not self.trouble:
            return ""
        if not (self.service or self.stop_hook):
            return _NO_TOKEN
        if not self.tail.is_legible:  # no delivery could be proved, so each would be repeated
            return f"xmsg cannot read its transcript, {transcript(self.folder)}"
        return self.trouble


class Conversations(dict[str, Conversation]):
    def __init__(self) -> None:
        super().__init__()
        self._file = Path(paths.state_dir(), "antigravity.json")
        self.expects_lock = False  # at the last scan, Antigravity had made a lock file and not yet locked it
        self._saved = "[]"
        self._scanning = asyncio.Lock()  # or an older answer could replace a newer
        with suppress(OSError, ValueError, TypeError):
            self._saved = self._file.read_text()
            for folder, process, cwd, title, is_locked, service in json.loads(self._saved):
                known = self.add(Path(folder), Process(*process))
                known.cwd, known.title, known.is_locked = cwd, title, is_locked
                known.service = Service(*service) if service else None

    def add(self, folder: Path, process: Process) -> Conversation:
        """One token serves all the conversations of its process."""
        service = next((one.service for one in self.of(process) if one.service), None)
        found = Conversation(folder, process, title=facts.title(folder), service=service)
        found.arguments = facts.arguments(process)
        self[found.id] = found
        return found

    def of(self, process: Process) -> list[Conversation]:
        return [one for one in self.values() if one.process == process]

    def set_service(self, process: Process, service: Service | None) -> None:
        for one in self.of(process):
            one.service, one.trouble, one.reminders = service, "", 0

    async def scan(self) -> None:
        """Bring in what the presence locks say."""
        async with self._scanning:
            files = [file for folder in facts.presence() for file in folder.glob("*.lock") if NAME.fullmatch(file.stem)]
            holders = await asyncio.to_thread(locks.holders, files) if files else {}
        self.expects_lock = any(locks.may_be_taken_soon(file) for file in files if file not in holders)
        held = {file.stem: (file, pid) for file, pid in holders.items()}
        for name, (file, pid) in held.items():
            known, folder = self.get(name), file.parent.parent / "brain" / name
            if not (process := processes.find(pid)):
                continue
            if not (known and known.process == process):
                if (parent := held.get(first_sender(folder))) and parent[1] == pid:
                    continue  # a subagent
                known = self.add(folder, process)
            known.is_locked, known.cwd = True, known.cwd or facts.cwd(process)
        for one in list(self.values()):  # last, so that a new conversation inherits the token of the one it replaces
            if not processes.is_alive(one.process) or (one.is_locked and one.id not in held):
                del self[one.id]

    def save(self) -> None:
        rows = [(str(one.folder), one.process, one.cwd, one.title, one.is_locked, one.service) for one in self.values()]
        if (text := json.dumps(rows)) == self._saved:
            return
        self._saved, draft = text, self._file.with_suffix(".draft")
        try:
            with open(draft, "w", opener=lambda path, flags: os.open(path, flags, 0o600)) as file:
                file.write(text)
            draft.replace(self._file)
        except OSError as error:
            log.warning("Antigravity's sessions will have to register again after a restart: %s", error)
