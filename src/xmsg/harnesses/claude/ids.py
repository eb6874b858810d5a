"""An inbox frame's `msg_id` reaches the transcript only if it is a dashed UUID, so ours ride inside one."""

import re

_OURS = re.compile(r"786d7367-([0-9a-f]{4})-4000-8000-([0-9a-f]{12})")  # 786d7367 is "xmsg"


def to_uuid(message_id: str, attempt: int) -> str:
    return f"786d7367-{attempt % 0x10000:04x}-4000-8000-{message_id.removeprefix('m-')}"


def from_uuid(uuid: object) -> tuple[str, int] | None:
    """The message id and the attempt; None for anyone else's."""
    match = _OURS.fullmatch(uuid) if isinstance(uuid, str) else None
    return (f"m-{match[2]}", int(match[1], 16)) if match else None
