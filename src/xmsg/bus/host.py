"""`ports.Host`: the bus as one adapter sees it."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING

from xmsg.bus.ports import Adapter, OfferStatus, Subagent, SubagentEvent
from xmsg.bus.sending import Letter
from xmsg.bus.sessions import Session
from xmsg.core.errors import Code, Refusal
from xmsg.core.harness import Harness, SessionInfo
from xmsg.core.targets import Target
from xmsg.settings import Settings

if TYPE_CHECKING:
    from xmsg.bus.bus import Bus


class BusHost:
    adapter: Adapter  # set as soon as the adapter, which is built from this, exists

    def __init__(self, bus: "Bus") -> None:
        self._bus = bus

    @property
    def settings(self) -> Settings:
        return self._bus.context.settings

    def report(self, infos: Sequence[SessionInfo]) -> None:
        self._bus.sessions.report(self.adapter, infos)

    def changed(self, conversation: str) -> None:
        self._bus.courier.wake(conversation)

    def fault(self, reason: str) -> None:
        self._bus.adapters.faults[self.adapter.name] = reason

    def offer_status(self, message_id: str, status: OfferStatus, reason: str = "", attempt: int | None = None) -> None:
        with suppress(Refusal):  # the disk is full; the tracker will find out the slow way
            self._bus.tracker.receipt(message_id, status, reason, attempt)

    def subagent(
        self, parent: SessionInfo, event: SubagentEvent, agent_id: str, *, name: str = "", agent_type: str = ""
    ) -> None:
        with suppress(Refusal):
            self._bus.directory.subagent(self._session(parent), event, agent_id, name, agent_type)

    def subagents(self, parent: SessionInfo) -> Sequence[Subagent]:
        session = self._bus.sessions.find(parent.conversation, parent.process)
        children = self._bus.context.store.names.children(session.address) if session else ()
        return [Subagent(child.address.child, child.name, child.agent_type, child.active) for child in children]

    def harnesses(self) -> Sequence[Harness]:
        return self._bus.adapters.harnesses()

    def others(self) -> Sequence[SessionInfo]:
        return [session.info for session in self._bus.sessions if session.adapter is not self.adapter]

    def watch(self, folder: Path, on_change: Callable[[], None]) -> Callable[[], None]:
        return self._bus.watcher.watch(folder, on_change)

    async def send(self, sender: SessionInfo, child: str, to: str, text: str) -> None:
        session = self._session(sender)
        target = Target(str(session.address._replace(child=to)))
        await self._bus.post.send(Letter(self._bus.callers.within(session, child), text), [target])

    async def reply(self, sender: SessionInfo, text: str) -> None:
        session = self._session(sender)
        original = self._bus.records.get(self._bus.passes.last_message(session.address))
        await self._bus.post.reply(self._bus.callers.within(session), original, text)

    def _session(self, info: SessionInfo) -> Session:
        if not (session := self._bus.sessions.find(info.conversation, info.process)):
            raise Refusal(Code.UNKNOWN_CALLER, "That session has ended.", "Resume it, and send again.")
        return session
