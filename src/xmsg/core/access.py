"""What a session may do to the machine without asking its person, and whose mail may put that to use.

A receiver acts on mail with its own access. So mail to a session with more access than its sender would lend the
sender that access, and it is held until the person agrees. The sender's side is fixed when it sends, and the receiver's
is read each time that the message could go, since a session can change its mode, or be resumed in another.
"""

from enum import Enum, StrEnum, auto


class Access(StrEnum):
    READ_ONLY = "read-only"  # plan mode, or a read-only sandbox
    GUARDED = "guarded"  # it asks first, or has a sandbox; also when xmsg cannot tell
    FULL = "full"  # it does neither


class Clearance(StrEnum):
    """A sender's side of the rule. An agent's has the same name as its access."""

    STRANGER = "stranger"  # anyone on a peer that the person has not let send freely
    READ_ONLY = "read-only"
    GUARDED = "guarded"
    FULL = "full"
    EXEMPT = "exempt"  # the person, their scripts, and xmsg's notices


class Tie(Enum):
    """What a sender and a receiver have to do with each other."""

    NONE = auto()
    ANSWER = auto()  # the message is a reply to the receiver's own request
    TEAM = auto()  # one of them started the other
    ALLOWED = auto()  # the person has let this pair talk
    OPEN = auto()  # the settings open the receiver's harness


_REACHES: dict[Clearance, frozenset[Access]] = {
    Clearance.STRANGER: frozenset(),
    Clearance.READ_ONLY: frozenset({Access.READ_ONLY}),
    Clearance.GUARDED: frozenset({Access.READ_ONLY, Access.GUARDED}),
    Clearance.FULL: frozenset(Access),
    Clearance.EXEMPT: frozenset(Access),
}
# Whose mail each tie lets through to any session.
_LETS_THROUGH: dict[Tie, frozenset[Clearance]] = {
    Tie.NONE: frozenset(),
    Tie.ANSWER: frozenset(Clearance),
    Tie.TEAM: frozenset(Clearance),
    Tie.ALLOWED: frozenset(Clearance),
    Tie.OPEN: frozenset(Clearance) - {Clearance.STRANGER},
}


def is_held(sender: Clearance, receiver: Access, tie: Tie = Tie.NONE) -> bool:
    return receiver not in _REACHES[sender] and sender not in _LETS_THROUGH[tie]
