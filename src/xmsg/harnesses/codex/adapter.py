"""The adapter for Codex."""

import asyncio
import os
from collections.abc import Collection
from contextlib import AbstractAsyncContextManager
from datetime import date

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
from xmsg.core.errors import Json
from xmsg.core.harness import SessionInfo
from xmsg.core.messages import Offer, Process
from xmsg.harnesses.codex import queue, rpc, start
from xmsg.harnesses.codex.home import THREAD_ID, Home, Mode, nearest_one_shot
from xmsg.harnesses.codex.rollout import Mark, RolloutFollower
from xmsg.harnesses.codex.threads import CODEX, LoadedThreads
from xmsg.harnesses.records import end_of, string

_TURN_SHOWS_WITHIN = 1.0  # seconds between Codex reading an item from its queue and recording the turn, with a margin
_SWALLOWED = "Codex took it from its queue and dropped it, as it does when a UserPromptSubmit hook blocks a prompt"


class CodexAdapter(Adapter):
    name = CODEX.name
    harnesses = (CODEX,)

    def __init__(self, host: Host) -> None:
        self._host, self._home = host, Home()
        self._loaded = LoadedThreads(host, self._home)

    async def run(self) -> None:
        await self._loaded.run()

    async def refresh(self, info: SessionInfo | None = None) -> None:
        await self._loaded.refresh(info.conversation if info else "")

    def processes(self) -> Collection[Process]:
        return [thread.holder.process for thread in self._loaded.threads.values()]

    async def identify(self, evidence: Evidence) -> Identity | None:
        """One process may hold many threads, so the caller is the one that Codex names: on the call, or in a shell."""
        stamped = string(dict(evidence.meta), "threadId")
        named = stamped or evidence.env.get("CODEX_THREAD_ID", "")
        if not THREAD_ID.fullmatch(named):
            return None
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
        mark = Mark(thread=key, file=file, offset=end_of(file), day=date.today(), program=thread.holder.program)
        return mark.model_dump(mode="json")

    async def offer(self, info: SessionInfo, rendered: Rendered) -> None:
        thread = self._loaded.threads.get(info.conversation)
        if not thread or thread.holder.process != info.process or thread.holder.mode is Mode.ONE_SHOT:
            raise Unreachable("Codex has closed the thread")
        try:
            async with self._server_for(thread.id, thread.holder.program) as server:
                await queue.add(server, thread.id, info.cwd, rendered)
        except Unreachable as error:
            self._loaded.fail(thread.id, str(error))
            raise

    def follow(self, message_id: str, offer: Offer) -> RolloutFollower:
        return RolloutFollower(self._home, message_id, offer, self._loaded.fail)

    async def withdraw(self, message_id: str, offer: Offer, info: SessionInfo | None) -> bool:
        follower = self.follow(message_id, offer)
        key = follower.mark.thread
        try:
            await self._loaded.refresh(key)  # it may be loaded again by now, in another process
            async with self._server_for(key, follower.mark.program) as server:
                removed = await queue.remove(server, key, message_id)
            if key in self._loaded.threads:
                await asyncio.sleep(_TURN_SHOWS_WITHIN)
            if (await follower.read()).seen:
                return True
        except (Unreachable, OSError) as error:
            return isinstance(error, rpc.Rejected) and self._never_stored(key)
        if follower.swallowed and not removed:
            self._host.offer_status(message_id, OfferStatus.REFUSED, _SWALLOWED)
            return False
        await self._loaded.refresh(key)
        return not (follower.opening and self._loaded.is_running(key))

    def _never_stored(self, thread: str) -> bool:
        """Codex knows no queue for a thread that ended before its first turn, and cannot resume one."""
        return thread not in self._loaded.threads and not self._home.rollouts(thread)

    async def start(self, launch: Launch) -> Started:
        return await start.start(launch, self._home, self._loaded)

    def _server_for(self, key: str, program: str) -> AbstractAsyncContextManager[rpc.Server]:
        """Any server can reach any thread's queue, but only the one that holds the thread acts on it at once."""
        thread = self._loaded.threads.get(key)
        if thread and thread.holder.mode is Mode.SHARED:
            return self._loaded.shared.connection()
        return rpc.private(self._home, [program if os.access(program, os.X_OK) else "codex"])


ADAPTER = CodexAdapter
