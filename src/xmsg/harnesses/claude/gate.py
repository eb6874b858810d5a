"""The hook that guards a worker with `full` access.

Such a worker must accept every message, or Claude Code would hold its very task at a dialog that nobody sees. xmsg's
mail has passed xmsg's rule by then. But what Claude Code's own SendMessage brings has not, so the hook blocks that,
unless its sender is in bypass mode too. The shell does the blocking, which so depends on neither Python nor the daemon.
"""

import re
import shlex
from collections.abc import Container, Iterable

from xmsg.bus.ports import Host
from xmsg.client.autostart import own_command
from xmsg.core.errors import Json
from xmsg.core.messages import Process
from xmsg.harnesses.claude import inbox
from xmsg.harnesses.claude.windows import Window
from xmsg.harnesses.records import string

EVENT = "blocked"  # as which the hook reports to the daemon

_SCRIPT = r"""
call=$(cat)
case $(printf %s "$call" | grep -o '"prompt":"<cross-session-message [^>]*') in
  '' | *'/{our_socket}\"'* | *'from-mode=\"bypass\"'*) exit 0
esac
printf %s "$call" | {xmsg} register claude --hook {event} >/dev/null
echo 'xmsg kept out a message from a session with less access than this one.' >&2
exit 2
"""
_SENDER = re.compile(r'<cross-session-message from="uds:([^"]+)"')


def settings() -> Json:
    command = _SCRIPT.format(our_socket=inbox.our_socket_name(), xmsg=shlex.join(own_command()), event=EVENT)
    hook = {"type": "command", "command": command}
    return {"crossSessionInbound": "accept", "hooks": {"UserPromptSubmit": [{"hooks": [hook]}]}}


class Blocked:
    """Claude Code has told the sender of a blocked message that it is in the worker's inbox. This puts that right."""

    def __init__(self, host: Host) -> None:
        self._host = host
        self._told: set[tuple[Process, Process]] = set()  # senders, each with a worker

    def tell_sender(self, payload: Json, worker: Window, windows: Iterable[Window]) -> None:
        """Once for each pair: the news starts a turn, in which the model might only try again."""
        named = _SENDER.match(string(payload, "prompt"))
        sender = next((one for one in windows if named and one.entry.messaging_socket_path == named[1]), None)
        if sender and (pair := (sender.info.process, worker.info.process)) not in self._told:
            self._told.add(pair)
            self._host.tell(
                sender.info,
                f"Your SendMessage to {worker.info.conversation} was not delivered, and no other will be: that worker "
                "has more access than you. Use the xmsg send tool, which has your user asked if need be.",
            )

    def keep(self, live: Container[Process]) -> None:
        self._told = {(sender, worker) for sender, worker in self._told if sender in live and worker in live}
