"""Which conversation a call or a hook comes from."""

from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

from xmsg.bus.ports import Evidence
from xmsg.core.addresses import NAME
from xmsg.core.errors import Json
from xmsg.core.messages import Process
from xmsg.harnesses.antigravity import facts
from xmsg.harnesses.antigravity.conversations import Conversation, Conversations
from xmsg.harnesses.antigravity.transcript import first_sender

_STAMP = "antigravity.google/"
_VARIABLE = "ANTIGRAVITY_CONVERSATION_ID"
_DEEPEST = 8  # subagents of subagents


class Stamp(NamedTuple):
    """What a caller says of itself."""

    folder: Path | None  # of its conversation; None if that cannot be found
    parent: str = ""
    runner: Callable[[tuple[Process, ...]], Process | None] = facts.runner

    @classmethod
    def of_call(cls, evidence: Evidence) -> "Stamp | None":
        meta = evidence.meta
        if named := meta.get(f"{_STAMP}conversation_id"):
            folder = _folder(named, meta.get(f"{_STAMP}artifacts_dir"))
            return cls(folder, _name(meta.get(f"{_STAMP}parent_conversation_id")))
        if variable := evidence.env.get(_VARIABLE):  # any program may stand between a shell and its harness
            return cls(_folder(variable), runner=facts.nearest_process)
        return None

    @classmethod
    def of_hook(cls, payload: Json) -> "Stamp":
        folder = _folder(payload.get("conversationId"), payload.get("artifactDirectoryPath"))
        return cls(folder, _name(payload.get("rootConversationId") or payload.get("parentConversationId")))


class Caller(NamedTuple):
    conversation: Conversation
    child: str = ""


async def find(known: Conversations, stamp: Stamp, evidence: Evidence) -> Caller | None:
    """Adds the conversation if this is the first news of it."""
    if not stamp.folder:
        return None
    root = _root(known, stamp.folder, stamp.parent)
    child = "" if root == stamp.folder else stamp.folder.name
    conversation = known.get(root.name)
    if not conversation or conversation.process not in evidence.ancestry:
        await known.scan()
        conversation = known.get(root.name)
    if not conversation and (process := stamp.runner(evidence.ancestry)):
        conversation = known.add(root, process)
    return Caller(conversation, child) if conversation else None


def _root(known: Conversations, folder: Path, parent: str) -> Path:
    """Only an MCP call is sure to name a subagent's parent, and then only the nearest."""
    for _ in range(_DEEPEST):
        if folder.name in known:
            break
        sender = _name(first_sender(folder))
        parent = parent or (sender if sender and folder.with_name(sender).is_dir() else "")
        if parent in ("", folder.name):
            break
        folder, parent = folder.with_name(parent), ""
    return folder


def _name(value: object) -> str:
    return value if isinstance(value, str) and NAME.fullmatch(value) else ""


def _folder(conversation: object, stated: object = None) -> Path | None:
    if not (name := _name(conversation)):
        return None
    if (
        isinstance(stated, str)
        and "\0" not in stated
        and (folder := Path(stated)).is_absolute()
        and folder.name == name
    ):
        return folder
    return facts.brain(name)
