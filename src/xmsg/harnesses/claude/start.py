"""Opening a Claude Code session, in tmux or else with `--bg`, and closing it again."""

import asyncio
import os
import re
import uuid
from collections.abc import Sequence
from contextlib import suppress
from itertools import takewhile
from pathlib import Path

from xmsg.bus.ports import Launch, Started
from xmsg.core.errors import Code, Refusal
from xmsg.core.harness import SessionInfo
from xmsg.harnesses.claude import grants
from xmsg.harnesses.claude.windows import Windows
from xmsg.harnesses.start import check_options, in_tmux
from xmsg.system import families
from xmsg.system.launch import POLL_INTERVAL, TIMEOUT, Env, Launcher, failure

# While one of these is up, the session has no registry entry.
_DIALOGS = {
    r"(?i)trust this folder|trust the files": "whether to trust the folder",
    r"(?i)select login method|use this API key": "how to log in",
    r"(?i)choose the text style|enter to confirm": "a start-up question",
}


async def check(launch: Launch, windows: Windows) -> None:
    check_options(launch, grants.GRANTS, rivals=grants.RIVALS, takes_effort=True)
    launch.launcher.resolve(launch.command or ["claude"])
    if _wakes_job(launch, await _home(launch, windows)) and (launch.model or launch.effort):
        detail = "A background session of Claude Code keeps the options that it was started with."
        raise Refusal(Code.BAD_REQUEST, detail, "Leave out `model` and `effort`.")


async def start(launch: Launch, windows: Windows) -> Started:
    home = await _home(launch, windows)
    env = windows.homes.environment(home, launch.env)
    if _wakes_job(launch, home):  # it has saved its options, and any that were given now would start a copy
        return await _in_background(launch, [*_program(launch), "--resume", launch.resume], env, windows)
    options = {"name": launch.title, "model": launch.model, "effort": launch.effort, "resume": launch.resume}
    command = [*(launch.command or ["claude"]), *(f"--{name}={value}" for name, value in options.items() if value)]
    command += await grants.options(launch)
    if not launch.launcher.has_tmux:
        return await _in_background(launch, command, env, windows)
    conversation = launch.resume or str(uuid.uuid4())

    async def find(_: object) -> str | None:
        return conversation if await _find(windows, conversation) else None

    command += [] if launch.resume else ["--session-id", conversation]
    return await in_tmux(launch, command, find, _DIALOGS, env, conversation)


async def close(started: Started, info: SessionInfo | None, windows: Windows) -> None:
    window = windows.by_process.get(info.process) if info else None
    if job := window.entry.job_id if window else started.handle.get("job"):  # after a signal it would be started again
        launcher = Launcher(Path("/"), {**os.environ, "PATH": started.handle.get("path") or os.defpath})
        env = windows.homes.environment(window.home) if window else started.handle["env"]
        output = await launcher.run([*started.handle.get("program", ["claude"]), "stop", job], env)
        if window and output.status:
            raise Refusal(Code.UNAVAILABLE, "Claude Code did not stop it.", f"Ask the user to run `claude stop {job}`.")
    if process := window.info.process if window and job else started.process:
        await families.end(process)
    await windows.look()
    if window and window.info.process in windows.by_process:
        raise Refusal(
            Code.DENIED, "It is open in a terminal that xmsg did not start.", "Ask the user to exit it there."
        )


async def _home(launch: Launch, windows: Windows) -> Path:
    """A new session uses its starter's account, and a resumed one its own. Raises Refusal."""
    if not launch.resume:
        return windows.homes.used_by(launch.env, launch.cwd)
    if found := await windows.find_transcript(launch.resume, str(launch.cwd)):
        return found.parents[2]
    raise Refusal(
        Code.NOT_FOUND,
        "Claude Code has no transcript of that conversation. It keeps none before the first turn.",
        "Start a new session instead.",
    )


def _program(launch: Launch) -> list[str]:
    """The command without its options."""
    return list(takewhile(lambda word: not word.startswith("-"), launch.command or ["claude"]))


def _wakes_job(launch: Launch, home: Path) -> bool:
    return bool(launch.resume) and not launch.launcher.has_tmux and (home / "jobs" / launch.resume[:8]).is_dir()


async def _in_background(launch: Launch, command: Sequence[str], env: Env, windows: Windows) -> Started:
    tries = 2 if launch.resume else 1  # soon after a `claude stop`, the first says that it worked and does nothing
    for _ in range(tries):
        job = await _run_job(launch.launcher, command, env)
        if launch.resume and not launch.resume.startswith(job):
            await launch.launcher.run([*_program(launch), "stop", job], env)
            remedy = f"Ask the user to run `claude --resume {launch.resume}` in {launch.cwd}."
            raise Refusal(Code.UNAVAILABLE, "Claude Code would open only a copy of that conversation.", remedy)
        handle = {"job": job, "program": _program(launch), "path": launch.path, "env": env}
        started = Started(launch.resume, f"claude attach {job}", handle=handle)
        await launch.note(started)
        with suppress(TimeoutError):
            async with asyncio.timeout(TIMEOUT / tries):
                while not (session := await _find(windows, job)):  # noqa: ASYNC110 (no event tells)
                    await asyncio.sleep(POLL_INTERVAL)
                return started._replace(conversation=session.conversation, process=session.process)
    raise Refusal(
        Code.UNAVAILABLE,
        "Claude Code went into the background, but its session did not come up.",
        f"Ask the user to run `claude` in {launch.cwd}, to see what it needs.",
    )


async def _run_job(launcher: Launcher, command: Sequence[str], env: Env) -> str:
    output = await launcher.run([*command, "--bg"], env)
    if output.status and "not trusted" in output.text:
        raise Refusal(
            Code.DENIED,
            f"Claude Code does not trust {launcher.cwd}, and without tmux there is no terminal for it to ask in.",
            "Ask the user to run `claude` there once and answer its question, or choose a folder that it trusts.",
        )
    # `--bg` ignores `--session-id`, and prints only the start of the id that it chose.
    if output.status or not (job := re.search(r"claude attach ([0-9a-f]{8})", output.text)):
        raise failure(command[0], output.text)
    return job[1]


async def _find(windows: Windows, prefix: str) -> SessionInfo | None:
    await windows.look()
    return next((one.info for one in windows.by_process.values() if one.info.conversation.startswith(prefix)), None)
