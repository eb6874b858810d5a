"""What the conformance suite needs from a harness.

Each module in subjects/ defines one or more Subject classes, and the suite runs against all that it finds. A driver
that talks to the scripted model gets its Agent from ScriptedAgent; any other implements Agent itself.
"""

from __future__ import annotations

import json
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from enum import Flag, auto
from pathlib import Path
from typing import ClassVar, Protocol

import pytest

from tests.rig.model import Gate, Json, Request, Step, call, cut, say
from tests.rig.node import Node
from tests.rig.session import Session


class Promise(Flag):
    """What only some ways in can do. Every subject is listed, and takes text whole, once and in order."""

    TITLE = auto()  # Agent.title is listed, and works as a target
    BUSY = auto()  # a busy receiver is listed so, and not interrupted: Agent.busy()
    CALLS = auto()  # its calls are traced to it: Agent.calling(), results() and type()
    PROOF = auto()  # `delivered` comes from its own record, so `confirmed` is true
    ANSWERS = auto()  # a turn's answer is read from that record: Agent.answering()
    PROMPTS = auto()  # a prompt by the person is told from xmsg's input; needs CALLS
    RESUMES = auto()  # it keeps its address when killed and resumed: Agent.kill() and resume()
    DRAFTS = auto()  # a half-typed prompt survives a delivery: Agent.draft() and submit()
    GOES_ON = auto()  # its work can outlast what looks like the end of a turn: Agent.going_on(); needs ANSWERS
    PARTS = auto()  # it can give one answer in parts: Agent.answering_in_parts(); needs ANSWERS
    NOTES = auto()  # a quiet note reaches a turn that the person begins; needs CALLS


EVERYTHING = ~Promise(0)


class Agent(Protocol):
    """One live session. It needs only `id`, `cwd`, inputs() and what its subject's promises name."""

    id: str  # its address, without the node
    cwd: Path
    title: str

    def inputs(self) -> list[str]:
        """All that has entered its conversation but tool results, oldest first, also from before a resume."""

    def type(self, text: str) -> None:
        """Submit one line as the person."""

    def busy(self) -> AbstractContextManager[None]:
        """A turn runs for the length of the block. Leaving waits for its end, and fails if it was disturbed."""

    def answering(self, text: str) -> str:
        """A word that, in a prompt or a message, makes that turn end with this answer."""

    def going_on(self, result: str) -> str:
        """A word that makes that turn seem to end, as at a subagent, a retry or a compaction, then give `result`."""

    def answering_in_parts(self, first: str, second: str) -> str:
        """A word that makes that turn give its answer in these two parts, as across the output limit."""

    def calling(self, tool: str, **arguments: object) -> str:
        """A word that makes that turn call one of xmsg's tools, such as `send`."""

    def results(self) -> list[Json]:
        """What those calls have returned so far, refusals included, oldest first."""

    def draft(self, text: str) -> None:
        """Type one line and leave it unsent."""

    def submit(self) -> None:
        """Press Enter on the draft."""

    def kill(self) -> None:
        """kill -9 whatever keeps the conversation live."""

    def resume(self) -> None:
        """Make the same conversation live again, without a prompt. This object goes on to drive it."""


class Subject:
    """A harness, real or stand-in."""

    harness: ClassVar[str]  # as `list` names it
    promises: ClassVar[Promise] = EVERYTHING  # a test that needs any other is not run
    marks: ClassVar[tuple[pytest.MarkDecorator, ...]] = ()  # such as pytest.mark.real
    fetches_notes: ClassVar[bool] = False  # a hook takes them at the next prompt, so they wait until then
    large: ClassVar[int] = 200_000  # characters in the longest text to try

    def __init__(self, node: Node) -> None:
        self.node, self.world = node, node.world

    def install(self) -> None:
        """Runs before the daemon starts."""
        done = self.node.run("install", self.harness)
        assert done.returncode == 0, done

    def start(self) -> Agent:
        """Open a session whose xmsg tools are ready. It is called once, with the daemon running."""
        raise NotImplementedError


class ScriptedAgent:
    """The Agent for a Session. Override step() and parse() where a harness names or wraps tools in its own way."""

    def __init__(self, session: Session, title: str = "") -> None:
        self.session, self.title = session, title
        self.id, self.cwd = session.id, session.cwd
        self._script = session.world.script
        self._results: list[str] = []

    def step(self, tool: str, arguments: Json) -> Step:
        return call(f"mcp__xmsg__{tool}", arguments)

    def parse(self, result: str) -> Json:
        return json.JSONDecoder().raw_decode(result, result.index("{"))[0]

    def inputs(self) -> list[str]:
        requests = self.session.requests()
        return [item.text for item in requests[-1].items if item.kind == "input"] if requests else []

    def type(self, text: str) -> None:
        self.session.type(text)

    @contextmanager
    def busy(self) -> Iterator[None]:
        # The turn goes on past a tool call, since that is where a harness slips in what has arrived.
        gate, after = Gate(self.step("list", {})), []
        self.type(self._script(gate, lambda request: after.append(request) or say("ok")))
        self.session.wait(gate.reached.is_set, what="the turn to begin")
        try:
            yield
        finally:
            gate.open()
        self.session.wait(lambda: after, what="the turn to go on")
        assert "[xmsg" not in after[0].new_text

    def answering(self, text: str) -> str:
        return self._script(say(text))

    def answering_in_parts(self, first: str, second: str) -> str:
        return self._script(cut(first), say(second))

    def calling(self, tool: str, **arguments: object) -> str:
        def note(request: Request) -> Step:
            self._results.append(request.tool_result)
            return say("ok")

        return self._script(self.step(tool, arguments), note)

    def results(self) -> list[Json]:
        return [self.parse(result) for result in self._results]

    def draft(self, text: str) -> None:
        self.session.draft(text)

    def submit(self) -> None:
        self.session.submit()

    def kill(self) -> None:
        self.session.kill()

    def resume(self) -> None:
        self.session = self.session.resume()


class PluginAgent(ScriptedAgent):
    """Its tools come from a plugin, and so have no MCP prefix."""

    def step(self, tool: str, arguments: Json) -> Step:
        return call(f"xmsg_{tool}", arguments)
