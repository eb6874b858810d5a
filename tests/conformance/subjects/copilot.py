import pytest

from tests.conformance.subject import EVERYTHING, PluginAgent, Promise, Subject
from tests.rig import copilot
from tests.rig.model import call, say
from tests.rig.steps import once_told

TITLE = "Fix the login"


class CopilotAgent(PluginAgent):
    def going_on(self, result):
        script = self.session.world.script
        helper = {"description": "Help", "name": "helper", "agent_type": "general-purpose", "mode": "background"}
        waiting = once_told("has finished", say(result), say("A helper is on it."))
        return script(call("task", {**helper, "prompt": script(say("found it", delay=2))}), *[waiting] * 3)


class RealCopilot(Subject):
    harness = "copilot"
    promises = EVERYTHING & ~Promise.NOTES
    marks = (pytest.mark.real, pytest.mark.needs("copilot"))

    def start(self):
        return CopilotAgent(copilot.start(self.world, "--name", TITLE), TITLE)
