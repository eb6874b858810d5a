"""Applying the rule in `core/access.py` to a message, as its two ends now stand."""

from collections.abc import Iterator
from dataclasses import dataclass

from xmsg.bus.context import Context
from xmsg.bus.sessions import Sessions
from xmsg.core.access import Access, Clearance, Tie, is_held
from xmsg.core.addresses import Address
from xmsg.core.messages import Message, Purpose
from xmsg.core.obstacles import ObstacleKind

_LONGEST_THREAD = 100  # replies that are followed back in search of a request


def lacks_permission(message: Message) -> bool:
    """Whether it waits for the permission of this node's person."""
    obstacle = message.obstacle
    return bool(obstacle and obstacle.kind is ObstacleKind.PERMISSION and not obstacle.node)


@dataclass(slots=True)
class Permissions:
    _context: Context
    _sessions: Sessions

    def lack(self, message: Message) -> str:
        """Why the message needs the person's permission; empty if it does not."""
        access = self._access_of_receiver(message)
        if not (access and self.is_held_at(message, access)):
            return ""
        cause = f"it has more access ({access}) than the sender ({message.clearance})"
        if message.clearance is Clearance.STRANGER:
            cause = "the sender's machine is not its person's own"
        return f"{cause}, so its person must first run `xmsg allow {message.id}`"

    def is_held_at(self, message: Message, access: Access) -> bool:
        """Whether it needs that permission if its receiver has this access."""
        sender = message.clearance
        return is_held(sender, access) and all(is_held(sender, access, tie) for tie in self._ties(message))

    def _access_of_receiver(self, message: Message) -> Access | None:
        """None if the rule has nothing to say here, or not yet."""
        recipient = message.recipient
        if recipient.address.node or not recipient.is_agent:
            return None
        if session := self._sessions.heir(recipient.address):
            return session.info.access
        # Of a parked session nothing is known until it is resumed, but a stranger needs permission whatever it is.
        return Access.GUARDED if message.clearance is Clearance.STRANGER or not recipient.in_session else None

    def _ties(self, message: Message) -> Iterator[Tie]:
        sender, recipient = message.sender.address.conversation, message.recipient.address.conversation
        if self._context.store.pairs.has(sender, recipient):
            yield Tie.ALLOWED
        if self._context.settings.is_open(message.recipient.harness):
            yield Tie.OPEN
        if self._is_team(sender, recipient):
            yield Tie.TEAM
        if self._answers_a_request(message):
            yield Tie.ANSWER

    def _is_team(self, sender: Address, recipient: Address) -> bool:
        """A worker that the person has opened again is theirs, perhaps with more access than its starter gave it."""
        if sender.node:
            return False
        names = self._context.store.names
        upwards, downwards = names.start(sender.name), names.start(recipient.name)
        if upwards and upwards.starter.conversation == recipient:
            return True
        return bool(downwards and not downwards.is_closed and downwards.starter.conversation == sender)

    def _answers_a_request(self, reply: Message) -> bool:
        """Also after questions back and forth. Either party may have gone on under a new id, so one match is enough."""
        asker, answerer = reply.recipient.address.conversation, reply.sender.address.conversation
        message = reply
        for _ in range(_LONGEST_THREAD):
            earlier = self._context.store.messages.get(message.about) if message.purpose is Purpose.REPLY else None
            if not earlier:
                break
            is_theirs = earlier.sender.address.conversation == asker
            if earlier.is_request and (is_theirs or earlier.recipient.address.conversation == answerer):
                return True
            message = earlier
        return False
