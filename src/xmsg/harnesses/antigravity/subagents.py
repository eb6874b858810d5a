"""Subagents. Each is a conversation of its own, active from its first call or hook until it has answered."""

from collections.abc import Callable, Iterable

from xmsg.bus.ports import Host, SubagentEvent
from xmsg.harnesses.antigravity.conversations import Conversation
from xmsg.harnesses.antigravity.transcript import has_finished, transcript


class Subagents:
    def __init__(self, host: Host, on_change: Callable[[], None]) -> None:
        self._host, self._on_change = host, on_change
        self._watches: dict[str, Callable[[], None]] = {}

    def tell(self, parent: Conversation, event: SubagentEvent, child: str) -> None:
        self._host.subagent(parent.info(), event, child)

    def stop_all(self, parent: Conversation) -> None:
        """One that failed or was killed leaves no answer."""
        for child in self._host.subagents(parent.info()):
            if child.active:
                self.tell(parent, SubagentEvent.STOP, child.id)

    def review(self, conversations: Iterable[Conversation]) -> None:
        """Stop those that have finished, and watch the rest."""
        running = {}
        for parent in conversations:
            for child in self._host.subagents(parent.info()):
                folder = parent.folder.with_name(child.id)
                if child.active and has_finished(folder):
                    self.tell(parent, SubagentEvent.STOP, child.id)
                elif child.active:
                    running[child.id] = transcript(folder).parent
        for ended in self._watches.keys() - running.keys():
            self._watches.pop(ended)()
        for begun in running.keys() - self._watches.keys():
            self._watches[begun] = self._host.watch(running[begun], self._on_change)
