"""A loaded thread, and how it looks to the bus."""

import asyncio
import time
from dataclasses import dataclass, field
from datetime import date
from pathlib import Path

from xmsg.core.addresses import Status
from xmsg.core.harness import Harness, SessionInfo
from xmsg.harnesses.codex.holders import Holder, Mode
from xmsg.harnesses.codex.home import Home, revision
from xmsg.harnesses.codex.rollout import Event, Origin, Tail, read_origin
from xmsg.harnesses.codex.shared import View
from xmsg.system import processes

CODEX = Harness(
    name="codex",
    label="Codex",
    frames=(
        "# AGENTS.md instructions",
        "<codex_delegation",
        "<collaboration_mode",
        "<environment_context",
        "<hook_prompt",
        "<multi_agent_",
        "<permissions instructions",
        "<skill>",
        "<skills_instructions",
        "<subagent_notification",
        "<turn_aborted",
        "<user_instructions",
        "<user_shell_command",
    ),
    speaks_as_user=True,
    offer_timeout=25,  # outside the shared server, a thread looks at its queue every 10 s
)

SETTLING = 2.0  # seconds after loading in which a thread that tells nothing of itself may yet prove to be a subagent
_REST = 10.0  # seconds
_LAG = 10.0  # seconds by which a rollout may trail the shared server, amply
_PAUSED = "its last turn was interrupted, which pauses Codex's queue until the person's next prompt"
_ONE_SHOT = "it is a one-shot run, which would lose the message"
_UNUSED = "outside its shared server, Codex takes no mail until the person's first prompt"


@dataclass(slots=True)
class Thread:
    id: str
    holder: Holder
    loaded_at: float
    files: list[Path] = field(default_factory=list)  # its rollouts, oldest first
    origin: Origin | None = None
    tail: Tail = field(default_factory=Tail)
    _searched: date | None = None
    _fault: str = ""
    _fault_until: float = 0

    def fail(self, reason: str) -> None:
        """Be unreachable for a while. Only another try can show that the fault is gone."""
        self._fault, self._fault_until = reason, processes.uptime() + _REST

    async def catch_up(self, home: Home) -> None:
        today = date.today()
        self.files = sorted({*self.files, *home.rollouts(self.id, self._searched)}, key=revision)
        self._searched = today
        if self.files and (not self.origin or self.origin.fault):
            self.origin = read_origin(self.files[-1])
        if self.tail.is_behind(self.files):
            await asyncio.to_thread(self.tail.catch_up, self.files)  # the last typed prompt may lie far back

    def parent(self, view: View) -> str | None:
        """None unless it is a subagent. Empty for one that Codex runs for itself, such as a reviewer of approvals."""
        if self.origin and self.origin.is_subagent:
            return "" if self.origin.session == self.id else self.origin.session
        return view.parent or None

    def is_settling(self, view: View) -> bool:
        known = view.status is not Status.UNREACHABLE if self.holder.mode is Mode.SHARED else self.origin is not None
        return not known and 0 <= time.time() - self.loaded_at < SETTLING

    def is_running(self, view: View) -> bool:
        if self.holder.mode is Mode.SHARED:
            return view.status in (Status.BUSY, Status.WAITING)
        return self._has_open_turn()

    def _has_open_turn(self) -> bool:
        # A turn that was killed has no end in the rollout, not even after a resume.
        return self.tail.turn is Event.TURN_STARTED and self.tail.turn_at >= self.loaded_at

    def info(self, view: View, title: str) -> SessionInfo:
        """`view` counts only for a thread on the shared server."""
        status, reason = self._status(view)
        paused = status is Status.IDLE and self.tail.turn is Event.TURN_INTERRUPTED
        folders = (view.cwd, self.tail.cwd, self.origin and self.origin.cwd)
        return SessionInfo(
            harness=CODEX,
            conversation=self.id,
            process=self.holder.process,
            status=status,
            reason=reason,
            hold=_PAUSED if paused else "",
            title=title,
            cwd=next(filter(None, folders), "" if self.holder.mode is Mode.SHARED else self.holder.cwd),
            prompted=self.tail.prompted,
        )

    def _status(self, view: View) -> tuple[Status, str]:
        if self.holder.mode is Mode.ONE_SHOT:
            return Status.UNREACHABLE, _ONE_SHOT
        if processes.uptime() < self._fault_until:
            return Status.UNREACHABLE, self._fault
        if self.origin and self.origin.fault:
            return Status.UNREACHABLE, self.origin.fault
        if self.holder.mode is Mode.SHARED:
            # Only the rollout says how a turn ended, and so whether the queue is paused. It may be the later to tell.
            is_early = view.status is Status.IDLE and self._has_open_turn() and processes.uptime() < view.since + _LAG
            return Status.BUSY if is_early else view.status, view.reason
        if not self.origin:
            return Status.UNREACHABLE, _UNUSED
        return Status.BUSY if self._has_open_turn() else Status.IDLE, ""
