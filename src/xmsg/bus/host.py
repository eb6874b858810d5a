"""`ports.Host`: the bus as one adapter sees it."""

from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

from xmsg.bus.accept import Acceptor, Submission
from xmsg.bus.adapters import Adapters
from xmsg.bus.confirm import Confirmer
from xmsg.bus.context import Context
from xmsg.bus.directory import Directory
from xmsg.bus.dispatch import Dispatcher
from xmsg.bus.notes import Notes
from xmsg.bus.notices import Notices
from xmsg.bus.ports import Adapter, Consulting, OfferStatus, SubagentEvent, Unreachable
from xmsg.bus.sessions import Session, Sessions
from xmsg.core.errors import Code, Refusal, StorageError
from xmsg.core.harness import Harness, SessionInfo, Subagent
from xmsg.core.messages import Process
from xmsg.core.targets import Target
from xmsg.settings import Settings
from xmsg.system import processes
from xmsg.system.watching import Watcher


@dataclass(slots=True)
class BusHost:
    _context: Context
    _watcher: Watcher
    _adapters: Adapters
    _sessions: Sessions
    _directory: Directory
    _acceptor: Acceptor
    _confirmer: Confirmer
    _dispatcher: Dispatcher
    _notes: Notes
    _notices: Notices
    adapter: Adapter = field(init=False)  # set as soon as the adapter, which is built from this, exists

    @property
    def settings(self) -> Settings:
        return self._context.settings

    def report(self, sessions: Sequence[SessionInfo], of: Process | None = None) -> None:
        sessions = [info for info in sessions if not self._is_a_consultants(info)]
        self._sessions.report(self.adapter, sessions, of)
        for info in sessions:
            self._set_subagents(info)

    def update(self, info: SessionInfo) -> None:
        if session := self._sessions.find(info.conversation, info.process):
            self._sessions.update(session, info)
            self._set_subagents(info)

    def changed(self, conversation: str) -> None:
        self._dispatcher.wake(conversation)

    def fault(self, reason: str) -> None:
        self._adapters.faults[self.adapter.name] = reason

    def offer_status(self, message_id: str, status: OfferStatus, reason: str = "", attempt: int | None = None) -> None:
        with suppress(StorageError):  # the record will tell, later
            self._confirmer.offer_status(message_id, status, reason, attempt)

    def is_held(self, message_id: str) -> bool:
        return self._confirmer.awaits_approval(message_id)

    def subagent(
        self, parent: SessionInfo, event: SubagentEvent, agent_id: str, *, name: str = "", agent_type: str = ""
    ) -> None:
        with suppress(Refusal, StorageError):
            self._directory.subagent(self._session(parent), event, agent_id, name, agent_type)

    def subagents(self, parent: SessionInfo) -> Sequence[Subagent]:
        address = self._sessions.address(parent)
        children = self._context.store.names.children(address) if address else ()
        return [Subagent(child.address.child, child.name, child.agent_type, child.active) for child in children]

    def harnesses(self) -> Sequence[Harness]:
        return self._adapters.harnesses()

    def sessions_in(self, pids: Iterable[int]) -> Sequence[SessionInfo]:
        return [session.info for pid in pids for session in self._sessions.with_pid(pid)]

    def watch(
        self, folders: Iterable[Path], on_change: Callable[[], None], on_entry: Callable[[Path], None] | None = None
    ) -> None:
        self._watcher.watch(folders, on_change, on_entry)

    async def take_notes(self, info: SessionInfo, room: int) -> str:
        if session := self._sessions.find(info.conversation, info.process):
            with suppress(StorageError, Unreachable):  # they wait for the next prompt
                return await self._notes.for_prompt(session, room)
        return ""

    def refuse_notes(self, info: SessionInfo, reason: str) -> None:
        if session := self._sessions.find(info.conversation, info.process):
            with suppress(StorageError):  # the next look tries again
                self._notes.refuse(session, reason)

    def tell(self, info: SessionInfo, text: str) -> None:
        with suppress(Refusal, StorageError):
            self._notices.tell(self._session(info).party, text)

    async def send(self, sender: SessionInfo, child: str, to: str, text: str) -> None:
        session = self._session(sender)
        target = Target(str(session.address._replace(child=to)))
        try:
            await self._acceptor.send(Submission(self._directory.within(session, child), text), [target])
        except StorageError as error:
            raise error.refusal from error

    async def reply(self, sender: SessionInfo, text: str) -> None:
        session = self._session(sender)
        try:
            cause = self._context.store.chains.cause(session.address)
            await self._acceptor.reply(
                Submission(self._directory.within(session), text), cause.message_id if cause else ""
            )
        except StorageError as error:
            raise error.refusal from error

    def _is_a_consultants(self, info: SessionInfo) -> bool:
        """A consultant's harness leaves the traces of any session, but mail must reach it only as the consultant."""
        if self._sessions.find(info.conversation, info.process):
            return False
        above = processes.ancestry(info.process.pid)[1:]
        return any(self._sessions.owner(process) == Consulting.name for process in above)

    def _set_subagents(self, info: SessionInfo) -> None:
        if info.subagents is not None and (session := self._sessions.find(info.conversation, info.process)):
            with suppress(StorageError):  # the next report tries again
                self._directory.set_subagents(session, info.subagents)

    def _session(self, info: SessionInfo) -> Session:
        if not (session := self._sessions.find(info.conversation, info.process)):
            raise Refusal(Code.UNKNOWN_CALLER, "That session has ended.", "Resume it, and send again.")
        return session
