"""One thread that Codex has loaded, as a session or as a subagent."""

import asyncio
import time
from dataclasses import dataclass, field
from datetime import date
from pathlib import Path

from xmsg.core.access import Access
from xmsg.core.addresses import Status
from xmsg.core.harness import LONG_WAIT, Harness, NoteRoute, SessionInfo, Subagent
from xmsg.harnesses.codex.home import Holder, Home, Mode, revision
from xmsg.harnesses.codex.rollout import Event, Header, RolloutTail, first_prompt, read_header
from xmsg.harnesses.codex.screens import Signs
from xmsg.harnesses.codex.shared import Loading, SharedServer, View
from xmsg.harnesses.codex.windows import Window
from xmsg.harnesses.titles import unless_prompt
from xmsg.system import descriptors, processes
from xmsg.system.files import identity

CODEX = Harness(
    name="codex",
    label="Codex",
    frames=(
        "# AGENTS.md instructions",
        "<codex_delegation",
        "<codex_internal_context",
        "<collaboration_mode",
        "<environment_context",
        "<hook_prompt",
        "<multi_agent_mode",
        "<multi_agent_role",
        "<permissions instructions",
        "<skill>",
        "<skills_instructions",
        "<subagent_notification",
        "<turn_aborted",
        "<user_instructions",
        "<user_shell_command",
    ),
    speaks_as_user=True,
    result_chars=90_000,  # of three bytes each, within the `output_token_limit` that install.toml sets
    longest_wait=LONG_WAIT,
    offer_timeout=25,  # outside the shared server, a thread looks at its queue every 10 s
)

SETTLING = 2.0  # seconds after loading in which a thread that tells nothing of itself may yet prove to be a subagent
_RETRY_AFTER = 10.0  # seconds for which a thread is unreachable after a fault
_LAG = 10.0  # seconds by which a rollout may trail the shared server, with a margin
_NEXT_TURN_WITHIN = 0.5  # seconds after a turn, by when a prompt that the person has queued has begun the next
_PAUSED = "its last turn was interrupted, which pauses Codex's queue until the person's next prompt"
_ONE_SHOT = "it is a one-shot run, which would lose the message"
_UNUSED = "outside its shared server, Codex takes no mail until the person's first prompt"


