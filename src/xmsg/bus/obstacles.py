"""Works out what holds a message up. `core/obstacles.py` says what each obstacle means."""

from collections.abc import Iterator

from xmsg.bus.context import Context
from xmsg.bus.permissions import Permissions
from xmsg.bus.sessions import Session, Sessions
from xmsg.core.addresses import USER, Address, Party, Status
from xmsg.core.messages import Message, Turn
from xmsg.core.obstacles import OF_THE_OFFER, Obstacle, ObstacleKind, because

_SWITCHES = (ObstacleKind.STOPPED, ObstacleKind.SWITCHED_OFF)
_WORK = {
    Turn.RUNNING: "its receiver is working on it",
    Turn.BACKGROUND: "its receiver waits for work that it started, such as a subagent",
    Turn.ASKING: "its receiver waits for the answer to a request of its own",
}


class Obstacles:
    def __init__(self, context: Context, sessions: Sessions) -> None:
        self._context = context
        self._sessions = sessions
        self._permissions = Permissions(context, sessions)

    def of(self, message: Message) -> Obstacle | None:
        """The obstacle that a message has now.

        Most follow from how things stand. Those of an offer, and those that another node has reported, are known only
        from the message itself.
        """
        if not (message.is_open or message.is_pending):
            return None
        if message.recipient.address.node:
            return self._on_another_node(message)
        stored = message.obstacle
        of_the_offer = stored if stored and stored.kind in OF_THE_OFFER else None
        if of_the_offer and of_the_offer.kind is ObstacleKind.APPROVAL:
            return of_the_offer  # it says more than the dialog that comes with it
        if message.is_waiting and (switch := self.switch(message.recipient)):
            return switch
        if message.is_waiting and (lack := self._permissions.lack(message)):
            return Obstacle(ObstacleKind.PERMISSION, lack)
        return self._at_its_receiver(message) or of_the_offer

    def named(self, message: Message) -> Obstacle | None:
        """Why it waits, for someone who asks. That may be nothing but its receiver's work."""
        if message.obstacle or not (message.is_open or message.is_pending):
            return message.obstacle
        if not message.recipient.in_session:
            words = "its receiver has yet to read it" if message.is_open else "its receiver has yet to reply"
            return Obstacle(ObstacleKind.BUSY, words)
        return Obstacle(ObstacleKind.BUSY, _WORK.get(message.turn, ""))

    def switch(self, recipient: Party) -> Obstacle | None:
        """The switch that holds all mail for `recipient`. The person's own is never held."""
        if recipient.address == USER.address:
            return None
        if self._context.stopped_by:
            return Obstacle(ObstacleKind.STOPPED)
        return None if self._context.settings.enabled else Obstacle(ObstacleKind.SWITCHED_OFF)

    def of_session(self, session: Session) -> Iterator[Obstacle]:
        """All that keeps a live session from its mail, other than work. What tells most comes first."""
        info = session.info
        if not self._context.settings.receives(info.harness.name):
            yield Obstacle(ObstacleKind.UNREACHABLE, f"`receive.{info.harness.name}` is off in xmsg's settings")
        if session.is_suspended:
            yield Obstacle(ObstacleKind.SUSPENDED)
        if info.status is Status.WAITING:
            yield because(ObstacleKind.DIALOG, info.reason)
        if info.status is Status.UNREACHABLE:
            yield because(ObstacleKind.UNREACHABLE, info.reason)
        if info.hold:
            yield Obstacle(ObstacleKind.PAUSED, info.hold)
        limit = self._context.store.names.limit(session.address.name)
        if limit and limit.holds_at(self._context.clock.now()):
            yield Obstacle(ObstacleKind.LIMIT, limit.reason)

    def of_parked(self, address: Address) -> Obstacle:
        start = self._context.store.names.start(address.name)
        if start and start.is_at_dialog:
            return because(ObstacleKind.DIALOG, start.blocked)
        known = self._context.store.names.get(address.name)
        return Obstacle(ObstacleKind.LEFT if known and known.is_cleared else ObstacleKind.PARKED)

    def _at_its_receiver(self, message: Message) -> Obstacle | None:
        if not message.recipient.in_session:
            return None
        address = message.recipient.address
        if self._sessions.is_expected(address):
            # The daemon has just started, and knows no better than the last one did.
            stored = message.obstacle
            return stored if stored and stored.kind not in _SWITCHES else None
        if message.offer:
            # If the process that has it is gone, its record is about to say what became of the message.
            holder = self._sessions.holder(message.offer)
            return next(self.of_session(holder), None) if holder else None
        session = self._sessions.heir(address)
        if not session:
            return None if message.recipient.is_consultant else self.of_parked(address)  # mail resumes a consultant
        found = list(self.of_session(session))
        holding = [obstacle for obstacle in found if obstacle.meaning.holds]
        return next(iter(holding or found), None)

    def _on_another_node(self, message: Message) -> Obstacle | None:
        remote = self._context.remote
        switch = self.switch(message.recipient) if message.is_open else None
        if switch and not remote.has_left(message):
            return switch
        why_away = remote.why_away(message.recipient.address.node)
        if why_away:
            return Obstacle(ObstacleKind.NODE_AWAY, why_away)
        stored = message.obstacle
        if stored and stored.node:
            return stored if remote.has_left(message) else None
        is_still_away = why_away is None and stored and stored.kind is ObstacleKind.NODE_AWAY
        return stored if is_still_away else None
