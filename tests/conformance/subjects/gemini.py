import json
from dataclasses import replace

import pytest

from tests.conformance.subject import EVERYTHING, Promise, ScriptedAgent, Subject
from tests.rig import gemini
from tests.rig.model import call, say


class _GeminiAgent(ScriptedAgent):
    step = staticmethod(gemini.tool)

    def going_on(self, result):
        """Gemini compresses the conversation in mid-turn, and writes what it keeps into its record again."""
        self.type(self.answering(" ".join(map(str, range(900)))))
        self.session.wait_for("899")
        return self._script(replace(call("list_directory", {"dir_path": "."}), tokens=600_000), say(result))

    def answering_in_parts(self, first, second):
        gemini.block_once(self.session.world)
        return self._script(say(first), say(second))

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
    fetches_notes = True
    promises = EVERYTHING & ~Promise.TITLE
    marks = (pytest.mark.real, pytest.mark.needs("gemini"))
    large = 32_000

    def start(self):
        gemini.add_hook(self.world)
        return _GeminiAgent(gemini.start(self.world))
