"""Reading a session's record, which only a plugin can do.

Delivering only once depends on asking the right plugin. One that never had the conversation would say `absent`,
and the message would be delivered again. So while the process that took the offer lives, only its plugin is asked;
afterwards, one that has resumed the conversation or says that it can read those stored in the same folder.
"""

from collections import deque
from typing import NamedTuple

from xmsg.bus.ports import Trace, Unreachable
from xmsg.core.messages import Offer
from xmsg.harnesses.plugin.frames import Feature, Progress, Traced
from xmsg.harnesses.plugin.plugins import Plugin, Plugins
from xmsg.system import processes

_ACKS_KEPT = 256


class Mark(NamedTuple):
    harness: str
    subagent: str
    place: str  # the plugin's own mark
    folder: str = ""  # the harness's, if its plugin named one


class Records:
    def __init__(self, plugins: Plugins) -> None:
        self._plugins = plugins
        self.acked: deque[str] = deque(maxlen=_ACKS_KEPT)  # an ack counts even if the plugin exits right after it

    async def trace(self, message_id: str, offer: Offer, *, withdraw: bool = False) -> Traced:
        """Raises Unreachable."""
        mark = Mark(**offer.mark)
        trouble = Unreachable("its plugin is not attached")
        for plugin in await self._who_can_tell(mark, offer):
            try:
                traced = await plugin.ask(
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
                if message_id in self.acked:
                    if not traced.trace().seen:
                        break  # a record that has forgotten it does not undo the ack
                    self.acked.remove(message_id)
                return traced
        if message_id in self.acked:
            return Traced(state=Progress.SEEN)
        raise trouble

    async def _who_can_tell(self, mark: Mark, offer: Offer) -> list[Plugin]:
        plugins, harness = self._plugins, mark.harness
        if (process := offer.process) and processes.is_alive(process):
            own = await plugins.until(lambda: plugins.of(harness, process) or None, plugins.return_time_left()) or []
            return [plugin for plugin in own if offer.holder.name in plugin.sessions] or own
        readers = [plugin for plugin in plugins.able(harness, Feature.STORED) if mark.folder in ("", plugin.folder)]
        return plugins.holding(harness, offer.holder.name) or readers


class PluginFollower(NamedTuple):
    records: Records
    message_id: str
    offer: Offer

    async def read(self) -> Trace:
        return (await self.records.trace(self.message_id, self.offer)).trace()
