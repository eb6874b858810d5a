import pytest

from tests.conformance.subject import PluginAgent, Subject
from tests.rig import copilot

TITLE = "Fix the login"


class RealCopilot(Subject):
    harness = "copilot"
    marks = (pytest.mark.real, pytest.mark.needs("copilot"))

    def start(self):
        return PluginAgent(copilot.start(self.world, "--name", TITLE), TITLE)
