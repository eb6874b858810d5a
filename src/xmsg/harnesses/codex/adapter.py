"""The adapter for Codex."""

import asyncio
from collections.abc import Container
from contextlib import AbstractAsyncContextManager, suppress
from datetime import date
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
from xmsg.core.errors import Json
from xmsg.core.harness import SessionInfo
from xmsg.core.messages import Offer, Process
from xmsg.harnesses.codex import close, notes, queue, rpc, start
from xmsg.harnesses.codex.follower import Mark, RolloutFollower
from xmsg.harnesses.codex.home import THREAD_ID, Home, Mode, nearest_one_shot
from xmsg.harnesses.codex.pending import steps_of
from xmsg.harnesses.codex.thread import CODEX
from xmsg.harnesses.codex.threads import LoadedThreads
from xmsg.harnesses.pending import unanswered
from xmsg.harnesses.records import UNCONFIRMED, end_of, string
from xmsg.system import files

_TURN_SHOWS_WITHIN = 1.0  # seconds between Codex reading an item from its queue and recording the turn, with a margin
_SWALLOWED = "Codex took it from its queue and dropped it, as it does when a UserPromptSubmit hook blocks a prompt"


class _Follower(NamedTuple):
    record: RolloutFollower
    unrecorded: Container[str]

    async def read(self) -> Trace:
        trace = await self.record.read()
        return UNCONFIRMED if not trace.seen and self.record.message_id in self.unrecorded else trace


