"""The hook that guards a worker with `full` access.

Such a worker must accept every message, or Claude Code would hold its very task at a dialog that nobody sees. xmsg's
mail has passed xmsg's rule by then. But what Claude Code's own SendMessage brings has not, so the hook blocks that,
unless its sender is in bypass mode too. The shell does the blocking, which so depends on neither Python nor the daemon.
"""

import re
import shlex

from xmsg.client.autostart import own_command
from xmsg.core.errors import Json
from xmsg.harnesses.claude import inbox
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


def senders_socket(payload: Json) -> str:
    """Of the message that the hook has blocked."""
    return match[1] if (match := _SENDER.match(string(payload, "prompt"))) else ""


def news(worker: str) -> str:
    """For that sender, whom Claude Code has told that its message is in the worker's inbox."""
    return (
        f"Your SendMessage to {worker} was not delivered, and no other will be: that worker has more access than you. "
        "Use the xmsg send tool, which has your user asked if need be."
    )
