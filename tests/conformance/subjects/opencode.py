import pytest

from tests.conformance.subject import PluginAgent, Subject
from tests.rig import opencode


class RealOpencode(Subject):
    harness = "opencode"
    marks = (pytest.mark.real, pytest.mark.needs("opencode"))

    def start(self):
        return PluginAgent(opencode.start(self.world), opencode.TITLE)
