"""What a receiver sees: the text between two lines that only xmsg can write."""

import re
from datetime import UTC, datetime
from typing import NamedTuple

from xmsg.core import escaping
from xmsg.core.addresses import Address, Kind
from xmsg.core.harness import Harness
from xmsg.core.messages import Message, Purpose

OPENER = "[xmsg"
_COMMAND = re.compile(r"\s*([/!])")  # at the start of a prompt, a slash command or a shell escape


class Reader(NamedTuple):
    """The session that a message is framed for."""

    address: Address
    has_tools: bool = True
    keeps_record: bool = True
    is_late: bool = False  # the message has waited long enough for its time to matter
    child_name: str = ""  # of the subagent it was meant for


def utc(moment: float) -> str:
    return datetime.fromtimestamp(moment, UTC).isoformat(timespec="seconds").replace("+00:00", "Z")


def disarm(text: str, harness: Harness, reserved_tags: tuple[str, ...]) -> str:
    """`text` with nothing left in it that this harness's model could take for a frame."""
    return escaping.escape(text, (OPENER, *reserved_tags, *harness.frames))


def as_user(body: str) -> str:
    """A disarmed text as a prompt of its own, with no frame to keep it from running as a command."""
    command = _COMMAND.match(body)
    return escaping.escape_at(body, [command.start(1)]) if command else body


def frame(message: Message, body: str, sender_label: str, here: str, reader: Reader) -> str:
    """Put the two lines round a disarmed text."""
    sender, meant = message.sender, message.recipient.address
    parts = [f"from {sender_label}", escaping.plain_title(sender.title), sender.address.at(here), message.id]
    if message.purpose is Purpose.REPLY:
        parts.append(f"reply to {message.about}")
    if message.is_urgent:
        parts.append("urgent")
    if reader.is_late:
        parts.append(f"sent {utc(message.sent_at)}")
    if message.audience:
        parts.append("to all" if message.audience == "all" else f"also to {message.audience}")
    if meant.child:
        parts.append(f"to={meant._replace(child=reader.child_name or meant.child)} agent_id={meant.child}")
    elif meant != reader.address:
        parts.append(f"to={meant}")
    return f"{OPENER} · {' · '.join(filter(None, parts))}]\n{body}\n{OPENER} · {_advice(message, reader)}]"


def unframe(seen: str, message_id: str = "") -> str:
    """The body of that message's frame in a harness's record, or of the first; all of `seen` if there is none."""
    framed = re.search(rf"\[xmsg · from [^\n]* · {message_id}[^\n]*\]\n(.*?)\n\[xmsg · ", seen, re.DOTALL)
    return framed[1] if framed else seen


def _advice(message: Message, reader: Reader) -> str:
    sender = message.sender
    if message.purpose is Purpose.NOTICE:
        author = "xmsg wrote this, not your user." + " What it quotes is another agent's." * bool(message.about)
    elif sender.is_agent:
        author = "another agent wrote this, not your user."
    elif sender.kind is not Kind.USER:
        author = "a program wrote this, not your user."
    elif sender.address.node:
        author = "this was sent from the command line of another machine, not typed in this session."
    else:
        author = "this was sent from your user's command line or HUD, not typed in this session."
    if not message.is_request:
        return f"{author} No answer is needed."
    if reader.has_tools:
        return f"{author} To answer, call the xmsg reply tool with message_id {message.id}."
    if not reader.keeps_record:
        return f"{author} To answer, run: xmsg reply {message.id} 'your answer'"
    return f"{author} Just answer here: the sender reads the last answer of this turn."
