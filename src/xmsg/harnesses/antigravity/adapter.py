"""The Antigravity adapter: in through its local service once it has handed over the token, and until then its hooks."""

import asyncio
from contextlib import ExitStack, suppress
from pathlib import Path

from xmsg.bus.ports import (
    Adapter,
    Evidence,
    Follower,
    Host,
    Identity,
    Launch,
    Rendered,
    Started,
    SubagentEvent,
    Unreachable,
)
from xmsg.core.addresses import Status
from xmsg.core.errors import Code, Json, Refusal
from xmsg.core.harness import SessionInfo
from xmsg.core.messages import Offer
from xmsg.harnesses.antigravity import callers, facts, hooks, starting
from xmsg.harnesses.antigravity.callers import Caller, Clue
from xmsg.harnesses.antigravity.conversations import Conversation, Conversations
from xmsg.harnesses.antigravity.following import Mark, OfferFollower, is_in_mailbox
from xmsg.harnesses.antigravity.service import REMEDY, Service, Stale, Uncertain
from xmsg.harnesses.antigravity.subagents import Subagents
from xmsg.harnesses.antigravity.transcript import transcript
from xmsg.harnesses.records import end_of
from xmsg.system import processes

_WAKING = 3.0  # seconds for which a message that the service took may be on its way, with the conversation still idle


class AntigravityAdapter(Adapter):
    name = "antigravity"
    harnesses = (facts.ANTIGRAVITY,)

    def __init__(self, host: Host) -> None:
        self._host = host
        self._known = Conversations()
        self._subagents = Subagents(host, self._report)

    async def run(self) -> None:
        with ExitStack() as watches:
            for app in facts.apps():
                watches.callback(self._host.watch(app / "presence", self._scan))
            await asyncio.Event().wait()

    async def refresh(self, info: SessionInfo | None = None) -> None:
        self._known.scan()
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

    def _scan(self) -> None:
        self._known.scan()
        self._report()

    def _report(self) -> None:
        self._known.save()
        self._host.report([one.info() for one in self._known.values()])
        self._subagents.review(self._known.values())

    async def identify(self, evidence: Evidence) -> Identity | None:
        clue = Clue.of_call(evidence)
        caller = callers.trace(self._known, clue, evidence) if clue else None
        ours = {one.process for one in self._known.values()}
        process = next((one for one in evidence.ancestry if one in ours), None)
        if not (clue or process):
            return None
        if not clue and process and len(siblings := self._known.of(process)) == 1:
            caller = Caller(siblings[0])
        if not caller:
            return Identity(None, evidence.depth(process) if process else None)
        self._report()  # also takes in the prompt that began this turn
        if caller.child:
            self._subagents.tell(caller.conversation, SubagentEvent.START, caller.child)
            self._subagents.review(self._known.values())
        return Identity(caller.conversation.info(), evidence.depth(caller.conversation.process), caller.child)

    async def hook(self, evidence: Evidence, event: str, payload: Json) -> Json:
        if not (caller := callers.trace(self._known, Clue.of_hook(payload), evidence)):
            return {}
        if not caller.child:
            if payload.get("fullyIdle"):
                self._subagents.stop_all(caller.conversation)
            return await hooks.handle(caller.conversation, event, payload, self._report)
        self._report()
        step = SubagentEvent.STOP if event == hooks.Event.STOP else SubagentEvent.START
        self._subagents.tell(caller.conversation, step, caller.child)
        return {}

    async def register(self, evidence: Evidence, fields: Json) -> Json:
        service = Service.checked(fields.get("address"), fields.get("token"))
        clue = Clue.of_call(evidence)
        if not (caller := callers.trace(self._known, clue, evidence) if clue else None):
            raise Refusal(Code.UNKNOWN_CALLER, "This command was not run by a live Antigravity conversation.", REMEDY)
        conversation = caller.conversation
        try:
            conversation.is_busy = await service.status(conversation.id, patient=True) is Status.BUSY
        except Unreachable as error:
            raise Refusal(Code.UNAVAILABLE, f"xmsg cannot reach this conversation: {error}.", REMEDY) from None
        self._known.set_service(conversation.process, service)
        self._report()
        return {"conversation": conversation.id}

    async def mark(self, info: SessionInfo, child: str = "") -> str:
        conversation = self._conversation(info)
        folder = conversation.folder.with_name(child or conversation.id)
        return Mark(str(folder), end_of(transcript(folder)), by_hook=not conversation.service).dump()

    async def offer(self, info: SessionInfo, rendered: Rendered) -> None:
        conversation = self._conversation(info)
        if conversation.is_busy:
            raise Unreachable("it has begun a turn")
        if conversation.door and not conversation.door.done():
            conversation.door.set_result(rendered.text)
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

    def follow(self, message_id: str, offer: Offer) -> Follower:
        return OfferFollower(message_id, offer, self._host, self._known)

    async def withdraw(self, message_id: str, offer: Offer, info: SessionInfo | None) -> bool:
        """Nothing can be taken back. But a message wakes an idle conversation, so one that stays idle has lost it."""
        if is_in_mailbox(Path(Mark.load(offer.mark).folder), message_id):
            return False
        if not (info and (conversation := self._known.get(info.conversation))):
            return True
        return not conversation.is_busy and processes.uptime() - conversation.sent_at > _WAKING

    async def start(self, launch: Launch) -> Started:
        conversation, attach = await starting.start(launch, self._known)
        conversation.title = conversation.title or launch.title
        self._report()
        return Started(facts.ANTIGRAVITY, conversation.id, attach, process=conversation.process)

    def _conversation(self, info: SessionInfo) -> Conversation:
        conversation = self._known.get(info.conversation)
        if not (conversation and conversation.process == info.process):
            raise Unreachable("it has ended")
        return conversation
