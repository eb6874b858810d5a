"""Notes, which its UserPromptSubmit hook adds to the next prompt. No frame in its inbox could stay quiet.

The hook's shell runs xmsg only if a flag lies beside the session's inbox socket: see signs.py.
"""

from collections.abc import Container
from contextlib import suppress
from pathlib import Path

from xmsg.bus.ports import Host
from xmsg.core.errors import Json
from xmsg.core.messages import Process
from xmsg.harnesses.claude import permissions, signs
from xmsg.harnesses.claude.signs import Sign
from xmsg.harnesses.claude.windows import Window

EVENT = "UserPromptSubmit"
_ROOM = 9900  # characters; of more it shows only a preview
_KEPT_OUT = "that session's `crossSessionInbound` setting holds or refuses every message, and a note cannot be held"


class Notes:
    def __init__(self, host: Host) -> None:
        self._host = host
        self._flags: dict[Process, Path] = {}  # those that are raised

    def flag(self, window: Window, *, are_waiting: bool) -> None:
        process, socket = window.info.process, window.entry.messaging_socket_path
        if not are_waiting:
            self._lower(process)
        elif not self._refuses(window) and socket and process not in self._flags:
            with suppress(OSError):  # they still go with other mail
                (flag := Sign.NOTES.beside(socket)).touch(0o600)
                self._flags[process] = flag

    def keep(self, live: Container[Process]) -> None:
        for process in [process for process in self._flags if process not in live]:
            self._lower(process)

    async def for_prompt(self, window: Window) -> Json:
        if not self._refuses(window) and (text := await self._host.take_notes(window.info, _ROOM)):
            return {"hookSpecificOutput": {"hookEventName": EVENT, "additionalContext": text}}
        if window.info.process not in self._flags and (socket := window.entry.messaging_socket_path):
            signs.remove(Sign.NOTES.beside(socket))  # an earlier daemon's
        return {}

    def _refuses(self, window: Window) -> bool:
        """The hook is no way round the person's setting. Bypass mode alone is none: xmsg's own rule guards that."""
        is_refused = permissions.inbound(window.entry, window.home) is permissions.Inbound.KEEPS_OUT
        if is_refused:
            self._host.refuse_notes(window.info, _KEPT_OUT)
        return is_refused

    def _lower(self, process: Process) -> None:
        if flag := self._flags.pop(process, None):
            signs.remove(flag)
