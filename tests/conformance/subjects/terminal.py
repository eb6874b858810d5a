import pytest

from tests.conformance.subject import EVERYTHING, Promise, Subject
from tests.rig import terminal


class TerminalUnderRun(Subject):
    harness = "terminal"
    promises = EVERYTHING & ~(Promise.PROOF | Promise.ANSWERS | Promise.GOES_ON | Promise.PARTS | Promise.NOTES)
    large = 32_000

    def install(self):
        """There is nothing to install."""

    def start(self):
        return terminal.UnderRun(self.node)


class TerminalInTmux(TerminalUnderRun):
    promises = Promise.TITLE | Promise.BUSY | Promise.CALLS | Promise.RESUMES | Promise.DRAFTS
    marks = (pytest.mark.needs("tmux"),)

    def start(self):
        return terminal.InTmux(self.node)
