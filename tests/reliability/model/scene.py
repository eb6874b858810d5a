"""A World with one session, for telling a single story on virtual time."""

from tests.reliability.model.world import SCRIPT, Actor, World
from tests.rig.node import message_id
from xmsg.core.outcomes import Failure, Outcome


class Scene(World):
    def __init__(self):
        super().__init__()
        self.happen(self.toy.open, "a", True)
        (self.window,) = self.toy.windows
        self.agent = Actor("a", self.window)

    def ask(self, actor, action, **fields):
        """The result; None if the call was refused, or still waits."""
        request = self.call(actor, action, **fields)
        self.wait(0.1)
        return request.result

    def send(self):
        return message_id(self.ask(Actor(SCRIPT), "send", to="a"))

    def hit_limit(self, resets_in=None):
        """The running turn ends at a limit."""

        def end(window):
            rows = window.turn
            self.toy.end_turn(window, "limit")
            rows[0].failure = Failure(Outcome.LIMIT, resets_at=resets_in and self.clock.now() + resets_in)

        self.happen(end, self.window)
        self.wait(0.1)

    def wait(self, seconds):
        self.machine.advance(seconds)
        self.judge.check()
