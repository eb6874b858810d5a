import pytest

from tests.conformance.subject import Promise, ScriptedAgent, Subject
from tests.rig import codex
from tests.rig.model import call, say

TITLE = "Fix the login"


class _CodexAgent(ScriptedAgent):
    def __init__(self, world, *args):
        self.args = args
        session = codex.start(world, *args)
        session.rename(TITLE)
        super().__init__(session, TITLE)

    def going_on(self, result):
        begin = call("goals__create_goal", {"objective": "Find it"})
        return self._script(begin, say("I am on it."), call("goals__update_goal", {"status": "complete"}), say(result))

    def answering_in_parts(self, first, second):
        return self._script(codex.partly(first), say(second))

    def kill(self):
        self.session.kill_holder()

    def resume(self):
        self.session = self.session.resume(*self.args)


class RealCodex(Subject):
    harness = "codex"
    marks = (pytest.mark.real,)

    def start(self):
        return _CodexAgent(self.world)


class RealCodexWithoutDaemon(RealCodex):
    """Such a Codex looks at its queue only every 10 s, so this runs just the tests where the two differ."""

    promises = Promise.PROOF | Promise.TITLE | Promise.BUSY

    def start(self):
        agent = _CodexAgent(self.world, "--no-daemon")
        agent.session.prompt()  # it takes no mail before its first turn
        return agent
