"""Asking again for a task that was cut off: `start` with its id as `resume`."""

from typing import NamedTuple

from xmsg.bus.directory import Caller, Directory
from xmsg.bus.sessions import Sessions
from xmsg.core.addresses import Recipient
from xmsg.core.errors import Code, Refusal
from xmsg.core.messages import Message
from xmsg.core.outcomes import Outcome


class Again(NamedTuple):
    asker: Caller  # in whose name it is asked, and so who gets the answer
    receiver: Recipient
    text: str


async def again(directory: Directory, sessions: Sessions, caller: Caller, request: Message) -> Again:
    """An agent of this node asks again itself, even while it is parked. For any other, the caller does."""
    if not (caller.is_user or caller.address == request.sender.address):
        raise Refusal(Code.DENIED, f"{request.id} is not yours.", "Only its sender or the person can ask it again.")
    receiver = None if request.recipient.address.node else directory.lookup(request.recipient.address)
    if not receiver or request.outcome in (None, Outcome.ANSWERED) or not request.has_arrived:
        detail = f"{request.id} is no task that a session on this node left unfinished."
        raise Refusal(Code.CONFLICT, detail, f"`xmsg show {request.id}` says how it stands.")
    text = f"Your task {request.id} was cut off. Finish it, and give your answer."
    if not (caller.is_user and request.sender.in_session) or request.sender.address.node:
        return Again(caller, receiver, text)
    asker = await directory.continued(request.sender)
    return Again(Caller(asker, sessions.heir(asker.address)), receiver, text)
