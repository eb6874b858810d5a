from tests.conformance.subject import EVERYTHING, Promise, ScriptedAgent, Subject
from tests.rig import standin_agy
from tests.rig.model import Gate, say

TITLE = "Fix the login"


class AgyAgent(ScriptedAgent):
    def going_on(self, result):
        helper = Gate()

        def pause(request):
            helper.open()
            return say("A helper is on it.")

        return self._script(standin_agy.subagent(self._script(helper)), pause, say(result))

    def resume(self):
        """A new process has a new token, which it can hand over only in a turn."""
        super().resume()
        self.session.register()


class StandInAntigravity(Subject):
    harness = "antigravity"
    promises = EVERYTHING & ~(Promise.DRAFTS | Promise.NOTES)  # it has no prompt
    large = 46_000  # a longer one is refused, since Antigravity would cut it

    def install(self):
        standin_agy.install(self.node)

    def start(self):
        return AgyAgent(standin_agy.start(self.node, "--title", TITLE), TITLE)
