"""Opening a new Claude Code session: in tmux, or else with `--bg`."""

import asyncio
import os
import re
import uuid
from collections.abc import Sequence
from contextlib import suppress

from xmsg.bus.ports import Launch, Started
from xmsg.core.errors import Code, Refusal
from xmsg.core.harness import SessionInfo
from xmsg.harnesses.claude.registry import Windows
from xmsg.harnesses.start import in_tmux
from xmsg.system.launch import POLL_INTERVAL, TIMEOUT, Launcher, failure

# While one of these is up, the session has no registry entry.
_DIALOGS = {
    r"(?i)trust this folder|trust the files": "whether to trust the folder",
    r"(?i)select login method|use this API key": "how to log in",
    r"(?i)choose the text style|enter to confirm": "a start-up question",
}


async def start(launch: Launch, windows: Windows) -> Started:
    command = [*(launch.command or ["claude"]), *([f"--name={launch.title}"] if launch.title else [])]
    if not launch.launcher.has_tmux:
        return await _in_background(launch.launcher, command, windows)
    conversation = str(uuid.uuid4())

    async def find(_: object) -> str | None:
        return conversation if await _find(windows, conversation) else None

    env = {name: os.environ[name] for name in ("CLAUDE_CONFIG_DIR",) if name in os.environ}
    return await in_tmux(launch, [*command, "--session-id", conversation], find, _DIALOGS, env, conversation)


async def _in_background(launcher: Launcher, command: Sequence[str], windows: Windows) -> Started:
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
        async with asyncio.timeout(TIMEOUT):
            while not (session := await _find(windows, job[1])):  # noqa: ASYNC110 (there is no event to wait on)
                await asyncio.sleep(POLL_INTERVAL)
            return Started(session.conversation, job[0], process=session.process)
    raise Refusal(
        Code.UNAVAILABLE,
        "Claude Code went into the background, but its session did not come up.",
        f"See what it needs with `{job[0]}`, or end it with `claude stop {job[1]}`.",
    )


async def _find(windows: Windows, prefix: str) -> SessionInfo | None:
    await windows.look()
    return next((one.info for one in windows.by_process.values() if one.info.conversation.startswith(prefix)), None)
