"""What the demo's agents say and do. Each scene shows one thing that xmsg does, and the scenes repeat."""

import asyncio
import itertools
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from importlib import resources
from pathlib import Path

from xmsg.core.access import Access
from xmsg.core.addresses import CONSULTANT_SUFFIX, USER, XMSG, Status
from xmsg.hud.demo.agents import Agent, Troupe, Turn
from xmsg.hud.line import Daemon

_BEAT = 1.6  # seconds: a little longer than a plane's flight

_REVIEW = "Please review my branch. It changes how redirects are checked."
_FINDINGS = (resources.files(__package__) / "review.md").read_text()
_LOOKUP = "Does the refund endpoint rely on the session cookie?"
_PROGRESS = (
    "test_invoices is flaky: it depends on the clock.",
    "So does test_due_dates.",
    "Both are fixed on main. Rebase when you can.",
)
_QUESTION = "Refunds older than 90 days fail at the bank. Shall I reject them, or issue store credit?"
_TASK = "Run the whole suite on my branch, and tell me what fails."
_TASK_AGAIN = "xmsg says that my tester exited before it answered. Can you run the suite instead?"
_THANKS = ("Thanks, that is all I need.", "You are welcome! Anything else?", "No, thank you.", "Thank you, too!")
_SCRIPTED = "Got it. I am only a script, but a real agent would now be at work on that."

_REPLIES = dict(itertools.pairwise((*_THANKS, _THANKS[0])))
# Said in the agent's own session, with no reply.
_ANSWERS = {_REVIEW: _FINDINGS, _LOOKUP: "No, it takes a bearer token.", _TASK_AGAIN: "All 412 tests pass."}


async def play(daemon: Daemon, home: Path) -> None:
    await _Play(daemon, home).run()


