"""What a receiver sees: the text between two lines that only xmsg can write."""

import re
from datetime import UTC, datetime

from xmsg.core import escaping
from xmsg.core.addresses import Address, Kind
from xmsg.core.harness import Harness
from xmsg.core.messages import Message, Purpose

OPENER = "[xmsg"
_COMMAND = re.compile(r"\s*([/!])")  # at the start of a prompt, a slash command or a shell escape
_FRAMED = re.compile(r"\[xmsg · from [^\n]*\]\n(.*)\n\[xmsg · ", re.DOTALL)


def utc(moment: float) -> str:
    return datetime.fromtimestamp(moment, UTC).strftime("%Y-%m-%dT%H:%M:%SZ")


def disarm(text: str, harness: Harness, reserved_tags: tuple[str, ...]) -> str:
    """`text` with nothing left in it that this harness's model could take for a frame."""
    return escaping.escape(text, (OPENER, *reserved_tags, *harness.frames))


def as_user(body: str) -> str:
    """A disarmed text as a prompt of its own, with no frame to keep it from running as a command."""
    command = _COMMAND.match(body)
    return escaping.escape_at(body, [command.start(1)]) if command else body


def frame(
    message: Message, body: str, *, label: str, here: str, holder: Address, child: str, late: bool, has_tools: bool
) -> str:
    """Frame a disarmed text for `holder`. `label` names the sender's harness, `child` the subagent it was meant for."""
    sender, meant = message.sender, message.recipient.address
    parts = [f"from {label}", escaping.plain_title(sender.title), sender.address.at(here), message.id]
    if message.purpose is Purpose.REPLY:
        parts.append(f"reply to {message.about}")
    if late:
        parts.append(f"sent {utc(message.sent_at)}")
    if message.audience:
        parts.append("to all" if message.audience == "all" else f"also to {message.audience}")
    if meant.child:
        parts.append(f"to={meant._replace(child=child or meant.child)} agent_id={meant.child}")
    elif meant != holder:
        parts.append(f"to={meant}")
    return f"{OPENER} · {' · '.join(filter(None, parts))}]\n{body}\n{OPENER} · {_advice(message, has_tools)}]"


def unframe(seen: str) -> str:
    """The body of a frame found in a harness's record; all of `seen` if it came with no frame."""
    framed = _FRAMED.search(seen)
    return framed[1] if framed else seen


def _advice(message: Message, has_tools: bool) -> str:
    sender = message.sender
    if message.purpose is Purpose.NOTICE:
        author = "xmsg wrote this, not your user."
    elif sender.is_agent:
        author = "another agent wrote this, not your user."
    elif sender.kind is not Kind.USER:
        author = "a program wrote this, not your user."
    elif sender.address.node:
        author = "this was sent from the command line of another machine, not typed in this session."
    else:
        author = "this was sent from your user's command line or HUD, not typed in this session."
    if message.purpose is not Purpose.REQUEST:
        return f"{author} No answer is needed."
    if has_tools:
        return f"{author} To answer, call the xmsg reply tool with message_id {message.id}."
    return f"{author} Just answer here: the sender reads the last answer of this turn."
