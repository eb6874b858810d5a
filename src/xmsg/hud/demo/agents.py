"""Scripted sessions, which join the daemon by the protocol of docs/plugins.md."""

import asyncio
import itertools
from collections.abc import AsyncIterator, Awaitable, Callable, Iterator, Sequence
from contextlib import AsyncExitStack, asynccontextmanager, contextmanager, suppress
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from xmsg.client.errors import Refused
from xmsg.core.access import Access
from xmsg.core.addresses import Status
from xmsg.core.envelope import unframe
from xmsg.core.errors import Json
from xmsg.hud.line import Daemon, Line

_REMEMBERED = 500  # turns in each plugin's record


@dataclass(eq=False, slots=True)
class Agent:
    harness: str
    id: str
    title: str
    folder: str
    status: Status = Status.IDLE
    reason: str = ""
    access: Access = Access.GUARDED
    prompts: int = 0
    is_running: bool = True
    subagents: list[str] = field(default_factory=list)


class Turn(NamedTuple):
    """One that a message began."""

    agent: Agent
    message_id: str
    text: str
    sender: str


TakeTurn = Callable[["Troupe", Turn], Awaitable[str | None]]  # returns the turn's last answer


class Troupe:
    """All the scripted sessions, with one plugin connection for each harness."""

    def __init__(self, daemon: Daemon, agents: Sequence[Agent], take_turn: TakeTurn) -> None:
        self.daemon = daemon
        self._agents, self._take_turn = {agent.id: agent for agent in agents}, take_turn
        self._lines: dict[str, Line] = {}
        self._record: dict[str, Json] = {}
        self._marks = itertools.count()
        self._mark = dict.fromkeys(self._agents, "")

    @asynccontextmanager
    async def attached(self) -> AsyncIterator[None]:
        async with AsyncExitStack() as connections, asyncio.TaskGroup() as tasks:
            serving = []
            for harness in dict.fromkeys(agent.harness for agent in self._agents.values()):
                opening = self.daemon.open("attach", harness={"name": harness}, sessions=self._sessions(harness))
                _, self._lines[harness] = await connections.enter_async_context(opening)
                serving.append(tasks.create_task(self._serve(self._lines[harness], tasks)))
            yield
            for task in serving:
                task.cancel()

    async def call(self, caller: str, action: str, **fields: Any) -> Json | None:
        """As the session or subagent with that id. None if it is refused, which the HUD shows."""
        with suppress(Refused):
            return await self.daemon.call(action, meta={"xmsg/session": caller}, **fields)
        return None

    @contextmanager
    def doing(self, agent: Agent, status: Status = Status.BUSY, reason: str = "") -> Iterator[None]:
        agent.status, agent.reason = status, reason
        self.announce(agent)
        try:
            yield
        finally:
            agent.status, agent.reason = Status.IDLE, ""
            self.announce(agent)

    def announce(self, agent: Agent) -> None:
        self._mark[agent.id] = str(next(self._marks))
        self._lines[agent.harness].send({"event": "sessions", "sessions": self._sessions(agent.harness)})

    async def _serve(self, line: Line, tasks: asyncio.TaskGroup) -> None:
        while True:
            request = await line.receive()
            message_id = request["message_id"]
            if request["request"] == "deliver":
                if (agent := self._agents[request["session"]]).status is not Status.IDLE:
                    line.send({"id": request["id"], "error": "it is busy"})
                    continue
                self._remember(message_id, request["text"])
                tasks.create_task(self._turn(Turn(agent, message_id, unframe(request["text"]), request["sender"])))
            line.send({"id": request["id"], **self._record.get(message_id, {"state": "absent"})})

    async def _turn(self, turn: Turn) -> None:
        entry = self._record[turn.message_id]
        with self.doing(turn.agent):
            answer = await self._take_turn(self, turn)
            if turn.agent.is_running:
                entry.update(answer=answer, state="ended")

    def _remember(self, message_id: str, text: str) -> None:
        self._record[message_id] = {"state": "seen", "text": text}
        if len(self._record) > _REMEMBERED:
            del self._record[next(iter(self._record))]

    def _sessions(self, harness: str) -> list[Json]:
        return [
            {
                "id": agent.id,
                "status": agent.status,
                "reason": agent.reason,
                "access": agent.access,
                "title": agent.title,
                "cwd": agent.folder,
                "prompted": str(agent.prompts),
                "has_tools": True,
                "mark": self._mark[agent.id],
                "subagents": [{"id": name, "name": name} for name in agent.subagents],
            }
            for agent in self._agents.values()
            if agent.harness == harness and agent.is_running
        ]
