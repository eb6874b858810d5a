"""The attached plugins, and requests to them."""

import asyncio
import itertools
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from typing import Any, TypeVar

from xmsg.bus.ports import Channel, Identity, Unreachable
from xmsg.core.addresses import Status
from xmsg.core.errors import Json, Refusal
from xmsg.core.harness import NoteRoute, SessionInfo, Subagent
from xmsg.core.messages import Process
from xmsg.harnesses.plugin.frames import Announcement, Answer, Attach, F, Feature, Session, parse
from xmsg.system import processes

TIMEOUT = 30.0  # seconds for an answer; a harness's event loop may stall on a long conversation
T = TypeVar("T")
OnChange = Callable[["Plugin", list[Session] | None], None]  # with the sessions that changed, if nothing else did

_REATTACH_TIMEOUT = 5.0  # seconds after the daemon starts within which a live plugin is expected back


class Declined(Unreachable):
    """The plugin answered with an error. After any other Unreachable, it may or may not have acted."""


class Plugin:
    """One attached plugin: the sessions it has announced, and the requests it has yet to answer."""

    def __init__(self, hello: Attach, process: Process, channel: Channel, on_change: OnChange) -> None:
        self.harness, self.features, self.process = hello.harness.harness(), hello.features, process
        self.session_variable, self.folder = hello.harness.session_variable, hello.folder
        self.sessions = {session.id: session for session in hello.sessions}
        self.trouble = ""  # why its sessions are unreachable now
        self._channel, self._on_change = channel, on_change
        self._announced: list[tuple[object, Session]] = []  # the last announcement's entries, as written and as read
        self._numbers = itertools.count(1)
        self._awaited: dict[int, asyncio.Future[Json | None]] = {}

    def info(self, session: Session) -> SessionInfo:
        return SessionInfo(
            harness=self.harness,
            conversation=session.id,
            process=self.process,
            status=Status.UNREACHABLE if self.trouble else session.status,
            reason=self.trouble or session.reason,
            hold=session.hold,
            access=session.access,
            title=session.title,
            cwd=session.cwd,
            prompted=session.prompted,
            has_tools=session.has_tools,
            takes_urgent=Feature.URGENT in self.features,
            note_route=NoteRoute.OFFER if Feature.QUIET in self.features else NoteRoute.NONE,
            is_one_shot=session.one_shot,
            subagents=tuple(Subagent(child.id, child.name, child.type) for child in session.subagents),
        )

    def identify(self, agent_id: str) -> Identity | None:
        """The session or the subagent with this id."""
        if session := self.sessions.get(agent_id):
            return Identity(self.info(session))
        parents = (one for one in self.sessions.values() if any(child.id == agent_id for child in one.subagents))
        return next((Identity(self.info(parent), agent_id) for parent in parents), None)

    async def serve(self) -> None:
        """Read the plugin's frames until it goes."""
        try:
            while True:
                try:
                    if (frame := await self._channel.receive()) is None:
                        return
                    self._take(frame)
                except Refusal as refusal:
                    await self._refuse(refusal)
        finally:
            for answer in self._awaited.values():
                if not answer.done():
                    answer.set_result(None)

    def _take(self, frame: Json) -> None:
        if "event" in frame:
            self._take_announcement(frame)
        elif (awaited := self._awaited.get(parse(Answer, frame).id)) and not awaited.done():
            awaited.set_result(frame)
        else:  # too late for its request, but a sign of life
            self._set_trouble("")

    def _take_announcement(self, frame: Json) -> None:
        """An entry that is as it was last time is neither read nor told of again."""
        if isinstance(written := frame.get("sessions", ()), list):
            entries = [read if new == old else new for new, (old, read) in zip(written, self._announced, strict=False)]
            frame = {**frame, "sessions": entries + written[len(entries) :]}
        announcement = parse(Announcement, frame)
        self._announced = list(zip(written, announcement.sessions, strict=True))
        told = {session.id: session for session in announcement.sessions}
        changed = [session for key, session in told.items() if session is not self.sessions.get(key)]
        if announcement.event == "sessions":
            are_same_ids, self.sessions = told.keys() == self.sessions.keys(), told
        else:
            are_same_ids = told.keys() <= self.sessions.keys()
            self.sessions |= told
        was_troubled, self.trouble = self.trouble, ""
        self._on_change(self, changed if are_same_ids and not was_troubled else None)

    async def ask(self, request: str, answer_kind: type[F], **fields: Any) -> F:
        """Raises Unreachable."""
        number = next(self._numbers)
        awaited = self._awaited[number] = asyncio.get_running_loop().create_future()
        try:
            async with asyncio.timeout(TIMEOUT):
                await self._channel.send({"request": request, "id": number, **fields})
                frame = await awaited
            if frame is None:
                raise ConnectionResetError
            if (error := parse(Answer, frame).error) is not None:
                raise Declined(error or "its plugin declined")
            answer = parse(answer_kind, frame)
        except TimeoutError:
            self._set_trouble("its plugin has stopped answering")
            raise Unreachable(self.trouble) from None
        except ConnectionError:
            raise Unreachable("its plugin has gone") from None
        except Refusal as refusal:
            await self._refuse(refusal)
            raise Unreachable(refusal.detail) from None
        finally:
            del self._awaited[number]
        self._set_trouble("")
        return answer

    async def _refuse(self, refusal: Refusal) -> None:
        self._set_trouble(refusal.detail)
        with suppress(ConnectionError):  # `serve` finds that it has gone
            await self._channel.send(refusal.frame())

    def _set_trouble(self, trouble: str) -> None:
        if trouble != self.trouble:
            self.trouble = trouble
            self._on_change(self, None)


class Plugins:
    def __init__(self) -> None:
        # Each newest first: a reloaded plugin may attach before the old one has gone.
        self.all: list[Plugin] = []
        self.by_process: dict[Process, list[Plugin]] = {}
        self.session_variables: Counter[str] = Counter()
        self._changed = asyncio.Event()
        self._expected_by = processes.uptime() + _REATTACH_TIMEOUT

    @contextmanager
    def attached(self, plugin: Plugin) -> Iterator[None]:
        self.all.insert(0, plugin)
        self.by_process.setdefault(plugin.process, []).insert(0, plugin)
        self.session_variables[plugin.session_variable] += 1
        try:
            yield
        finally:
            self.all.remove(plugin)
            self.by_process[plugin.process].remove(plugin)
            if not self.by_process[plugin.process]:
                del self.by_process[plugin.process]
            self.session_variables -= Counter([plugin.session_variable])

    def return_time_left(self) -> float:
        return max(0, self._expected_by - processes.uptime())

    def changed(self) -> None:
        self._changed.set()
        self._changed = asyncio.Event()

    async def until(self, look: Callable[[], T | None], seconds: float) -> T | None:
        """What `look` finds now, or after some change within that time."""
        if (found := look()) is not None:
            return found
        with suppress(TimeoutError):
            async with asyncio.timeout(seconds):
                while look() is None:
                    await self._changed.wait()
        return look()

    def of(self, harness: str, process: Process) -> list[Plugin]:
        """A harness may load its plugin once for each session or folder."""
        return [plugin for plugin in self.by_process.get(process, ()) if plugin.harness.name == harness]

    def able(self, harness: str, feature: Feature) -> list[Plugin]:
        return [plugin for plugin in self.all if plugin.harness.name == harness and feature in plugin.features]

    def holding(self, harness: str, conversation: str) -> list[Plugin]:
        return [plugin for plugin in self.all if plugin.harness.name == harness and conversation in plugin.sessions]
