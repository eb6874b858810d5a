"""The Antigravity adapter: in through its local service once it has handed over the token, and until then its hooks."""

import asyncio
import time
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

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
    Trace,
    Unreachable,
)
from xmsg.core.addresses import Status
from xmsg.core.envelope import OPENER
from xmsg.core.errors import Code, Json, Refusal
from xmsg.core.harness import SessionInfo
from xmsg.core.messages import Offer, Process, Via
from xmsg.harnesses.antigravity import callers, facts, hooks
from xmsg.harnesses.antigravity.callers import Stamp
from xmsg.harnesses.antigravity.conversations import Conversation, Conversations, Stop
from xmsg.harnesses.antigravity.service import REMEDY, TIMEOUT, Service, Stale, Uncertain
from xmsg.harnesses.antigravity.transcript import has_finished, transcript
from xmsg.harnesses.antigravity.work import TranscriptFollower
from xmsg.harnesses.records import UNCONFIRMED, end_of
from xmsg.harnesses.start import check_options, in_tmux
from xmsg.system import families, processes

_WAKE_TIMEOUT = 3.0  # seconds for which a conversation may stay idle after the service took a message
_LOOK_AGAIN = 0.5  # seconds
_STILL_FOR = 30.0  # seconds after a response that calls no tool, by when nothing will make the model go on
_DIALOGS = {r"(?i)do you trust": "whether to trust the folder", r"(?i)select login|sign in with": "you to log in"}


class Mark(NamedTuple):
    folder: str
    offset: int
    by_hook: bool
    is_in_turn: bool = False
    uptime: float = 0


class OfferFollower:
    def __init__(self, message_id: str, offer: Offer, host: Host, known: Mapping[str, Conversation]) -> None:
        self._mark, self._host, self._known = Mark(**offer.mark), host, known
        self.message_id, self.offer = message_id, offer
        self._record = TranscriptFollower(
            message_id, offer, Path(self._mark.folder), self._mark.offset, is_in_turn=self._mark.is_in_turn
        )

    async def read(self) -> Trace:
        conversation = self._known.get(self.offer.holder.name)
        stop = conversation.stop if conversation else Stop()
        has_run = bool(conversation and conversation.woke_for == self.message_id and not conversation.is_busy)
        file = self._record.locate()
        trace = await self._record.read(is_done=not (conversation and conversation.is_busy) or _is_long_still(file))
        if self.offer.via is not Via.TURN or trace.ended:
            return trace
        if has_run and not trace.seen and end_of(file) <= self._mark.offset:  # that turn left no row at all
            return UNCONFIRMED._replace(ended=True)
        if stop.offset <= self._mark.offset:
            return trace
        if not trace.seen and self._mark.by_hook:  # a whole turn later. It is never idle for long enough to be asked
            self._host.offer_status(self.message_id, OfferStatus.DROPPED, "its Stop hook did not carry the message in")
        if trace.seen and stop.failure and stop.offset >= self._record.began_at:
            return self._record.cut_short(stop.failure)
        return trace


def _is_long_still(file: Path) -> bool:
    """A conversation stays busy if its Stop hook did not get through."""
    with suppress(OSError):
        return time.time() - file.stat().st_mtime > _STILL_FOR
    return False


def is_in_mailbox(folder: Path, message_id: str) -> bool:
    """Antigravity keeps a message that it has taken in a file, and reads it at the next turn, even after a resume."""
    for file in (folder / ".system_generated/messages").glob("*.json"):
        with suppress(OSError):
            if message_id.encode() in file.read_bytes():
                return True
    return False


