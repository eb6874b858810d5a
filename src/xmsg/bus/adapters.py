"""The adapters, taken together."""

import asyncio
import logging
from collections.abc import Sequence
from dataclasses import replace
from itertools import count

from xmsg.bus.ports import UNCLEAR, Adapter, Evidence, Identity, Unreachable
from xmsg.bus.sessions import Session, Sessions
from xmsg.core.addresses import Status
from xmsg.core.errors import Code, Refusal, StorageError, quoted
from xmsg.core.harness import Harness
from xmsg.core.messages import Process
from xmsg.core.pacing import Backoff

log = logging.getLogger(__name__)

_REFRESH_TIMEOUT = 2.0
_DISCOVERY_TIMEOUT = 8.0  # longer than an adapter takes to find that its harness does not answer
_RETRIES = Backoff(1, 60)


class Adapters:
    """Runs the adapters, and keeps one that fails from harming the others."""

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
        served = ((adapter, one) for adapter in self.by_name.values() for one in adapter.harnesses)
        return next((pair for pair in served if pair[1].name == harness), None)

    def harness(self, name: str) -> Harness:
        """The facts of a harness; the most careful ones if it is unknown here."""
        found = self.serving(name)
        return found[1] if found else Harness(name=name, label=name)

    async def run(self) -> None:
        async with asyncio.TaskGroup() as tasks:
            for adapter in self.by_name.values():
                tasks.create_task(self._keep_running(adapter))

    async def discover(self) -> None:
        """The first refresh, which waits longer. With nothing known yet, a parked session could pass for a live one."""
        await self._refresh_all(_DISCOVERY_TIMEOUT)

    async def refresh(self, session: Session | None = None) -> bool:
        """Bring one session, or all, up to date. False if an adapter could not tell."""
        for asked in [session] if session else self._sessions:
            self._sessions.check_suspended(asked)
        if session:
            return await self._refresh(session.adapter, session)
        return await self._refresh_all(_REFRESH_TIMEOUT)

    async def identify(self, evidence: Evidence) -> Identity | None:
        """None if no agent is calling.

        The nearest ancestor that is a harness decides: a `codex exec` run by Claude Code is Codex. Its adapter says
        which of its sessions calls. With no such ancestor, the stamps and variables must point to one harness alone.
        A relay serves one harness, so once that is known the other adapters are not asked.
        """
        asked = [one for name, one in self.by_name.items() if evidence.adapter in (None, name)]
        named = {adapter.name: await self._identify(adapter, evidence) for adapter in asked}
        if not (nearest := self._nearest_harness(evidence.ancestry)):
            found = list(filter(None, named.values()))
            return UNCLEAR if len(found) > 1 else next(iter(found), None)
        process, owner = nearest
        if evidence.adapter not in (None, owner):  # its process has become a session since, as by `xmsg register`
            return await self.identify(evidence._replace(adapter=None))
        if identity := named.get(owner):
            return identity if identity.info and process in (identity.info.process, identity.through) else UNCLEAR
        held = [session.info for session in self._sessions.in_process(process)]
        return Identity(held[0]) if len(held) == 1 else UNCLEAR

    def _nearest_harness(self, ancestry: Sequence[Process]) -> tuple[Process, str] | None:
        """With the name of its adapter."""
        known = [(name, held) for name, adapter in reversed(self.by_name.items()) if (held := adapter.processes())]
        for process in ancestry:
            if owner := next((name for name, held in known if process in held), "") or self._sessions.owner(process):
                return process, owner
        return None

    async def _identify(self, adapter: Adapter, evidence: Evidence) -> Identity | None:
        try:
            return await adapter.identify(evidence)
        except (Refusal, StorageError):
            raise
        except Exception as error:
            self._failed(adapter, error)
            ours = {session.info.process for session in self._sessions if session.adapter is adapter}
            return UNCLEAR if evidence.nearest(ours) else None

    async def _refresh_all(self, timeout: float) -> bool:
        return all(await asyncio.gather(*(self._refresh(one, None, timeout) for one in self.by_name.values())))

    async def _refresh(self, adapter: Adapter, session: Session | None, timeout: float = _REFRESH_TIMEOUT) -> bool:
        try:
            async with asyncio.timeout(timeout):
                await adapter.refresh(session.info if session else None)
        except TimeoutError:
            return False
        except Exception as error:
            self._failed(adapter, error)
            return False
        return True

    async def _keep_running(self, adapter: Adapter) -> None:
        for failures in count(1):
            try:
                await adapter.run()
                return
            except Exception as error:
                self._failed(adapter, error)
            await asyncio.sleep(_RETRIES.after(failures))
            self.faults.pop(adapter.name, None)
            await self._refresh(adapter, None)

    def _failed(self, adapter: Adapter, error: Exception) -> None:
        is_foreseen = isinstance(error, Unreachable | Refusal | StorageError | OSError)
        reason = f"xmsg's {adapter.name} adapter failed: {error if is_foreseen else type(error).__name__}"
        if self.faults.get(adapter.name) != reason:
            log.error("%s", reason, exc_info=None if is_foreseen else error)
        self.faults[adapter.name] = reason
        mine = (session.info for session in self._sessions if session.adapter is adapter)
        self._sessions.report(adapter, [replace(one, status=Status.UNREACHABLE, reason=reason) for one in mine])
