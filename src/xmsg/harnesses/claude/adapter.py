"""The adapter for Claude Code."""

import asyncio
import logging
import re
import time
import uuid
from collections.abc import Awaitable, Callable, Container
from contextlib import closing, suppress
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path

from xmsg.bus.ports import (
    UNCLEAR,
    Adapter,
    Evidence,
    Host,
    Identity,
    Launch,
    OfferStatus,
    Rendered,
    Started,
    Unreachable,
)
from xmsg.core.access import Access
from xmsg.core.addresses import NAME
from xmsg.core.errors import Code, Json, Refusal
from xmsg.core.escaping import well_formed
from xmsg.core.harness import SessionInfo
from xmsg.core.messages import Offer, Process
from xmsg.harnesses.claude import (
    gate,
    inbox,
    invocation,
    notes,
    offline,
    permissions,
    projects,
    signs,
    start,
    transcript,
    vetting,
)
from xmsg.harnesses.claude.facts import CLAUDE
from xmsg.harnesses.claude.hooks import Hooks
from xmsg.harnesses.claude.inbox import Inboxes, Incoming
from xmsg.harnesses.claude.pending import steps_of
from xmsg.harnesses.claude.permissions import Inbound
from xmsg.harnesses.claude.transcript import Holder, Mark, TranscriptFollower
from xmsg.harnesses.claude.windows import Window, Windows
from xmsg.harnesses.pending import unanswered
from xmsg.harnesses.records import dig, end_of, string
from xmsg.system import processes

log = logging.getLogger(__name__)

_SESSION_ID = re.compile(r"[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}")
_TOOL_USE_ID = "claudecode/toolUseId"  # in the `_meta` of each call of a tool
_PROBE_TIMEOUT = 3.0  # seconds; an idle session answers in under one
_LONGEST_PROBE_INTERVAL = 600.0


@dataclass(slots=True)
class _Probe:
    """A `notify_when_idle` that has not been answered yet."""

    interval: float  # seconds until it may be repeated
    id: str = field(default_factory=lambda: str(uuid.uuid4()))
    sent_at: float = field(default_factory=processes.uptime)
    answered: asyncio.Event = field(default_factory=asyncio.Event)


