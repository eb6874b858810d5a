"""Shipped harnesses that are typed into. Each folder's `hooked.py` exports an `Agent`.

Their hooks run `xmsg register terminal --hook NAME`, which gives the session that harness's name and its conversation's
address. Those that run on every prompt write to a `journal` instead.
"""

from pathlib import Path
from typing import NamedTuple, Protocol

from xmsg.bus.ports import Trace
from xmsg.core.access import Access
from xmsg.core.errors import Json
from xmsg.core.harness import Harness
from xmsg.core.messages import Offer
from xmsg.harnesses.terminal.sight import Sight
from xmsg.harnesses.terminal.typist import Order


class News(NamedTuple):
    """What one hook says."""

    conversation: str
    record: str = ""
    busy: bool = False
    prompted: str = ""  # if the person has submitted a prompt, what tells it from their others
    asks_approval: bool = False  # until its record grows


class RecordReader(Protocol):
    async def read(self, *, is_done: bool) -> Trace:
        """`is_done` says that the session's turn was over before this call, which its record may not show."""


class Agent(Protocol):
    harness: Harness
    note_room: int = 0  # characters of notes that the hook of a typed prompt can add to it

    def read_hook(self, payload: Json) -> News: ...

    def journal(self, record: Path, pid: int) -> Path | None:
        """Where the hooks that this process runs look for their journal."""

    def with_notes(self, frames: str) -> Json:
        """What that hook prints to add these, which may be none."""
        return {}

    def obstacle(self, sight: Sight) -> str:
        """Why it must not be typed into; empty at its own empty prompt."""

    def access(self, sight: Sight) -> Access | None:
        """None if this screen does not say."""

    def order(self, text: str, *, is_quiet: bool) -> Order:
        """How to type `text` so that the harness acts on nothing in it. A quiet one must begin no turn."""

    def mark(self, file: Path) -> Json: ...

    def follow(self, message_id: str, offer: Offer) -> RecordReader: ...
