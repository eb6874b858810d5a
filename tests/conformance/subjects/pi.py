from dataclasses import replace

import pytest

from tests.conformance.subject import PluginAgent, Subject
from tests.rig import pi
from tests.rig.model import say

TITLE = "Fix the login"
# Another extension, which makes the model go on once after an answer that ends in a comma.
GO_ON = """
export default (pi) => pi.on('agent_end', ({ messages }) => {
  if (!messages.at(-1).content.at?.(-1)?.text?.endsWith(',')) return
  pi.sendMessage({ customType: 'other', content: 'Go on.' }, { deliverAs: 'followUp', triggerTurn: true })
})
"""


class PiAgent(PluginAgent):
    def going_on(self, result):
        """A tool call at the output limit is failed, and the model goes on."""
        return self.session.world.script(replace(self.step("list", {}), is_cut=True), say(result))

    def answering_in_parts(self, first, second):
        return self.session.world.script(say(first), say(second))


class RealPi(Subject):
    harness = "pi"
    marks = (pytest.mark.real, pytest.mark.needs("pi"))

    def start(self):
        (self.world.home / ".pi/agent/extensions/go-on.js").write_text(GO_ON)
        return PiAgent(pi.start(self.world, "--name", TITLE), TITLE)
