"""What a receiver sees: the text between two marks that only xmsg can write.

    [xmsg · from Codex · Fix login · 0199c2f1@laptop · m-8f2c41d09a7b]
    Review it.
    [xmsg · an agent, not your user. Just answer: the sender gets your last words.]

A harness that shows its person only a message's first line gets the same with the text first:

    [xmsg] Review it.
    [xmsg · from Codex · Fix login · 0199c2f1@laptop · m-8f2c41d09a7b] an agent, not your user. Just answer: …
"""

import re
from datetime import UTC, datetime
from itertools import chain
from typing import NamedTuple

from xmsg.core import escaping
from xmsg.core.addresses import Address, Kind
from xmsg.core.harness import Harness
from xmsg.core.messages import Message, Purpose

OPENER = "[xmsg"
_HEADER = r"(?P<header>\[xmsg · from [^\n]*\])"
_FRAME = re.compile(rf"{_HEADER}\n(?P<body>.*?)\n\[xmsg · (?P<advice>[^\n]*)\]", re.DOTALL)
_TEXT_FIRST_FRAME = re.compile(rf"\[xmsg\] (?P<body>.*?)\n{_HEADER}", re.DOTALL)
_COMMAND = re.compile(r"\s*([/!])")  # at the start of a prompt, a slash command or a shell escape


class Reader(NamedTuple):
    """The session that a message is framed for."""

    address: Address
    has_tools: bool = True
    keeps_record: bool = True
    is_late: bool = False  # the message has waited long enough for its time to matter
    child_name: str = ""  # of the subagent it was meant for
    resumes: str = ""  # the request, still open, on which it goes on working in this turn
    is_unwatched: bool = False  # it is a worker, and this is its first task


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
    if reader.is_late or message.is_quiet:
        parts.append(f"sent {utc(message.sent_at)}")
    if message.audience:
        parts.append("to all" if message.audience == "all" else f"also to {message.audience}")
    if meant.child:
        parts.append(f"to={meant._replace(child=reader.child_name or meant.child)} agent_id={meant.child}")
    elif meant != reader.address:
        parts.append(f"to={meant}")
    advice = f"{_author(message)} {_how_to_answer(message, reader)}"
    if reader.is_unwatched:
        by = f"the xmsg reply tool, with message_id {message.id} and `wait`" if reader.has_tools else "your answer"
        advice += f" Nobody is watching this session, so put any question to the sender, in {by}."
    return f"{OPENER} · {' · '.join(filter(None, parts))}]\n{body}\n{OPENER} · {advice}]"


def text_first(frames: str) -> str:
    """The same frames, each with its text on the first line and all of xmsg's words on the last."""
    return _FRAME.sub(r"[xmsg] \g<body>\n\g<header> \g<advice>", frames)


def unframe(seen: str, message_id: str = "") -> str:
    """The body of that message's frame in a harness's record, or of the first; all of `seen` if there is none."""
    frames = chain(_FRAME.finditer(seen), _TEXT_FIRST_FRAME.finditer(seen))
    return next((found["body"] for found in frames if f" · {message_id}" in found["header"]), seen)


def has_frame(seen: str, message_id: str) -> bool:
    """Whether this text from a harness's record holds that message, and does not only name it."""
    return any(f" · {message_id}" in found["header"] for found in re.finditer(_HEADER, seen))


def _author(message: Message) -> str:
    sender = message.sender
    if message.purpose is Purpose.NOTICE:
        quotes = " What it quotes is another agent's." if message.about else ""
        return f"xmsg wrote this, not your user.{quotes}"
    if sender.is_agent and sender.address == message.recipient.address:
        return "you or a job of yours sent this, not your user."
    if sender.is_agent:
        return "an agent, not your user."
    if sender.kind is not Kind.USER or not message.is_by_person:
        return "a program wrote this, not your user."
    if sender.address.node:
        return "this was sent from the command line of another machine, not typed in this session."
    return "this was sent from your user's command line or HUD, not typed in this session."


def _how_to_answer(message: Message, reader: Reader) -> str:
    """A plain answer saves the receiver a model request, so the frame asks for one wherever xmsg can read it."""
    if not message.is_request:
        if reader.resumes:
            return f"Go on with {reader.resumes}: its sender gets your last words."
        return "No answer is needed."
    if reader.has_tools:
        by_reply = f"To answer, call the xmsg reply tool with message_id {message.id}."
    else:
        by_reply = f"To answer, run: xmsg reply {message.id} 'your answer'"
    if not reader.keeps_record:
        return by_reply
    # The last words of a turn that someone else began stay there. But that turn may end first, and this begin its own.
    if message.offer and message.offer.is_urgent:
        return f"{by_reply} If you do not, the sender may get your last words."
    return "Just answer: the sender gets your last words."