class ClaudeAdapter(Adapter):
    name = "claude"
    harnesses = (CLAUDE,)

    def __init__(self, host: Host) -> None:
        self._host = host
        self._hooks = Hooks(host)
        self._notes = notes.Notes(host)
        self._blocked = gate.Blocked(host)
        self._windows = Windows(host, self._window_changed)
        self._inboxes = Inboxes(self._on_frame)
        self._jobs: asyncio.Queue[Callable[[], Awaitable[object]]] = asyncio.Queue()
        self._probes: dict[Process, _Probe] = {}
        self._may_be_told: set[Process] = set()
        self._watched: dict[str, Callable[[], None]] = {}  # by conversation: the callback of its transcript's watch
        self._held: set[str] = set()  # the messages that wait for a person's approval, as far as receipts have told

    async def run(self) -> None:
        with closing(self._inboxes):
            while True:
                job = await self._jobs.get()
                await job()

    async def refresh(self, info: SessionInfo | None = None) -> None:
        await self._windows.look([info.process.pid] if info else None)
        if not info:
            self._notes.keep(self._windows.by_process)
            signs.sweep(self._inboxes.folders())
            self._may_be_told &= self._windows.by_process.keys()
            self._blocked.keep(self._windows.by_process)
            self._probes = {key: one for key, one in self._probes.items() if key in self._windows.by_process}
            for ended in self._watched.keys() - {one.info.conversation for one in self._windows.by_process.values()}:
                self._host.watch((), self._watched.pop(ended))

    def processes(self) -> Container[Process]:
        return self._windows.unread()

    async def identify(self, evidence: Evidence) -> Identity | None:
        if self._windows.homes.add(evidence.env, evidence.cwd):
            self._windows.find_homes()
        await self._windows.look([process.pid for process in evidence.ancestry])
        if process := evidence.nearest(self._windows.by_process):  # its variables may be inherited from another
            return await self._identity(self._windows.by_process[process], evidence.as_agent)
        # The socket variable names one process and survives `/clear`. The id is shared by forks, and goes stale.
        socket, conversation = (evidence.env.get(f"CLAUDE_CODE_{name}") for name in ("MESSAGING_SOCKET", "SESSION_ID"))
        if not (socket or conversation):
            return None
        found = await self._named_by(socket or "", conversation or "")
        return await self._identity(found[0], evidence.as_agent) if len(found) == 1 else UNCLEAR

    async def mark(self, info: SessionInfo, child: str = "") -> Json:
        found = await self._window(info).locate_transcript()
        window = self._window(info)
        self._watch(info.conversation, file := found or projects.expected(window.home, info.conversation, info.cwd))
        status_at, was_busy = window.entry.status_updated_at or 0, window.entry.status == "busy"
        return Mark.of(projects.of_child(file, child), status_at, window.home, was_busy=was_busy)._asdict()

    async def offer(self, info: SessionInfo, rendered: Rendered) -> None:
        self._may_be_told.add(info.process)
        try:
            window = self._window(info)
            vetting.keep(socket := _inbox(window), self._host.is_held)  # any other offer is over
            if info.access is not Access.FULL and permissions.inbound(window.entry, window.home) is Inbound.ACCEPTS:
                vetting.add(socket, rendered.message_id, vetting.Terms(info.conversation, allows_bypass=False))
            await self._inboxes.deliver(socket, info, rendered)
        except Unreachable:
            self._windows.recheck_socket(info.process)
            raise

    def flag_notes(self, info: SessionInfo, *, are_waiting: bool) -> None:
        if window := self._windows.by_process.get(info.process):
            self._notes.flag(window, are_waiting=are_waiting)

    def follow(self, message_id: str, offer: Offer) -> TranscriptFollower:
        def holder(process: Process) -> Holder | None:
            if not (window := self._windows.by_process.get(process)):
                return None
            entry = window.entry
            idle_since = entry.status_updated_at if entry.is_idle and message_id not in self._held else None
            moved_to = window.transcript() if entry.session_id != offer.holder.name else None
            return Holder(idle_since or 0, moved_to, self._host.is_held(message_id))

        return TranscriptFollower(message_id, offer, holder)

    def altered_in_result(self, offer: Offer, evidence: Evidence, seconds: float) -> str:
        """A call that it has moved to the background gives its result in XML. It never moves a subagent's."""
        if offer.holder.child:
            return ""
        tool_use_id = str(evidence.meta.get(_TOOL_USE_ID))
        # The relay inherits the variables from Claude Code's settings too, which its own process does not show.
        env = processes.environment(evidence.ancestry[0]) if evidence.ancestry else {}
        return "<>&" if transcript.may_be_moved(Mark(**offer.mark), tool_use_id, seconds, env) else ""

    async def withdraw(self, message_id: str, offer: Offer, info: SessionInfo | None) -> bool:
        """Nothing can be taken out of its queue, but that dies with the process, and is empty when it is idle.

        The registry also says `idle` of a suspended process, and of one that holds a message for approval, which it
        does across `/clear` too. So only its own answer to a frame proves it.
        """
        if not (process := offer.process) or not processes.is_alive(process):
            self._held.discard(message_id)
            return True
        window = self._windows.by_process.get(process)
        if not (window and window.entry.is_idle) or message_id in self._held:
            return False
        if not await self._confirms_idle(window):
            return False
        if not self._host.is_held(message_id):
            return True
        # It no longer holds the message, and sends no receipt to a daemon that has restarted since the offer.
        is_written = time.time() > (window.entry.status_updated_at or 0) / 1000 + transcript.WRITTEN_WITHIN
        if is_written and not (await self.follow(message_id, offer).read()).seen:
            self._host.offer_status(message_id, OfferStatus.REFUSED, inbox.NOT_APPROVED)
            vetting.discard(_inbox(window), message_id)
        return False

    async def continuation(self, conversation: str, cwd: str) -> str:
        record = await self._windows.find_transcript(conversation, cwd)
        return transcript.continued_in(record) if record else ""

    async def hook(self, evidence: Evidence, event: str, payload: Json) -> Json:
        await self._windows.look([process.pid for process in evidence.ancestry])
        windows = self._windows.by_process
        nearest_first = [windows[process] for process in evidence.ancestry if process in windows] or windows.values()
        window = next((one for one in nearest_first if one.entry.session_id == payload.get("session_id")), None)
        if not window:
            return offline.before_call(payload)
        if event == gate.EVENT:
            self._blocked.tell_sender(payload, window, windows.values())
            return {}
        output = await self._hooks.handle(window.info, window.transcript(), payload)
        mode = string(payload, "permission_mode")
        if mode and "agent_id" not in payload:  # a subagent can have a mode of its own
            self._windows.note_mode(window, mode)
        if payload.get("hook_event_name") == notes.EVENT and "agent_id" not in payload:
            return await self._before_prompt(self._windows.by_process.get(window.info.process, window), payload)
        return output or offline.before_call(payload, may_start=permissions.allows_start(window.entry, window.home))

    async def pending(self, info: SessionInfo) -> str:
        transcript = await self._window(info).locate_transcript()
        return unanswered(transcript, steps_of) if transcript else ""

    def check_starter(self, info: SessionInfo, evidence: Evidence) -> None:
        """The hook asks about the tool, and about a command that says `xmsg start`. It cannot see into a script."""
        if _TOOL_USE_ID in evidence.meta:
            return
        if offline.START_COMMAND in invocation.command_under(info.process, evidence.ancestry):
            return
        window = self._windows.by_process.get(info.process)
        if not (window and permissions.allows_start(window.entry, window.home)):
            raise Refusal(
                Code.DENIED,
                "Your user must be asked before you start an agent, and this command did not show that it starts one.",
                "Use the xmsg start tool, or a command with the words `xmsg start` in it.",
            )

    async def check_start(self, launch: Launch) -> None:
        await start.check(launch, self._windows)

    async def start(self, launch: Launch) -> Started:
        return await start.start(launch, self._windows)

    async def close(self, harness: str, started: Started, info: SessionInfo | None) -> None:
        await start.close(started, info, self._windows)

    async def _before_prompt(self, window: Window, payload: Json) -> Json:
        socket = window.entry.messaging_socket_path or ""
        message_id, objection = vetting.in_prompt(socket, payload), vetting.objection(socket, payload)
        vetting.discard(socket, message_id)
        if not objection:
            return await self._notes.for_prompt(window)
        self._held.discard(message_id)
        self._host.offer_status(message_id, OfferStatus.DROPPED, objection)
        return vetting.blocking(objection)

    async def _confirms_idle(self, window: Window) -> bool:
        process = window.info.process
        probe = self._probes.get(process)
        if not probe or processes.uptime() >= probe.sent_at + probe.interval:
            # A probe or its answer can be lost. Each shows on the person's screen, so repeats get rarer.
            probe = _Probe(min(probe.interval * 2, _LONGEST_PROBE_INTERVAL) if probe else _PROBE_TIMEOUT)
            self._probes[process] = probe
            await self._inboxes.control(_inbox(window), "notify_when_idle", msg_id=probe.id)
        with suppress(TimeoutError):
            async with asyncio.timeout(_PROBE_TIMEOUT):
                await probe.answered.wait()
        return probe.answered.is_set()

    async def _named_by(self, socket: str, conversation: str) -> list[Window]:
        if (pid := Path(socket).stem).isascii() and pid.isdigit() and (process := processes.find(int(pid[:9]))):
            await self._windows.look([process.pid])
            if (window := self._windows.by_process.get(process)) and window.entry.messaging_socket_path == socket:
                return [window]
        await self._windows.look()
        windows = self._windows.by_process.values()
        found = [one for one in windows if socket and one.entry.messaging_socket_path == socket]
        return found or [one for one in windows if one.entry.session_id == conversation]

    async def _identity(self, window: Window, as_agent: str) -> Identity:
        """Without the hook, `as_agent` is whatever the model wrote, so it counts only if it names a real subagent."""
        child = "" if as_agent == window.entry.session_id or _SESSION_ID.fullmatch(as_agent) else as_agent
        if child and not await self._has_subagent(window, child):
            return UNCLEAR
        return Identity(window.info, child, access=self._windows.access_of_call(window, is_subagents=bool(child)))

    async def _has_subagent(self, window: Window, agent_id: str) -> bool:
        if any(child.id == agent_id for child in self._host.subagents(window.info)):
            return True
        record = await window.locate_transcript()
        return bool(record and NAME.fullmatch(agent_id) and end_of(projects.of_child(record, agent_id)))

    def _watch(self, conversation: str, record: Path) -> None:
        if conversation not in self._watched:
            changed = self._watched[conversation] = partial(self._host.changed, conversation)
            self._host.watch([record], changed, lambda _: changed())

    def _window(self, info: SessionInfo) -> Window:
        window = self._windows.by_process.get(info.process)
        if not window or window.entry.session_id != info.conversation:
            raise Unreachable("the session has ended")
        return window

    def _window_changed(self, window: Window) -> None:
        if path := window.entry.messaging_socket_path:  # at once: receipts may be due for the last daemon's offers
            self._jobs.put_nowait(partial(self._inboxes.listen_beside, path))
        if window.entry.status == "idle" and any(child.active for child in self._host.subagents(window.info)):
            self._jobs.put_nowait(partial(self._end_finished_subagents, window))

    async def _end_finished_subagents(self, window: Window) -> None:
        self._hooks.end_finished(window.info, await window.locate_transcript())

    def _on_frame(self, incoming: Incoming) -> None:
        frame = incoming.frame
        if frame.get("type") == "user":
            self._jobs.put_nowait(partial(self._take_reply, incoming))
        elif frame.get("action") == "peer_message_status":
            for message_id, status, reason, attempt in inbox.receipts(frame):
                (self._held.add if status is OfferStatus.HELD else self._held.discard)(message_id)
                self._list_if_held(incoming, message_id, status)
                self._host.offer_status(message_id, status, reason, attempt)
        elif frame.get("action") == "peer_idle_notice":
            for process, probe in list(self._probes.items()):
                if probe.id == frame.get("orig_msg_id"):
                    self._probes.pop(process).answered.set()

    def _list_if_held(self, receipt: Incoming, message_id: str, status: OfferStatus) -> None:
        """One that is released stays on the list until its prompt's hook has run."""
        if not (window := self._sender_of(receipt)) or status is OfferStatus.RELEASED:
            return
        socket = window.entry.messaging_socket_path or ""
        if status is OfferStatus.HELD:
            vetting.add(socket, message_id, vetting.Terms(window.info.conversation, allows_bypass=True))
        else:
            vetting.discard(socket, message_id)

    def _sender_of(self, incoming: Incoming) -> Window | None:
        return next((one for one in self._windows.by_process.values() if _is_from(incoming, one)), None)

    async def _take_reply(self, incoming: Incoming) -> None:
        """A model that answers with the native SendMessage to our `from` address has replied."""
        await self._windows.look([incoming.pid] if incoming.pid else None)
        window = self._sender_of(incoming)
        if not (window and isinstance(content := dig(incoming.frame, "message", "content"), str)):
            return
        try:
            await self._host.reply(window.info, well_formed(inbox.unwrap(content)))
        except Refusal as refusal:
            log.info("a native reply from %s was refused: %s", window.entry.session_id, refusal.code)
            await self._tell_refused(window, str(incoming.frame.get("msg_id")))

    async def _tell_refused(self, window: Window, msg_id: str) -> None:
        """Once for each message it was offered: the news starts a turn, in which the model might only try again."""
        if window.info.process in self._may_be_told:
            self._may_be_told.remove(window.info.process)
            refused = {"status": "expired", "status_detail": "refused", "orig_msg_id": msg_id}
            with suppress(Unreachable):
                await self._inboxes.control(_inbox(window), "peer_message_status", **refused)


def _inbox(window: Window) -> str:
    if not (path := window.entry.messaging_socket_path):
        raise Unreachable("it has no inbox socket")
    return path


def _is_from(incoming: Incoming, window: Window) -> bool:
    if incoming.pid:
        return incoming.pid == window.entry.pid
    return incoming.frame.get("from") == f"uds:{window.entry.messaging_socket_path}"


ADAPTER = ClaudeAdapter
