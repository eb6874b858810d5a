"""Opening a Codex thread: in tmux, or else on a server with no terminal.

Codex takes no id for a new thread, and makes none while a dialog is up. So a private server makes an empty one first,
and what is started resumes that. Mail can then wait for it by its address, whatever Codex asks the person.

Codex's shared server gives the environment that it was started with to all of its threads. So it is neither used nor
started: the thread gets a server of its own.
"""

import asyncio
import os
import secrets
import shlex
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

from xmsg import paths
from xmsg.bus.ports import Launch, Started, Unreachable
from xmsg.core.errors import Code, Refusal
from xmsg.core.grants import Grant
from xmsg.core.messages import Process
from xmsg.harnesses.codex import grants, rpc
from xmsg.harnesses.codex.home import THREAD_ID, Home
from xmsg.harnesses.codex.thread import CODEX
from xmsg.harnesses.codex.threads import LoadedThreads
from xmsg.harnesses.records import dig, string
from xmsg.harnesses.start import check_options, in_tmux
from xmsg.system import processes
from xmsg.system.git import checkout
from xmsg.system.launch import POLL_INTERVAL, TIMEOUT, failure

_DIALOGS = {
    r"(?i)trust this folder|do you trust": "whether to trust the folder",
    r"(?i)sign in with": "how to log in",
    r"(?i)hooks need review": "whether to trust its hooks",
    r"(?i)enter (to )?(continue|confirm)": "a start-up question",
}
_DECLINED = r"Command Center +by "  # where it goes, with no thread, when the person does not trust the folder
# Runs a server for as long as `user`, a shell command, does.
_SERVE = """\
{server} </dev/null >/dev/null 2>&1 &
socket={socket}
trap 'kill $! 2>/dev/null; command -p rm -f "$socket"' EXIT
trap exit HUP TERM
until [ -e "$socket" ]; do kill -0 $! || exit; command -p sleep 0.1; done
{user}"""
_WHILE_LOADED = "command -p sleep {timeout:.0f}; while [ -e {lock} ] && kill -0 $!; do command -p sleep 5; done"


class _Plan(NamedTuple):
    launch: Launch
    command: list[str]
    thread: str
    is_trusted: bool
    access: list[str]  # options for whatever runs the thread. A terminal refuses them together with `--remote`


def check(launch: Launch, home: Home) -> None:
    check_options(launch, grants.GRANTS, rivals=grants.RIVALS, takes_effort=True)
    launch.launcher.resolve(launch.command or ["codex"])
    if (options := _options(launch.command)) and not launch.launcher.has_tmux:
        raise Refusal(
            Code.UNAVAILABLE,
            f"Without tmux the thread runs on a Codex server, which would ignore {' '.join(options)}.",
            "Install tmux, or move the options from start.command.codex to Codex's config.toml.",
        )
    if launch.resume and not home.rollouts(launch.resume):
        if home.archived_rollouts(launch.resume):
            raise Refusal(Code.UNAVAILABLE, "Codex has archived that thread.", "Unarchive it in Codex first.")
        raise Refusal(Code.NOT_FOUND, f"Codex has no record of that thread in {home.path}.", "Start a new session.")


async def start(launch: Launch, home: Home, loaded: LoadedThreads) -> Started:
    check(launch, home)
    command, has_tmux = launch.launcher.resolve(launch.command or ["codex"]), launch.launcher.has_tmux
    try:
        async with rpc.private(home, command, launch.launcher.environ(), launch.cwd) as server:
            if not has_tmux:
                await _check_login(server)
            config = dig(await server.call("config/read"), "config")
            is_trusted = _is_trusted(config, launch.cwd)
            if not (is_trusted or has_tmux or launch.access is Grant.DEFAULT):
                detail = f"Codex does not trust {launch.cwd}, and without tmux there is no terminal for it to ask in."
                raise Refusal(Code.DENIED, detail, "Ask the user to run `codex` there once and answer its question.")
            thread = launch.resume or await _make_thread(server, launch.title)
        plan = _Plan(launch, command, thread, is_trusted, grants.options(grants.settings(launch, config)))
        if launch.resume:
            loaded.reopening.add(thread)
        if not has_tmux:
            started = await _load_unattended(plan, home)
            await loaded.refresh(thread)
            return started
        argv = _terminal(plan)
    except (Unreachable, OSError) as error:
        raise failure(CODEX.label, str(error)) from error

    async def find(_: object) -> str | None:
        await loaded.refresh(thread)
        return thread if thread in loaded.sessions else None

    started = await in_tmux(launch, argv, find, _DIALOGS, {"CODEX_HOME": str(home.path)}, thread)
    return started._replace(declined=_DECLINED)


