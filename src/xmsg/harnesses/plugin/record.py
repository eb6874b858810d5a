"""Reading a session's record, which only a plugin can do.

"Once" rests on asking the right plugin. One that never had the conversation would say `absent`, and the message would
be delivered again. So while the process that took the offer lives, only its plugin is asked; afterwards, one that has
resumed the conversation or says that it can read stored ones.
"""

import json
from collections import deque
from typing import NamedTuple

from xmsg.bus.ports import Trace, Unreachable
from xmsg.core.messages import Offer
from xmsg.harnesses.plugin.frames import Feature, Progress, Traced
from xmsg.harnesses.plugin.link import Link
from xmsg.harnesses.plugin.links import Links
from xmsg.system import processes

_ACKS_KEPT = 256


class Mark(NamedTuple):
    harness: str
    subagent: str
    place: str  # the plugin's own mark

    def dump(self) -> str:
        return json.dumps(self)

    @classmethod
    def load(cls, text: str) -> "Mark":
        return cls(*json.loads(text))


class Records:
    def __init__(self, links: Links) -> None:
        self._links = links
        self.acked: deque[str] = deque(maxlen=_ACKS_KEPT)  # an ack counts even if the plugin exits right after it

    async def trace(self, message_id: str, offer: Offer, *, withdraw: bool = False) -> Traced:
        """Raises Unreachable."""
        mark = Mark.load(offer.mark)
        trouble = Unreachable("its plugin is not attached")
        for link in await self._witnesses(mark.harness, offer):
            try:
                traced = await link.ask(
                    "trace",
                    Traced,
                    session=offer.holder.name,
                    subagent=mark.subagent,
                    message_id=message_id,
                    via=offer.via,
                    mark=mark.place,
                    withdraw=withdraw,
                )
            except Unreachable as error:
                trouble = error
            else:
                if message_id in self.acked and traced.trace().seen:
                    self.acked.remove(message_id)
                return traced
        if message_id in self.acked:
            return Traced(state=Progress.SEEN)
        raise trouble

    async def _witnesses(self, harness: str, offer: Offer) -> list[Link]:
        links = self._links
        if offer.process and processes.is_alive(offer.process):
            link = await links.until(lambda: links.of(harness, offer.process), links.return_time_left())
            return [link] if link else []
        return links.holding(harness, offer.holder.name) or links.able(harness, Feature.STORED)


class PluginFollower(NamedTuple):
    records: Records
    message_id: str
    offer: Offer

    async def read(self) -> Trace:
        return (await self.records.trace(self.message_id, self.offer)).trace()
