"""Opening a new Claude Code session: in tmux, or else with `--bg`."""

import asyncio
import os
import re
import uuid
from collections.abc import Awaitable, Callable, Sequence
from contextlib import suppress
from functools import partial

from xmsg.bus.ports import Launch, Started
from xmsg.core.errors import Code, Refusal
from xmsg.core.harness import Harness, SessionInfo
from xmsg.system.launch import LOOK_EVERY, PATIENCE, Blocked, Launcher, failure

Live = Callable[[], Awaitable[Sequence[SessionInfo]]]

# While one of these is up, the session has no registry entry.
_DIALOGS = {
    r"(?i)trust this folder|trust the files": "whether to trust the folder",
    r"(?i)select login method|use this API key": "how to log in",
    r"(?i)choose the text style|enter to confirm": "a start-up question",
}


async def start(launch: Launch, harness: Harness, live: Live) -> Started:
    """`live` looks at the registry anew and returns its sessions."""
    launcher = Launcher(launch.cwd, launch.path)
    command = [*(launch.command or ["claude"]), *([f"--name={launch.title}"] if launch.title else [])]
    if not launcher.has_tmux:
        return await _in_background(launcher, command, harness, live)

    conversation = str(uuid.uuid4())
    # A tmux server that already runs has an environment of its own, and this one decides where the session registers.
    env = {name: os.environ[name] for name in ("CLAUDE_CONFIG_DIR",) if name in os.environ}
    pane = await launcher.in_tmux(harness.name, [*command, "--session-id", conversation], env)
    found = await pane.wait(partial(_find, live, conversation), _DIALOGS)
    return Started(harness, conversation, pane.attach, found.reason if isinstance(found, Blocked) else "", pane.process)


async def _in_background(launcher: Launcher, command: Sequence[str], harness: Harness, live: Live) -> Started:
    output = await launcher.run([*command, "--bg"])
    if output.status and "not trusted" in output.text:
        raise Refusal(
            Code.DENIED,
            f"Claude Code does not trust {launcher.cwd}, and without tmux there is no terminal for it to ask in.",
            "Ask the user to run `claude` there once and answer its question, or choose a folder that it trusts.",
        )
    # `--bg` ignores `--session-id`, and prints only the start of the id that it chose.
    if output.status or not (job := re.search(r"claude attach ([0-9a-f]{8})", output.text)):
        raise failure(command[0], output.text)
    with suppress(TimeoutError):
        async with asyncio.timeout(PATIENCE):
            while not (session := await _find(live, job[1])):  # noqa: ASYNC110 (`live` is all that there is to ask)
                await asyncio.sleep(LOOK_EVERY)
            return Started(harness, session.conversation, job[0], process=session.process)
    raise Refusal(
        Code.UNAVAILABLE,
        "Claude Code went into the background, but its session did not come up.",
        f"See what it needs with `{job[0]}`, or end it with `claude stop {job[1]}`.",
    )


async def _find(live: Live, prefix: str) -> SessionInfo | None:
    return next((session for session in await live() if session.conversation.startswith(prefix)), None)
