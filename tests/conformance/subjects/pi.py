import pytest

from tests.conformance.subject import PluginAgent, Subject
from tests.rig import pi

TITLE = "Fix the login"


class RealPi(Subject):
    harness = "pi"
    marks = (pytest.mark.real, pytest.mark.needs("pi"))

    def start(self):
        return PluginAgent(pi.start(self.world, "--name", TITLE), TITLE)
