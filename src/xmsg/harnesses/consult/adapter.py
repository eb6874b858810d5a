"""The adapter for consultants, of whichever harness."""

import asyncio
import os
import shutil
import signal
import time
from collections.abc import Awaitable, Callable
from contextlib import suppress
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import NamedTuple, TypeVar
from weakref import WeakValueDictionary

from xmsg import paths
from xmsg.bus.ports import Consulting, Cost, Host, Launch, Rendered, Started, Trace, Unreachable
from xmsg.core.access import Access
from xmsg.core.addresses import Status
from xmsg.core.errors import Code, Refusal
from xmsg.core.harness import Harness, SessionInfo
from xmsg.core.messages import Offer
from xmsg.harnesses.consult import catalog, keeper, launching, welcome
from xmsg.harnesses.consult.consultant import Consultant, Facts
from xmsg.harnesses.folders import Folders
from xmsg.system import families, processes
from xmsg.system.launch import failure

T = TypeVar("T")

_SWEEP_INTERVAL = 3600.0


class _Follower(NamedTuple):
    trace: Callable[[], Awaitable[Trace]]

    async def read(self) -> Trace:
        return await self.trace()


class ConsultAdapter(Consulting):
    harnesses = ()  # each belongs to its own adapter

    def __init__(self, host: Host) -> None:
        self._host = host
        self._root = Path(paths.state_dir(), "consultants")
        self._live: dict[str, Consultant] = {}
        self._has_recovered = False
        self._locks: WeakValueDictionary[str, asyncio.Lock] = WeakValueDictionary()  # one for each folder in use
        self._ended: asyncio.Queue[str] = asyncio.Queue()  # the consultants whose keepers have gone

    async def run(self) -> None:
        while True:
            await self._forget_old()
            with suppress(TimeoutError):
                async with asyncio.timeout(_SWEEP_INTERVAL):
                    while True:
                        await self._tidy(await self._ended.get())

    async def refresh(self, info: SessionInfo | None = None) -> None:
        if not self._has_recovered:
            self._has_recovered = True
            for scratch in self._root.glob("*/scratch"):
                if (consultant := self._load(scratch.parent.name)) and consultant.is_live:
                    self._adopt(consultant)
                else:
                    self._ended.put_nowait(scratch.parent.name)
        self._report()

    # Mail

    async def offer(self, info: SessionInfo, rendered: Rendered) -> None:
        if not (consultant := self._live.get(info.conversation)):
            raise Unreachable("the consultant has ended")
        await self._in_folder(consultant.name, partial(consultant.offer, rendered.message_id, rendered.text))
        _signal(consultant, keeper.LOOK_FOR_OFFER)

    def follow(self, message_id: str, offer: Offer) -> _Follower:
        return _Follower(partial(self._trace, offer.holder.name, message_id))

    async def withdraw(self, message_id: str, offer: Offer, info: SessionInfo | None) -> bool:
        if consultant := self._load(offer.holder.name):
            await self._in_folder(consultant.name, partial(consultant.withdraw, message_id))
        return True

    def interrupt(self, conversation: str, message_id: str) -> bool:
        consultant = self._live.get(conversation)
        if not consultant or consultant.running != message_id:
            return False
        _signal(consultant, keeper.INTERRUPT)
        return True

    async def cost(self, conversation: str, message_id: str) -> Cost | None:
        if not (consultant := self._load(conversation)):
            return None
        result = await self._in_folder(conversation, partial(consultant.result, message_id))
        return Cost(result.seconds, result.input_tokens, result.output_tokens) if result else None

    async def _trace(self, conversation: str, message_id: str) -> Trace:
        try:
            if not ((consultant := self._load(conversation)) and consultant.has_taken(message_id)):
                return Trace()
            trace = Trace(seen=True, text=consultant.text(message_id))
            if not (result := await self._in_folder(conversation, partial(consultant.result, message_id))):
                return trace
        except OSError as error:
            raise Unreachable(f"its record cannot be read: {error}") from error
        return trace._replace(
            ended=True, answer=result.answer or None, failure=result.failure, is_unfinished=result.is_unfinished
        )

    # Starting and ending

    def offers(self, harness: str) -> bool:
        return harness in catalog.shipped() or bool(self._host.settings.consult.command_for(harness))

    def is_vouched_for(self, conversation: str) -> bool:
        consultant = self._load(conversation)
        return bool(consultant and consultant.facts.is_vouched_for)

    def objection(self, launch: Launch, *, was_used_here: bool) -> str:
        if self._host.settings.consult.command_for(launch.harness):
            return "xmsg cannot vouch for that program being read-only"
        home, label = Folders(launch.harness).used_by(launch.env, launch.cwd), self._harness(launch.harness).label
        if not welcome.is_wired(launch.harness, home):
            return f"the person has not wired {label} to xmsg"
        if not (was_used_here or welcome.is_known_in(catalog.shipped()[launch.harness], home, launch.cwd)):
            return f"the person has neither trusted nor used {label} in this project"
        return ""

    def check(self, launch: Launch) -> None:
        launching.check(launch, self._host.settings.consult, self._harness(launch.harness).label)
        if launch.resume and not self._load(launch.resume):
            raise Refusal(Code.NOT_FOUND, "That consultant's record is gone.", f"Ask {launch.harness} anew.")

    async def start(self, launch: Launch) -> Started:
        async with self._lock(launch.address):
            if launch.address not in self._live:
                self._adopt(await self._bring_up(launch))
                self._report()
        return Started(launch.address, attach="")

    def dismiss(self, conversation: str) -> None:
        if consultant := self._live.pop(conversation, None):
            _signal(consultant, signal.SIGTERM)
            self._report()

    async def close(self, harness: str, started: Started, info: SessionInfo | None) -> None:
        if (consultant := self._live.get(started.conversation)) and consultant.keeper:
            await families.end(consultant.keeper.process)
            self.dismiss(consultant.name)

    async def _bring_up(self, launch: Launch) -> Consultant:
        settings = self._host.settings.consult
        consultant = self._load(launch.address)
        if not consultant:
            facts = launching.facts_for(launch, settings, self._harness(launch.harness).label)
            consultant = Consultant(self._root / launch.address, facts)
        try:
            self._root.mkdir(0o700, exist_ok=True)
            consultant.tidy()
            await launching.bring_up(consultant, launch, settings)
        except OSError as error:
            raise failure("The consultant", str(error)) from error
        finally:
            if not (consultant.keeper or launch.resume):
                shutil.rmtree(consultant.folder, ignore_errors=True)
        return consultant

    # Who is live

    def _adopt(self, consultant: Consultant) -> None:
        def gone() -> None:
            if self._live.get(consultant.name) is consultant:
                self.dismiss(consultant.name)
            self._ended.put_nowait(consultant.name)

        assert consultant.keeper
        self._live[consultant.name] = consultant
        processes.on_exit(consultant.keeper.process, gone)

    def _report(self) -> None:
        self._live = {name: one for name, one in self._live.items() if one.is_live}
        self._host.watch([one.folder for one in self._live.values()], self._look_at_all, self._look_at)
        self._host.report([self._info(one) for one in self._live.values()])

    def _look_at_all(self) -> None:
        for consultant in list(self._live.values()):
            self._tell_of(consultant)

    def _look_at(self, entry: Path) -> None:
        if consultant := self._live.get(entry.parent.name):
            self._tell_of(consultant)

    def _tell_of(self, consultant: Consultant) -> None:
        self._host.update(self._info(consultant))
        self._host.changed(consultant.name)

    def _info(self, consultant: Consultant) -> SessionInfo:
        assert consultant.keeper
        facts = consultant.facts
        return SessionInfo(
            harness=replace(self._harness(facts.harness), keeps_record=True, pace=None),
            conversation=consultant.name,
            process=consultant.keeper.process,
            status=Status.BUSY if consultant.running else Status.IDLE,
            access=Access.READ_ONLY if facts.is_vouched_for else Access.GUARDED,
            title=facts.title,
            cwd=str(facts.cwd),
            has_tools=False,
        )

    def _harness(self, name: str) -> Harness:
        return next((one for one in self._host.harnesses() if one.name == name), Harness(name=name, label=name))

    # Their folders

    def _load(self, name: str) -> Consultant | None:
        if name in self._live:
            return self._live[name]
        facts = Facts.load(self._root / name / "consultant.json")
        return Consultant(self._root / name, facts) if facts else None

    def _lock(self, name: str) -> asyncio.Lock:
        return self._locks.setdefault(name, asyncio.Lock())

    async def _in_folder(self, name: str, work: Callable[[], T]) -> T:
        """Off the event loop, since a run's output can be large."""
        async with self._lock(name):
            return await asyncio.to_thread(work)

    async def _tidy(self, name: str) -> None:
        async with self._lock(name):
            if name not in self._live and (consultant := self._load(name)):
                with suppress(OSError):  # the disk is full. The output stays, and is read when it is needed
                    await asyncio.to_thread(consultant.tidy)

    async def _forget_old(self) -> None:
        """A record lasts as long as the bus remembers the address."""
        oldest = time.time() - self._host.settings.reply_ttl
        for folder in self._root.glob("*"):
            with suppress(OSError):
                if folder.name not in self._live and folder.stat().st_mtime < oldest:
                    await self._in_folder(folder.name, partial(shutil.rmtree, folder))


def _signal(consultant: Consultant, number: int) -> None:
    if consultant.keeper and consultant.is_live:
        with suppress(ProcessLookupError):
            os.kill(consultant.keeper.process.pid, number)


ADAPTER = ConsultAdapter
