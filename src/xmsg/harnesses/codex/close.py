"""Closing a thread that `start` opened.

A thread on a server outlives its terminal, and Codex has no call that unloads one. But archiving ends its turn and its
commands and lets go of it, and no terminal can load it again until it is unarchived.
"""

from xmsg.bus.ports import Started, Unreachable
from xmsg.core.errors import Code, Refusal
from xmsg.core.messages import Process
from xmsg.harnesses.codex import rpc
from xmsg.harnesses.codex.home import holder_of
from xmsg.harnesses.codex.threads import LoadedThreads
from xmsg.system import families


async def close(started: Started, loaded: LoadedThreads) -> None:
    key = started.conversation
    await loaded.refresh(key)
    thread = loaded.threads.get(key)
    home = loaded.home_of(key)

    def is_everyones(process: Process) -> bool:  # the terminal that starts the shared server stays its parent
        return bool((holder := holder_of(process)) and holder.socket_in(home) == home.socket)

    try:
        if thread and thread.server:
            async with thread.server.connection() as server:
                await server.call("thread/archive", threadId=key)
        if started.process:
            await families.end(started.process, is_everyones)
        if home.archived_rollouts(key):  # also by an earlier close that was cut off
            async with rpc.private(home, [rpc.runnable(thread.holder.program if thread else "")]) as server:
                await server.call("thread/unarchive", threadId=key)
    except (Unreachable, OSError) as error:
        remedy = "Close it in Codex. If Codex has archived it, unarchive it there."
        raise Refusal(Code.UNAVAILABLE, f"The thread could not be closed: {error}.", remedy) from error
    await loaded.refresh(key)
    if key in loaded.threads:
        raise Refusal(Code.CONFLICT, "A Codex that xmsg did not start has the thread open.", "Quit that one.")
