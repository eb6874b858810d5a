"""Following an offer: the transcript, and what only the Stop hook tells."""

import json
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from xmsg.bus.ports import Host, OfferStatus, Trace
from xmsg.core.messages import Offer, Via
from xmsg.harnesses.antigravity.conversations import Conversation, Stop
from xmsg.harnesses.antigravity.transcript import TranscriptFollower


class Mark(NamedTuple):
    folder: str
    offset: int
    by_hook: bool

    def dump(self) -> str:
        return json.dumps(self)

    @classmethod
    def load(cls, text: str) -> "Mark":
        return cls(*json.loads(text))


class OfferFollower(TranscriptFollower):
    def __init__(self, message_id: str, offer: Offer, host: Host, known: Mapping[str, Conversation]) -> None:
        self._mark, self._host, self._known = Mark.load(offer.mark), host, known
        super().__init__(message_id, offer, Path(self._mark.folder), self._mark.offset)

    async def read(self) -> Trace:
        conversation = self._known.get(self.offer.holder.name)
        stop = conversation.stop if conversation else Stop()
        trace = await super().read()
        if self.offer.via is not Via.TURN or stop.offset <= self._mark.offset:
            return trace
        if not trace.seen and self._mark.by_hook:  # a whole turn later. It is never idle for long enough to be asked
            self._host.offer_status(self.message_id, OfferStatus.DROPPED, "its Stop hook did not carry the message in")
        return trace._replace(ended=True) if trace.seen and stop.was_cut_short else trace


def is_in_mailbox(folder: Path, message_id: str) -> bool:
    """Antigravity keeps a message that it has taken in a file, and reads it at the next turn, even after a resume."""
    for file in (folder / ".system_generated/messages").glob("*.json"):
        with suppress(OSError):
            if message_id.encode() in file.read_bytes():
                return True
    return False