class AntigravityAdapter(Adapter):
    name = "antigravity"
    harnesses = (facts.ANTIGRAVITY,)

    def __init__(self, host: Host) -> None:
        self._host = host
        self._known = Conversations()
        self._outdated = asyncio.Event()
        for one in self._known.values():  # the subagents that ran before the restart
            one.children = {child.id for child in host.subagents(one.info()) if child.active}

    async def run(self) -> None:
        while True:
            self._outdated.clear()
            await self._known.scan()
            self._report()
            with suppress(TimeoutError):
                async with asyncio.timeout(_LOOK_AGAIN if self._known.expects_lock else None):
                    await self._outdated.wait()

    async def refresh(self, info: SessionInfo | None = None) -> None:
        await self._known.scan()
        wanted = [one for one in self._known.values() if not info or one.id == info.conversation]
        if not info:
            for one in wanted:
                one.title = facts.title(one.folder) or one.title
        await asyncio.gather(*map(self._ask_status, wanted))
        self._report()

    async def _ask_status(self, conversation: Conversation) -> None:
        """Hooks are not enough: Stop comes before the turn is over, and another's Stop hook may carry it on."""
        if not conversation.service:
            return
        try:
            conversation.is_busy = await conversation.service.status(conversation.id) is Status.BUSY
            conversation.trouble = ""
        except Unreachable as error:
            self._note(conversation, error)

    def _note(self, conversation: Conversation, error: Unreachable) -> None:
        if isinstance(error, Stale):  # its next turn is asked to register again
            self._known.set_service(conversation.process, None)
        else:
            conversation.trouble = str(error)

    def _report(self) -> None:
        self._known.save()
        watched = facts.presence()
        for one in self._known.values():
            one.woke_for = one.offered if one.is_busy else one.woke_for
            one.children = {child for child in one.children if not has_finished(one.folder.with_name(child))}
            watched += [transcript(one.folder.with_name(child)).parent for child in one.children]
        self._host.report([one.info() for one in self._known.values()])
        self._host.watch(watched, self._outdated.set)

    async def identify(self, evidence: Evidence) -> Identity | None:
        if not (stamp := Stamp.of_call(evidence)):
            return None
        if not (caller := await callers.find(self._known, stamp, evidence)):
            return UNCLEAR
        if caller.child:
            caller.conversation.children.add(caller.child)
        self._report()  # also takes in the prompt that began this turn
        return Identity(caller.conversation.info(), caller.child)

    async def hook(self, evidence: Evidence, event: str, payload: Json) -> Json:
        if not (caller := await callers.find(self._known, Stamp.of_hook(payload), evidence)):
            return {}
        conversation, child = caller
        if not child:
            if payload.get("fullyIdle"):  # a subagent that failed or was killed leaves no answer
                conversation.children.clear()
            return await hooks.handle(conversation, event, payload, self._report)
        if event == hooks.Event.STOP:
            conversation.children.discard(child)
        else:
            conversation.children.add(child)
        self._report()
        return {}

    async def register(self, evidence: Evidence, fields: Json) -> Json:
        service = Service.checked(fields.get("address"), fields.get("token"))
        stamp = Stamp.of_call(evidence)
        if not (caller := await callers.find(self._known, stamp, evidence) if stamp else None):
            raise Refusal(Code.UNKNOWN_CALLER, "This command was not run by a live Antigravity conversation.", REMEDY)
        conversation = caller.conversation
        try:
            conversation.is_busy = await service.status(conversation.id, TIMEOUT) is Status.BUSY
        except Unreachable as error:
            raise Refusal(Code.UNAVAILABLE, f"xmsg cannot reach this conversation: {error}.", REMEDY) from None
        self._known.set_service(conversation.process, service)
        self._report()
        return {"conversation": conversation.id}

    async def mark(self, info: SessionInfo, child: str = "") -> Json:
        conversation = self._conversation(info)
        folder = conversation.folder.with_name(child or conversation.id)
        offset = end_of(transcript(folder))
        return Mark(str(folder), offset, not conversation.service, conversation.is_busy, processes.uptime())._asdict()

    async def offer(self, info: SessionInfo, rendered: Rendered) -> None:
        conversation = self._conversation(info)
        if conversation.is_busy and not rendered.is_urgent:
            raise Unreachable("it has begun a turn")
        conversation.offered, conversation.woke_for = "" if conversation.is_busy else rendered.message_id, ""
        if conversation.stop_hook and not conversation.stop_hook.done():
            conversation.stop_hook.set_result(rendered.text)
        elif conversation.service:
            try:
                with suppress(Uncertain):  # the transcript decides
                    await conversation.service.send(conversation.id, rendered)
            except Unreachable as error:
                self._note(conversation, error)
                self._report()
                raise
        else:
            raise Unreachable("its Stop hook has stopped waiting")
        conversation.sent_at = processes.uptime()

    def follow(self, message_id: str, offer: Offer) -> OfferFollower:
        return OfferFollower(message_id, offer, self._host, self._known)

    async def withdraw(self, message_id: str, offer: Offer, info: SessionInfo | None) -> bool:
        """Nothing can be taken back. But a message wakes an idle conversation, so one that stays idle has lost it."""
        mark = Mark(**offer.mark)
        if is_in_mailbox(Path(mark.folder), message_id):
            return False
        if not (info and (conversation := self._known.get(info.conversation))):
            has_moved = offer.process and processes.is_alive(offer.process)  # its service may yet file the message
            return not has_moved or processes.uptime() - mark.uptime > TIMEOUT + _WAKE_TIMEOUT
        return not conversation.is_busy and processes.uptime() - conversation.sent_at > _WAKE_TIMEOUT

    async def check_start(self, launch: Launch) -> None:
        check_options(launch)
        if launch.model:
            remedy = "Leave it out, or put agy's own option in start.command.antigravity."
            raise Refusal(Code.BAD_REQUEST, "xmsg cannot choose Antigravity's model.", remedy)
        if launch.resume and facts.brain(launch.resume) != facts.apps()[0] / "brain" / launch.resume:
            detail = "xmsg can resume only the conversations of Antigravity's command line."
            raise Refusal(Code.BAD_REQUEST, detail, "Ask your user to open it in the IDE or the app.")
        if not launch.launcher.has_tmux:
            remedy = "Install tmux, or open the session yourself and send to it."
            raise Refusal(Code.UNAVAILABLE, "Antigravity has no background mode, and there is no tmux.", remedy)
        launch.launcher.resolve(launch.command or ["agy"])

    async def start(self, launch: Launch) -> Started:
        """`agy` has no conversation or token until it has run a turn, so it starts with a prompt of xmsg's own."""
        await self.check_start(launch)
        prompt = (
            f"{OPENER} · xmsg started this session, and its task follows as a message.] "
            f"Run `{hooks.register_command()}` once in your shell, then end your turn."
        )

        async def find(pane: Process | None) -> str | None:
            await self._known.scan()
            for one in self._known.values():
                if pane in processes.ancestry(one.process.pid):
                    one.title = one.title or launch.title
                    return one.id
            return None

        command = [*(launch.command or ["agy"]), *(["--conversation", launch.resume] if launch.resume else [])]
        started = await in_tmux(launch, [*command, "--prompt-interactive", prompt], find, _DIALOGS)
        if started.blocked:
            raise Refusal(
                Code.UNAVAILABLE,
                f"Antigravity opened no conversation: {started.blocked}. Nothing was sent.",
                f"Ask your user to run `agy` in {launch.cwd} once and answer it, then start again.",
            )
        self._report()
        return started

    async def close(self, harness: str, started: Started, info: SessionInfo | None) -> None:
        if started.process:
            await families.end(started.process)
        await self.refresh()
        if started.conversation in self._known:
            raise Refusal(Code.CONFLICT, "An Antigravity that xmsg did not start has it open.", "Quit that one.")

    def _conversation(self, info: SessionInfo) -> Conversation:
        conversation = self._known.get(info.conversation)
        if not (conversation and conversation.process == info.process):
            raise Unreachable("it has ended")
        return conversation


ADAPTER = AntigravityAdapter
