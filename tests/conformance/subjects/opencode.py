import pytest

from tests.conformance.subject import EVERYTHING, PluginAgent, Promise, Subject
from tests.rig import opencode
from tests.rig.model import fail, say
from tests.rig.steps import in_turn


class OpencodeAgent(PluginAgent):
    def going_on(self, result):
        """The request is too large, so it compacts and takes the prompt again."""
        return self.session.world.script(in_turn(fail(status=413), say(result)))


class RealOpencode(Subject):
    harness = "opencode"
    promises = EVERYTHING | Promise.CODE | Promise.GOES_ON  # it ends its turn at the output limit
    marks = (pytest.mark.real, pytest.mark.needs("opencode"))

    def start(self):
        return OpencodeAgent(opencode.start(self.world), opencode.TITLE)
