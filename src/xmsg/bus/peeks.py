"""What a session is waiting for, for the person to see. xmsg answers no dialog."""

from contextlib import suppress
from typing import NamedTuple

from xmsg.bus.context import Context
from xmsg.bus.directory import Caller
from xmsg.bus.launches import own_launcher
from xmsg.bus.ports import Unreachable
from xmsg.bus.sessions import Sessions
from xmsg.core.addresses import Party, Status
from xmsg.core.errors import Code, Refusal
from xmsg.system import processes
from xmsg.system.panes import Terminal


class Peek(NamedTuple):
    pending: str = ""  # the command or question that it waits on
    screen: str = ""
    terminal: Terminal | None = None
    attach: str = ""  # for a worker outside tmux, the command that opens it


async def peek(context: Context, sessions: Sessions, caller: Caller, target: Party, path: str) -> Peek:
    """`path` has tmux. Raises Refusal."""
    if not caller.is_user:
        remedy = "Send it a message, or tell your user. They can run `xmsg peek` in a terminal of their own."
        raise Refusal(Code.DENIED, "Only the person can look into a session.", remedy)
    shown = context.show(target.address)
    session = sessions.heir(target.address)
    start = context.store.names.start(target.address.name) if target.address.fork == 1 else None
    if start and start.is_closed:
        start = None
    if not (session or (start and start.process and processes.is_alive(start.process))):
        reopen = f"Reopen it with: xmsg start --resume {shown}"
        remedy = "A consultant has no window. Mail to its address resumes it." if target.is_consultant else reopen
        raise Refusal(Code.CONFLICT, f"{shown} is not running.", remedy)

    pending = ""
    if session and session.info.status is Status.WAITING:
        with suppress(Unreachable, OSError):  # the screen may still tell
            pending = await session.adapter.pending(session.info)
    if not (start and start.terminal):
        return Peek(pending, attach=start.attach if start else "")
    terminal = Terminal(*start.terminal)
    screen = await terminal.screen(own_launcher(path))
    return Peek(pending, "\n".join(line.rstrip() for line in screen.splitlines()).strip("\n"), terminal)
