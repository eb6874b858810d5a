"""Opening a Claude Code session, in tmux or else with `--bg`, and closing it again."""

import asyncio
import os
import re
import secrets
import uuid
from collections.abc import Mapping, Sequence
from contextlib import suppress
from itertools import takewhile
from pathlib import Path
from typing import Any

from xmsg import paths
from xmsg.bus.ports import Launch, Started
from xmsg.core.errors import Code, Json, Refusal
from xmsg.core.harness import SessionInfo
from xmsg.core.messages import Process
from xmsg.harnesses.claude import grants
from xmsg.harnesses.claude.windows import Windows
from xmsg.harnesses.start import check_effort, check_options, in_tmux
from xmsg.system import families, processes
from xmsg.system.launch import POLL_INTERVAL, TIMEOUT, Env, Launcher, Output, failure

# While one of these is up, the session has no registry entry.
_DIALOGS = {
    r"(?i)trust this folder|trust the files": "whether to trust the folder",
    r"(?i)select login method|use this API key": "how to log in",
    r"(?i)choose the text style|enter to confirm": "a start-up question",
}
_JOB = re.compile(r"claude attach ([0-9a-f]{8})")  # `--bg` ignores `--session-id`, and prints the start of its own id


async def check(launch: Launch, windows: Windows) -> None:
    check_options(launch, grants.GRANTS, rivals=grants.RIVALS, takes_effort=True)
    launch.launcher.resolve(launch.command or ["claude"])
    await check_effort(launch, _program(launch))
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
    if started.process and "output" in started.handle:
        await _take_back(started.process, started.handle)
        await windows.look()
        return
    window = windows.by_process.get(info.process) if info else None
    if job := window.entry.job_id if window else started.handle.get("job"):  # after a signal it would be started again
        env = windows.homes.environment(window.home) if window else started.handle["env"]
        output = await _stop(job, started.handle, env)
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
    handle = {"program": _program(launch), "path": launch.path, "env": env}
    for _ in range(tries):
        job = await _run_job(launch, command, handle)
        if launch.resume and not launch.resume.startswith(job):
            remedy = f"Ask the user to run `claude --resume {launch.resume}` in {launch.cwd}."
            raise Refusal(Code.UNAVAILABLE, "Claude Code would open only a copy of that conversation.", remedy)
        with suppress(TimeoutError):
            async with asyncio.timeout(TIMEOUT / tries):
                while not (session := await _find(windows, job)):  # noqa: ASYNC110 (no event tells)
                    await asyncio.sleep(POLL_INTERVAL)
                started = _as_job(launch, job, handle)
                return started._replace(conversation=session.conversation, process=session.process)
    raise Refusal(
        Code.UNAVAILABLE,
        "Claude Code went into the background, but its session did not come up.",
        f"Ask the user to run `claude` in {launch.cwd}, to see what it needs.",
    )


async def _run_job(launch: Launch, command: Sequence[str], handle: Json) -> str:
    """It chooses the job's id, and prints it last. So its output goes to a file, which the next daemon can read."""
    output = Path(paths.state_dir(), f"claude-{secrets.token_hex(3)}.log")

    async def note(process: Process) -> None:
        await launch.note(Started(launch.resume, "", process=process, handle={**handle, "output": str(output)}))

    process = await launch.launcher.run_in_background([*command, "--bg"], handle["env"], output, note)
    text = await _printed(process, output)
    if job := _JOB.search(text):
        await launch.note(_as_job(launch, job[1], handle))
        await asyncio.to_thread(output.unlink)
        return job[1]
    if "not trusted" in text:
        raise Refusal(
            Code.DENIED,
            f"Claude Code does not trust {launch.cwd}, and without tmux there is no terminal for it to ask in.",
            "Ask the user to run `claude` there once and answer its question, or choose a folder that it trusts.",
        )
    raise failure(command[0], text)


def _as_job(launch: Launch, job: str, handle: Json) -> Started:
    return Started(launch.resume, f"claude attach {job}", handle={**handle, "job": job})


async def _printed(process: Process, output: Path) -> str:
    """All that `claude --bg` prints. One that hangs is ended."""
    with suppress(TimeoutError):
        async with asyncio.timeout(TIMEOUT):
            while processes.is_alive(process):  # noqa: ASYNC110 (it is no child of the daemon)
                await asyncio.sleep(POLL_INTERVAL)
    await families.end(process)
    with suppress(FileNotFoundError):
        return await asyncio.to_thread(output.read_text, errors="replace")
    return ""


async def _stop(job: str, handle: Mapping[str, Any], env: Env) -> Output:
    launcher = Launcher(Path("/"), {**os.environ, "PATH": handle.get("path") or os.defpath})
    return await launcher.run([*handle.get("program", ["claude"]), "stop", job], env)


async def _take_back(process: Process, handle: Mapping[str, Any]) -> None:
    """A start that ended while `claude --bg` ran, which must finish before its job can be stopped."""
    output = Path(handle["output"])
    if job := _JOB.search(await _printed(process, output)):
        await _stop(job[1], handle, handle["env"])
    await asyncio.to_thread(output.unlink, missing_ok=True)


async def _find(windows: Windows, prefix: str) -> SessionInfo | None:
    await windows.look()
    return next((one.info for one in windows.by_process.values() if one.info.conversation.startswith(prefix)), None)
