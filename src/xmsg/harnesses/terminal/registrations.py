"""The terminal sessions that the daemon has been told of. Nothing else would find them again after a restart."""

import hashlib
import json
import logging
import re
import time
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

import psutil

from xmsg import paths
from xmsg.core.messages import Process
from xmsg.harnesses.terminal.journal import Journal
from xmsg.harnesses.terminal.keyboard import Keyboard
from xmsg.harnesses.terminal.tiocsti import TiocstiKeyboard
from xmsg.harnesses.terminal.tmux import Pane, TmuxKeyboard
from xmsg.harnesses.terminal.typist import Ticket
from xmsg.system import processes

log = logging.getLogger(__name__)


class Registration(NamedTuple):
    process: Process
    program: str
    name: str = ""
    tty: str = ""  # empty under `xmsg run`, which keeps its terminal to itself
    pane: Pane | None = None
    busy: bool = False  # by its own report
    reports_status: bool = False  # it has status hooks
    prompted: str = ""
    harness: str = ""  # the rest come from a shipped harness's hooks
    own_id: str = ""
    approval: tuple[str, int] | None = None  # its record, and the size that had when the approval was asked for
    record: str = ""
    journal: Journal | None = None

    @property
    def conversation(self) -> str:
        """A name gives the same id each time, so that its parked mail finds it. Without one, each process is new."""
        if self.own_id:
            return self.own_id
        title = (self.name or self.program).casefold()
        slug = "-".join(re.findall(r"[a-z0-9_]+", title))[:40]
        digest = hashlib.sha256(repr(title if self.name else tuple(self.process)).encode()).hexdigest()[:6]
        return "-".join(filter(None, ("term", slug, "" if self.name and slug == title else digest)))

    def keyboard(self) -> Keyboard:
        agent = psutil.Process(self.process.pid)
        return TmuxKeyboard(self.tty, agent, self.pane) if self.pane else TiocstiKeyboard(self.tty, agent)

    def dumps(self) -> str:
        return json.dumps(self._asdict())

    @classmethod
    def loads(cls, text: str) -> "Registration":
        """Raises ValueError, TypeError or LookupError. Pydantic would slow the start of every typist."""
        fields = dict(json.loads(text))
        pid, start = fields["process"]
        words = {name: str(fields[name]) for name in ("program", "name", "tty", "prompted")}
        pane = Pane(*map(str, fields["pane"])) if fields["pane"] else None
        words |= {name: str(fields.get(name, "")) for name in ("harness", "own_id", "record")}
        approval = (str(asked[0]), int(asked[1])) if (asked := fields.get("approval")) else None
        journal = Journal(str(kept[0]), int(kept[1])) if (kept := fields.get("journal")) else None
        return cls(
            Process(int(pid), str(start)),
            pane=pane,
            busy=bool(fields["busy"]),
            reports_status=bool(fields.get("reports_status")),
            approval=approval,
            journal=journal,
            **words,
        )


class Folder:
    """A registration and a ticket for each session. Neither holds a message's text."""

    def __init__(self) -> None:
        self._path = Path(paths.state_dir(), "terminal")
        self._saved: dict[Process, Registration] = {}

    def ticket(self, process: Process, message_id: str) -> Ticket:
        return Ticket(self._file(process, "ticket"), message_id)

    def save(self, registration: Registration) -> None:
        if self._saved.get(registration.process) == registration:
            return
        self._path.mkdir(0o700, parents=True, exist_ok=True)
        draft = self._file(registration.process, "new")
        draft.write_text(registration.dumps())
        draft.replace(self._file(registration.process, "json"))
        self._saved[registration.process] = registration

    def forget(self, process: Process) -> None:
        """The ticket stays: it may be all that shows that the session's last message was typed."""
        self._saved.pop(process, None)
        with suppress(OSError):
            self._file(process, "json").unlink()

    def load(self) -> list[Registration]:
        found = []
        for file in sorted(self._path.glob("*.json")):
            try:
                found.append(Registration.loads(file.read_text()))
            except (OSError, ValueError, TypeError, LookupError) as error:
                log.warning("ignoring %s: %r", file, error)
        return found

    def prune(self, age: float) -> None:
        """Delete what sessions that have ended left more than `age` seconds ago."""
        for file in self._path.glob("*-*.*"):
            with suppress(OSError, ValueError):
                pid, start = file.stem.split("-")
                if time.time() - file.stat().st_mtime > age and not processes.is_alive(Process(int(pid), start)):
                    file.unlink()

    def _file(self, process: Process, suffix: str) -> Path:
        return self._path / f"{process.pid}-{process.start}.{suffix}"