@dataclass(slots=True)
class Thread:
    id: str
    home: Home
    holder: Holder
    loaded_at: float
    server: SharedServer | None = None  # the way to its holder, if that has a socket
    files: list[Path] = field(default_factory=list)  # its rollouts, oldest first
    header: Header | None = None
    tail: RolloutTail = field(default_factory=RolloutTail)
    last_offer: str = ""  # the message that Codex last took for it, unless xmsg has taken that back
    is_reopened: bool = False  # by `start`, which asks for its mail to drain
    first_prompt: str = ""
    _opened: tuple[tuple[int, int] | None, Path | None] = (None, None)  # its rollout's identity, and Codex's descriptor
    _searched: date | None = None
    _fault: str = ""
    _fault_until: float = 0

    def fail(self, reason: str) -> None:
        """Be unreachable for a while. Only another try can show that the fault is gone."""
        self._fault, self._fault_until = reason, processes.uptime() + _RETRY_AFTER

    async def catch_up(self) -> None:
        today = date.today()
        self.files = sorted({*self.files, *self.home.rollouts(self.id, self._searched)}, key=revision)
        self._searched = today
        if self.files and (not self.header or self.header.fault):
            self.header = read_header(self.written(self.files[-1]))
        if self.is_behind:
            await asyncio.to_thread(self.tail.catch_up_all, list(map(self.written, self.files)))
            if self.tail.turn and not self.first_prompt:
                self.first_prompt = await asyncio.to_thread(first_prompt, self.written(self.files[0]))

    def written(self, file: Path) -> Path:
        """Where to read a rollout. Codex keeps the last one open, and writes on after a sync tool has replaced it."""
        if [file] != self.files[-1:]:
            return file
        if (now := identity(file)) != self._opened[0] or not (now or self._opened[1]):
            self._opened = now, descriptors.find(self.holder.process.pid, file)
        link = self._opened[1]
        return link if link and descriptors.leads_to(link, file) and identity(link) != now else file

    @property
    def is_behind(self) -> bool:
        return bool(self.files) and self.tail.is_behind(self.written(self.files[-1]))

    @property
    def view(self) -> View:
        """It counts only for a thread on a server."""
        return self.server.view(self.id) if self.server else View(Status.UNREACHABLE)

    @property
    def _loading(self) -> Loading:
        return self.server.loading(self.id) if self.server else Loading()

    @property
    def window(self) -> Window | None:
        """None if it needs none, as a worker, or if xmsg cannot know of one, as in an editor."""
        if self.holder.serves_worker:
            return None
        return Window(self.holder.process) if self.holder.is_terminal else self._loading.window

    @property
    def signs(self) -> Signs:
        """A terminal that goes back to a thread which nobody has open, and which is idle, loads it anew."""
        loader = self.window.terminal if self.window else None
        joined_at = self._loading.joined_at
        if joined_at and not self.home.is_locked_since(self.id, self.loaded_at):
            joined_at = 0  # a new loading, which may have other settings, is announced as a joining too
        return Signs(loader, self.loaded_at, joined_at, self.tail.shown_at)

    @property
    def is_paused(self) -> bool:
        """Whether Codex's queue waits for the person."""
        return self.tail.turn is Event.TURN_INTERRUPTED

    @property
    def may_unpause(self) -> bool:
        """`close` interrupts a turn too. One that the person has interrupted since is theirs to carry on."""
        return self.is_paused and self.is_reopened and bool(self.server) and self.tail.turn_at < self.loaded_at

    @property
    def takes_notes_in_turn(self) -> bool:
        """Only where Codex itself sends messages of that form. Any other provider might refuse the thread for good."""
        return self.view.provider == "openai" and self.tail.subagents_version == "v2"

    def is_ready_for_note(self, status: Status) -> bool:
        """Whether one would now cost no model request. `status` is the session's."""
        if status is Status.IDLE:
            return processes.uptime() > self.view.since + _NEXT_TURN_WITHIN
        return (
            status is Status.BUSY
            and self.takes_notes_in_turn
            and bool(self.server and self.server.is_answering(self.id))
        )

    def parent(self) -> str | None:
        """None unless it is a subagent. Empty for one that Codex runs for itself, such as a reviewer of approvals."""
        if self.header and self.header.is_subagent:
            return "" if self.header.session == self.id else self.header.session
        return self.view.parent or None

    def is_settling(self) -> bool:
        known = self.view.status is not Status.UNREACHABLE if self.server else self.header is not None
        return not known and 0 <= time.time() - self.loaded_at < SETTLING

    def is_running(self) -> bool:
        if self.server:
            return self.view.status in (Status.BUSY, Status.WAITING)
        return self._has_open_turn()

    def _has_open_turn(self) -> bool:
        # A turn that was killed has no end in the rollout, not even after a resume.
        return self.tail.turn is Event.TURN_STARTED and self.tail.turn_at >= self.loaded_at

    def subagent(self) -> Subagent:
        header = self.header or Header()
        return Subagent(self.id, header.name, header.role, self.is_running())

    def info(self, view: View, title: str, subagents: tuple[Subagent, ...] = ()) -> SessionInfo:
        status, reason = self._status(view)
        paused = status is Status.IDLE and self.is_paused and not self.may_unpause
        folders = (view.cwd, self.tail.cwd, self.header and self.header.cwd)
        return SessionInfo(
            harness=CODEX,
            conversation=self.id,
            process=self.holder.process,
            status=status,
            reason=reason,
            hold=_PAUSED if paused else "",
            access=self.tail.access or self.tail.last_turns_access or self._loading.access or Access.GUARDED,
            title=unless_prompt(title, view.preview or self.first_prompt),
            cwd=next(filter(None, folders), "" if self.holder.mode is Mode.SHARED else self.holder.cwd),
            prompted=self.tail.prompted,
            takes_urgent=self.holder.mode is Mode.SHARED,
            note_route=NoteRoute.OFFER if self.holder.mode is Mode.SHARED else NoteRoute.NONE,
            is_one_shot=self.holder.mode is Mode.ONE_SHOT,
            subagents=subagents,
        )

    def _status(self, view: View) -> tuple[Status, str]:
        if self.holder.mode is Mode.ONE_SHOT:
            return Status.UNREACHABLE, _ONE_SHOT
        if processes.uptime() < self._fault_until:
            return Status.UNREACHABLE, self._fault
        if self.header and self.header.fault:
            return Status.UNREACHABLE, self.header.fault
        if self.holder.mode is Mode.SHARED:
            # Only the rollout says how a turn ended, and so whether the queue is paused. It may be the later to tell.
            is_early = view.status is Status.IDLE and self._has_open_turn() and processes.uptime() < view.since + _LAG
            return Status.BUSY if is_early else view.status, view.reason
        if not self.header:
            return Status.UNREACHABLE, _UNUSED
        return Status.BUSY if self._has_open_turn() else Status.IDLE, ""
