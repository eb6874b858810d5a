import pytest

from tests.conformance.subject import EVERYTHING, Promise, ScriptedAgent, Subject
from tests.rig import claude, standin_claude
from tests.rig.model import say

TITLE = "Fix the login"


class _ClaudeAgent(ScriptedAgent):
    def going_on(self, result):
        """The subagent ends only when the turn that began it has."""

        def help_out(_):
            self.session.wait(lambda: "A helper is on it." in str(self.session.transcript()))
            return say("found it")

        script = self.session.world.script
        return script(claude.subagent(script(help_out)), say("A helper is on it."), say(result))


class StandInClaude(Subject):
    harness = "claude"
    promises = EVERYTHING & ~(Promise.DRAFTS | Promise.NOTES)  # it has no prompt to type into

    def install(self):
        """The stand-in comes wired."""

    def start(self):
        return _ClaudeAgent(standin_claude.start(self.node, TITLE), TITLE)


class RealClaude(Subject):
    fetches_notes = True
    harness = "claude"
    marks = (pytest.mark.real,)

    def start(self):
        session = claude.start(self.world, "--name", TITLE)
        session.wait_for_tools()
        return _ClaudeAgent(session, TITLE)