def _options(command: Sequence[str]) -> list[str]:
    return [word for word in command[1:] if word.startswith("-")]


async def _check_login(server: rpc.Server) -> None:
    account = await server.call("account/read")
    if dig(account, "requiresOpenaiAuth") and not dig(account, "account"):
        raise Refusal(Code.DENIED, "Codex is not logged in.", "Ask the user to run `codex login`, then start again.")


def _is_trusted(config: Any, cwd: Path) -> bool:
    """A folder with no entry of its own follows its main repository."""
    projects = dig(config, "projects")
    folders = (os.path.realpath(cwd), checkout(str(cwd)).repository)
    return next(filter(None, (string(projects, folder, "trust_level") for folder in folders)), "") == "trusted"


async def _make_thread(server: rpc.Server, title: str) -> str:
    """In the server's own folder: Codex trusts for good a folder that this call names, if the thread may write."""
    thread = string(await server.call("thread/start"), "thread", "id")
    if not THREAD_ID.fullmatch(thread):
        raise Unreachable("it gave no id for the new thread")
    await server.call("thread/name/set", threadId=thread, name=title or "Started by xmsg")  # this stores it
    return thread


def _terminal(plan: _Plan) -> list[str]:
    launch, command, thread, is_trusted, access = plan
    argv = [*command, "resume", thread, *([f"--model={launch.model}"] if launch.model else []), *_effort(launch)]
    if _options(command) or not is_trusted:  # --remote refuses most options, and skips the trust dialog
        return [*argv, *access, "--no-daemon"]
    socket = _new_socket()
    return ["/bin/sh", "-c", _serving(plan, socket, shlex.join([*argv, f"--remote=unix://{socket}"]))]


def _effort(launch: Launch) -> list[str]:
    return grants.options({"model_reasoning_effort": grants.toml(launch.effort)} if launch.effort else {})


async def _load_unattended(plan: _Plan, home: Home) -> Started:
    launch, thread = plan.launch, plan.thread
    socket = _new_socket()
    attach = shlex.join([*(launch.command or ["codex"]), "resume", thread, f"--remote=unix://{socket}"])
    started = Started(thread, attach, process=await _serve_unattended(plan, home, socket))
    await launch.note(started)
    async with rpc.shared(socket) as server:  # hanging up ends the subscription that this begins
        sandbox = None if plan.is_trusted else "read-only"  # nobody is there to be asked
        await server.call(
            "thread/resume", threadId=thread, excludeTurns=True, model=launch.model or None, sandbox=sandbox
        )
    return started


async def _serve_unattended(plan: _Plan, home: Home, socket: Path) -> Process:
    user = _WHILE_LOADED.format(timeout=TIMEOUT, lock=shlex.quote(str(home.locks_folder / f"{plan.thread}.lock")))
    script = _serving(plan, socket, user)
    in_background = ["/bin/sh", "-c", '/bin/sh -c "$0" >/dev/null 2>&1 & echo $!', script]
    output = await plan.launch.launcher.run(in_background, {"CODEX_HOME": str(home.path)})
    process = processes.find(int(output.text)) if output.text.strip().isdigit() else None
    deadline = processes.uptime() + TIMEOUT
    while process and processes.is_alive(process) and processes.uptime() < deadline:
        if await _answers(socket):
            return process
        await asyncio.sleep(POLL_INTERVAL)
    raise Unreachable("its server did not come up")


def _serving(plan: _Plan, socket: Path, user: str) -> str:
    server = shlex.join(
        [*plan.command, "app-server", *_effort(plan.launch), *plan.access, "--listen", f"unix://{socket}"]
    )
    return _SERVE.format(server=server, socket=shlex.quote(str(socket)), user=user)


def _new_socket() -> Path:
    return Path(paths.state_dir(), f"codex-{secrets.token_hex(4)}.sock")


async def _answers(socket: Path) -> bool:
    with suppress(Unreachable):
        async with rpc.shared(socket):
            return True
    return False
