import pytest

from tests.conformance.subject import EVERYTHING, Promise, ScriptedAgent, Subject
from tests.rig import claude, standin_claude

TITLE = "Fix the login"


class StandInClaude(Subject):
    harness = "claude"
    promises = EVERYTHING & ~Promise.DRAFTS | Promise.CODE  # it has no prompt to type into

    def install(self):
        """The stand-in comes wired."""

    def start(self):
        return ScriptedAgent(standin_claude.start(self.node, TITLE), TITLE)


class RealClaude(Subject):
    harness = "claude"
    promises = EVERYTHING | Promise.CODE
    marks = (pytest.mark.real,)

    def start(self):
        session = claude.start(self.world, "--name", TITLE)
        session.wait_for_tools()
        return ScriptedAgent(session, TITLE)
