"""Notes, which its UserPromptSubmit hook adds to the next prompt. No frame in its inbox could stay quiet.

The hook's shell runs xmsg only if a flag lies beside the session's inbox socket: see install.toml.
"""

from collections.abc import Container
from contextlib import suppress
from pathlib import Path

from xmsg.bus.ports import Host
from xmsg.core.access import Access
from xmsg.core.errors import Json
from xmsg.core.messages import Process
from xmsg.harnesses.claude import permissions
from xmsg.harnesses.claude.windows import Window

EVENT = "UserPromptSubmit"
_ROOM = 9900  # characters; of more it shows only a preview


class Notes:
    def __init__(self, host: Host) -> None:
        self._host = host
        self._flags: dict[Process, Path] = {}  # those that are raised

    def flag(self, window: Window, *, are_waiting: bool) -> None:
        process, socket = window.info.process, window.entry.messaging_socket_path
        if not are_waiting:
            self._lower(process)
        elif socket and process not in self._flags:
            with suppress(OSError):  # they still go with other mail
                (flag := _flag_beside(socket)).touch(0o600)
                self._flags[process] = flag

    def keep(self, live: Container[Process]) -> None:
        for process in [process for process in self._flags if process not in live]:
            self._lower(process)

    async def for_prompt(self, window: Window) -> Json:
        """What its inbox would hold for the person, or refuse, does not get in this way either."""
        inbound = permissions.inbound(window.entry, window.home)

        def admits(sender: Access | None) -> bool:
            if inbound:
                return inbound == "accept"
            return window.info.access is not Access.FULL or sender is Access.FULL

        if text := await self._host.take_notes(window.info, _ROOM, admits):
            return {"hookSpecificOutput": {"hookEventName": EVENT, "additionalContext": text}}
        if window.info.process not in self._flags and (socket := window.entry.messaging_socket_path):
            _remove(_flag_beside(socket))  # an earlier daemon's
        return {}

    def _lower(self, process: Process) -> None:
        if flag := self._flags.pop(process, None):
            _remove(flag)


def _flag_beside(socket: str) -> Path:
    return Path(f"{socket}.xmsg")


def _remove(flag: Path) -> None:
    with suppress(OSError):
        flag.unlink()