class _Play:
    def __init__(self, daemon: Daemon, home: Path) -> None:
        def agent(harness: str, session_id: str, title: str, repository: str, branch: str) -> Agent:
            self._agents.append(Agent(harness, session_id, title, _worktree(home, repository, branch)))
            return self._agents[-1]

        self._agents: list[Agent] = []
        self._login = agent("claude", "5f1c09d2", "Fix the login redirect", "storefront", "fix/login-redirect")
        self._checkout = agent("codex", "0199c2f1", "Speed up checkout", "storefront", "main")
        self._consultant = agent(
            "codex", f"3fa9c1d2{CONSULTANT_SUFFIX}", "codex consultant", "storefront", "fix/login-redirect"
        )
        self._consultant.access = Access.READ_ONLY
        self._tests = agent("dsh", "b7e34a60", "Mend flaky tests", "storefront", "test/flaky")
        self._refunds = agent("claude", "c48a7e15", "Refund API", "billing", "feat/refunds")
        self._invoices = agent("antigravity", "92d6f0b3", "Migrate invoices", "billing", "db/invoices")
        self._notes = agent("terminal", "e03b58c7", "Release notes", "billing", "main")
        self._troupe = Troupe(daemon, self._agents, self._take_turn)
        self._question = ""
        self._refused: dict[Agent, tuple[str, str]] = {}  # the message that each could not reply to, and the reply

    async def run(self) -> None:
        scenes = (
            *(self._review_scene, self._queue_scene, self._question_scene),
            *(self._subagent_scene, self._death_scene, self._loop_scene),
        )
        async with self._troupe.attached():
            for scene in itertools.cycle(scenes):
                await self._quiet()
                await scene()

    async def _take_turn(self, troupe: Troupe, turn: Turn) -> str | None:
        reply = _SCRIPTED if turn.sender == USER.address.name else _REPLIES.get(turn.text)
        await asyncio.sleep(_BEAT * (2 if turn.text in (_REVIEW, _LOOKUP) else 1))
        if reply:
            await self._reply(turn.agent, turn.message_id, reply)
        elif turn.sender == XMSG.address.name and turn.agent in self._refused:  # the person lets it go on
            await self._reply(turn.agent, *self._refused.pop(turn.agent))
        elif turn.text == _TASK:
            turn.agent.is_running = False
        elif turn.sender == XMSG.address.name and turn.agent is self._login and not self._tests.is_running:
            await self._send(self._login, self._checkout.id, _TASK_AGAIN)
            self._tests.is_running = True
            troupe.announce(self._tests)
        return _ANSWERS.get(turn.text)

    async def _review_scene(self) -> None:
        """A consultant is there only for as long as its review takes."""
        self._consultant.is_running = True
        self._troupe.announce(self._consultant)
        async with self._prompted(self._login):
            await self._troupe.call(self._login.id, "send", to=self._consultant.id, text=_REVIEW)
        await self._quiet()
        self._consultant.is_running = False
        self._troupe.announce(self._consultant)

    async def _queue_scene(self) -> None:
        """A run of three, which waits because its receiver is not to be interrupted."""
        with self._troupe.doing(self._invoices, Status.WAITING, "it asks to run a migration"):
            async with self._prompted(self._tests):
                for text in _PROGRESS:
                    await self._send(self._tests, self._invoices.id, text, fyi=True)
                    await asyncio.sleep(_BEAT / 8)
            await asyncio.sleep(2 * _BEAT)

    async def _question_scene(self) -> None:
        """Mail for the person, unless the last is still unread."""
        asked = self._question and await self._troupe.call(self._refunds.id, "show", message_id=self._question)
        if not asked or asked["state"] != "queued":
            async with self._prompted(self._refunds):
                self._question = await self._send(self._refunds, USER.address.name, _QUESTION)

    async def _subagent_scene(self) -> None:
        self._login.subagents = ["explore", "tester"]
        async with self._prompted(self._login):
            await self._troupe.call("explore", "send", to=self._refunds.id, text=_LOOKUP, wait=10 * _BEAT)
            await asyncio.sleep(2 * _BEAT)
            self._login.subagents = []

    async def _death_scene(self) -> None:
        """A worker dies at its task. Its lead has ended its turn, hears of it from xmsg, and asks another."""
        async with self._prompted(self._login):
            await self._send(self._login, self._tests.id, _TASK)

    async def _loop_scene(self) -> None:
        """Two agents too polite to stop, until the limit on passes stops them."""
        async with self._prompted(self._notes):
            await self._send(self._notes, self._checkout.id, _THANKS[0])

    @asynccontextmanager
    async def _prompted(self, agent: Agent) -> AsyncIterator[None]:
        """A turn that the person began."""
        agent.prompts += 1
        with self._troupe.doing(agent):
            await asyncio.sleep(_BEAT)
            yield

    async def _reply(self, sender: Agent, message_id: str, text: str) -> None:
        if not await self._troupe.call(sender.id, "reply", message_id=message_id, text=text):
            self._refused[sender] = message_id, text

    async def _send(self, sender: Agent, to: str, text: str, *, fyi: bool = False) -> str:
        sent = await self._troupe.call(sender.id, "send", to=to, text=text, fyi=fyi)
        return str(sent["messages"][0]["message_id"]) if sent else ""

    async def _quiet(self) -> None:
        """Until the last scene has played out, and traffic is not stopped."""
        while True:
            await asyncio.sleep(_BEAT)
            status = await self._troupe.daemon.call("status")
            is_idle = all(agent.status is Status.IDLE for agent in self._agents)
            if is_idle and self._tests.is_running and not status["stopped"]:
                return


def _worktree(home: Path, repository: str, branch: str) -> str:
    """As much of a git worktree as xmsg reads."""
    git = home / "worktrees" / repository / branch / ".git"
    git.mkdir(parents=True, exist_ok=True)
    (git / "HEAD").write_text(f"ref: refs/heads/{branch}\n")
    (git / "commondir").write_text(f"{home / repository / '.git'}\n")
    return str(git.parent)
