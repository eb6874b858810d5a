"""Runs the adapters, and keeps one that fails from harming the others."""

import asyncio
import logging
from dataclasses import replace

from xmsg.bus.ports import Adapter, Evidence, Identity, Unreachable
from xmsg.bus.sessions import Session, Sessions
from xmsg.core.addresses import Status
from xmsg.core.errors import Code, Refusal, quoted
from xmsg.core.harness import Harness

log = logging.getLogger(__name__)

_REFRESH_TIMEOUT = 2.0
_FIRST_RETRY, _LAST_RETRY = 1.0, 60.0


class Adapters:
    def __init__(self, sessions: Sessions) -> None:
        self.by_name: dict[str, Adapter] = {}
        self.faults: dict[str, str] = {}
        self._sessions = sessions

    def named(self, name: str) -> Adapter:
        if not (adapter := self.by_name.get(name.lower())):
            known = ", ".join(self.by_name)
            raise Refusal(Code.BAD_REQUEST, f"There is no adapter called {quoted(name)}.", f"Use one of: {known}.")
        return adapter

    def harnesses(self) -> list[Harness]:
        return [harness for adapter in self.by_name.values() for harness in adapter.harnesses]

    def serving(self, harness: str) -> tuple[Adapter, Harness] | None:
        declared = ((adapter, one) for adapter in self.by_name.values() for one in adapter.harnesses)
        seen = ((session.adapter, session.info.harness) for session in self._sessions)
        return next((pair for pairs in (declared, seen) for pair in pairs if pair[1].name == harness), None)

    def harness(self, name: str) -> Harness:
        """The facts of a harness; the most careful ones if it is unknown here."""
        found = self.serving(name)
        return found[1] if found else Harness(name=name, label=name)

    async def run(self) -> None:
        async with asyncio.TaskGroup() as tasks:
            for adapter in self.by_name.values():
                tasks.create_task(self._keep_running(adapter))

    async def refresh(self, session: Session | None = None) -> bool:
        """Bring one session, or all, up to date. False if an adapter could not tell."""
        if session:
            return await self._refresh(session.adapter, session)
        return all(await asyncio.gather(*(self._refresh(adapter, None) for adapter in self.by_name.values())))

    async def identify(self, evidence: Evidence) -> list[Identity]:
        identities = []
        for adapter in self.by_name.values():
            try:
                identity = await adapter.identify(evidence)
            except Refusal:
                raise
            except Exception as error:
                self._failed(adapter, error)
                ours = (session.info.process for session in self._sessions if session.adapter is adapter)
                depths = [depth for process in ours if (depth := evidence.depth(process)) is not None]
                identity = Identity(None, min(depths)) if depths else None  # an agent must not pass for the person
            if identity:
                identities.append(identity)
        return identities

    async def _refresh(self, adapter: Adapter, session: Session | None) -> bool:
        try:
            async with asyncio.timeout(_REFRESH_TIMEOUT):
                await adapter.refresh(session.info if session else None)
        except TimeoutError:
            return False
        except Exception as error:
            self._failed(adapter, error)
            return False
        return True

    async def _keep_running(self, adapter: Adapter) -> None:
        delay = _FIRST_RETRY
        while True:
            try:
                return await adapter.run()
            except Exception as error:
                self._failed(adapter, error)
            await asyncio.sleep(delay)
            delay = min(delay * 2, _LAST_RETRY)
            self.faults.pop(adapter.name, None)
            await self._refresh(adapter, None)

    def _failed(self, adapter: Adapter, error: Exception) -> None:
        is_foreseen = isinstance(error, Unreachable | Refusal | OSError)
        reason = f"xmsg's {adapter.name} adapter failed: {error if is_foreseen else type(error).__name__}"
        if self.faults.get(adapter.name) != reason:
            log.error("%s", reason, exc_info=None if is_foreseen else error)
        self.faults[adapter.name] = reason
        mine = (session.info for session in self._sessions if session.adapter is adapter)
        self._sessions.report(adapter, [replace(one, status=Status.UNREACHABLE, reason=reason) for one in mine])