class CodexAdapter(Adapter):
    name = CODEX.name
    harnesses = (CODEX,)

    def __init__(self, host: Host) -> None:
        self._host, self._loaded = host, LoadedThreads(host)
        self._unrecorded: set[str] = set()  # the messages that Codex took while its record could not be read

    async def run(self) -> None:
        await self._loaded.run()

    async def refresh(self, info: SessionInfo | None = None) -> None:
        await self._loaded.refresh(info.conversation if info else "")

    def processes(self) -> Container[Process]:
        return self._loaded.holders

    async def identify(self, evidence: Evidence) -> Identity | None:
        """One process may hold many threads, so the caller is the one that Codex names: on the call, or in a shell."""
        stamped = string(dict(evidence.meta), "threadId")
        named = stamped or evidence.env.get("CODEX_THREAD_ID", "")
        if not THREAD_ID.fullmatch(named):
            return None
        if self._loaded.folders.add(evidence.env, evidence.cwd):
            self._loaded.find_homes()
        await self._loaded.refresh(named)
        if named not in self._loaded.threads and (run := nearest_one_shot(evidence.ancestry)):
            self._loaded.adopt(named, run)
            await self._loaded.refresh(named)
        thread = self._loaded.threads.get(named)
        if not (thread and (session := self._loaded.session_of(thread))):
            return UNCLEAR
        return Identity(session, "" if session.conversation == named else named)

    async def mark(self, info: SessionInfo, child: str = "") -> Json:
        key = child or info.conversation
        if not (thread := self._loaded.threads.get(key)):
            return Mark(thread=key).model_dump(mode="json")
        file = thread.files[-1] if thread.files else None
        written = file and thread.written(file)
        identity = written and files.identity(written)
        return Mark(
            thread=key,
            home=thread.home.path,
            file=file,
            inode=identity[1] if identity else None,
            offset=end_of(written),
            day=date.today(),
            program=thread.holder.program,
            is_in_turn=thread.is_running(),
        ).model_dump(mode="json")

    async def offer(self, info: SessionInfo, rendered: Rendered) -> None:
        thread = self._loaded.threads.get(info.conversation)
        if not thread or thread.holder.process != info.process or thread.holder.mode is Mode.ONE_SHOT:
            raise Unreachable("Codex has closed the thread")
        turn = thread.tail.turn_id if rendered.is_urgent else ""
        try:
            async with self._server_for(thread.id, thread.home, thread.holder.program) as server:
                if rendered.is_quiet:
                    await notes.add(server, thread.id, rendered.text, is_in_turn=info.status is Status.BUSY)
                    return
                await queue.add(server, thread.id, info.cwd, rendered, turn)
                thread.last_offer = rendered.message_id
                if thread.may_unpause:
                    with suppress(rpc.Rejected):  # it has begun a turn by itself
                        await server.call("thread/queue/start", threadId=thread.id)
        except Unreachable as error:
            self._loaded.fail(thread, str(error))
            raise

    def flag_notes(self, info: SessionInfo, *, are_waiting: bool) -> None:
        if (thread := self._loaded.threads.get(info.conversation)) and thread.server:
            thread.server.await_answer(thread.id, is_wanted=are_waiting and thread.takes_notes_in_turn)

    def takes_note(self, info: SessionInfo) -> bool:
        thread = self._loaded.threads.get(info.conversation)
        return bool(thread and thread.is_ready_for_note(info.status))

    def follow(self, message_id: str, offer: Offer) -> _Follower:
        home = self._home_of(Mark.model_validate(offer.mark))
        return _Follower(RolloutFollower(home, message_id, offer, self._loaded.threads), self._unrecorded)

    async def withdraw(self, message_id: str, offer: Offer, info: SessionInfo | None) -> bool:
        record = self.follow(message_id, offer).record
        mark, home = record.mark, self._home_of(record.mark)
        await self._loaded.refresh(mark.thread)  # it may be loaded again by now, in another process
        thread = self._loaded.threads.get(mark.thread)
        if not (thread or home.rollouts(mark.thread)):
            # Codex keeps such a thread's queue, and refuses to show it. One that had no first turn never comes back.
            return not (mark.file or home.archived_rollouts(mark.thread))
        try:
            async with self._server_for(mark.thread, home, mark.program) as server:
                removed = await queue.remove(server, mark.thread, message_id)
            if thread:
                thread.last_offer = "" if removed else thread.last_offer
                await asyncio.sleep(_TURN_SHOWS_WITHIN)
            await self._loaded.refresh(mark.thread)
            thread = self._loaded.threads.get(mark.thread)
            is_running = bool(thread and thread.is_running())  # before the read, so that the record is the later word
            if (await record.read()).seen:
                return True
        except (Unreachable, OSError):
            return False
        if is_running and (record.opening or (not removed and (mark.is_in_turn or record.is_silent))):
            return False
        if removed:
            return True
        if record.swallowed:
            self._host.offer_status(message_id, OfferStatus.REFUSED, _SWALLOWED)
            return False
        if record.is_replaced or (record.is_silent and thread and thread.last_offer == message_id):
            self._unrecorded.add(message_id)
            return False
        return True

    async def pending(self, info: SessionInfo) -> str:
        thread = self._loaded.threads.get(info.conversation)
        rollout = thread.written(thread.files[-1]) if thread and thread.files else None
        return unanswered(rollout, steps_of) if rollout else ""

    async def check_start(self, launch: Launch) -> None:
        start.check(launch, self._home_for(launch))

    async def start(self, launch: Launch) -> Started:
        return await start.start(launch, self._home_for(launch), self._loaded)

    async def close(self, harness: str, started: Started, info: SessionInfo | None) -> None:
        await close.close(started, self._loaded)

    def _home_for(self, launch: Launch) -> Home:
        """A new thread goes where the caller's own would."""
        if self._loaded.folders.add(launch.env, str(launch.cwd)):
            self._loaded.find_homes()
        if launch.resume:
            return self._loaded.home_of(launch.resume)
        chosen = self._loaded.folders.used_by(launch.env, launch.cwd)
        known = (home for home in self._loaded.homes if home.path.resolve() == chosen.resolve())
        return next(known, None) or self._loaded.home_at(chosen)

    def _home_of(self, mark: Mark) -> Home:
        return self._loaded.home_at(mark.home) if mark.home else self._loaded.homes[0]

    def _server_for(self, key: str, home: Home, program: str) -> AbstractAsyncContextManager[rpc.Server]:
        """Any server can reach any thread's queue, but only the one that holds the thread acts on it at once."""
        thread = self._loaded.threads.get(key)
        if thread and thread.server:
            return thread.server.connection()
        return rpc.private(home, [rpc.runnable(program)])


ADAPTER = CodexAdapter
