"""The answers of the operations on workers."""

from typing import NotRequired, TypedDict

from xmsg.client import shapes
from xmsg.client.shapes import Worker


class Allowed(shapes.Allowed):
    next_prompt: NotRequired[bool]


class Started(shapes.Started):
    left_behind: NotRequired[list[str]]
    faults: NotRequired[list[str]]


class Closed(Worker):
    uncommitted: NotRequired[list[str]]
    removed: NotRequired[bool]


class Tmux(TypedDict):
    socket: str
    session: str


class Peek(TypedDict):
    address: str
    cwd: str | None
    branch: str | None
    session_status: str
    reason: NotRequired[str]
    pending: NotRequired[str]
    screen: NotRequired[str]
    tmux: NotRequired[Tmux]
    attach: NotRequired[str]
