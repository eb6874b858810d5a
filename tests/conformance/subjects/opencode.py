import pytest

from tests.conformance.subject import EVERYTHING, PluginAgent, Promise, Subject
from tests.rig import opencode
from tests.rig.model import call, fail, say
from tests.rig.steps import in_turn, once_told


class OpencodeAgent(PluginAgent):
    def going_on(self, result):
        """The request is too large, so it compacts and takes the prompt again."""
        return self.session.world.script(in_turn(fail(status=413), say(result)))


class RealOpencode(Subject):
    harness = "opencode"
    promises = EVERYTHING & ~Promise.PARTS  # it ends its turn at the output limit
    marks = (pytest.mark.real, pytest.mark.needs("opencode"))

    def start(self):
        return OpencodeAgent(opencode.start(self.world), opencode.TITLE)


class Opencode2Agent(PluginAgent):
    def going_on(self, result):
        script = self.session.world.script
        helper = {"agent": "general", "description": "Help", "background": True}
        task = call("subagent", {**helper, "prompt": script(say("found it", delay=2))})
        return script(task, *[once_told("<subagent ", say(result), say("A helper is on it."))] * 2)


class RealOpencode2(RealOpencode):
    promises = EVERYTHING
    marks = (pytest.mark.real, pytest.mark.needs("opencode2"))

    def start(self):
        opencode.use_version_2(self.world)
        return Opencode2Agent(opencode.start(self.world), opencode.TITLE)
