import json

import pytest

from tests.conformance.subject import Promise, ScriptedAgent, Subject
from tests.rig import gemini


class _GeminiAgent(ScriptedAgent):
    step = staticmethod(gemini.tool)

    def parse(self, result):
        """A refusal comes quoted within Gemini's own error."""
        found = super().parse(result)
        if "error" not in found:
            return found
        (part,) = json.loads(found["error"].partition(" with response: ")[2])
        return json.loads(part["functionResponse"]["response"]["content"][0]["text"])


class RealGemini(Subject):
    """In tmux. tests/real/test_gemini.py has it under `xmsg run`."""

    harness = "gemini"
    promises = Promise.BUSY | Promise.CALLS | Promise.PROMPTS | Promise.RESUMES
    marks = (pytest.mark.real, pytest.mark.needs("gemini"))
    large = 32_000

    def start(self):
        return _GeminiAgent(gemini.start(self.world))
