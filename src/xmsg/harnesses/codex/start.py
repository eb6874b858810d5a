"""Opening a new Codex thread: in tmux, or else on the shared server with no terminal.

Codex takes no id for a new thread, and makes none while a dialog is up. So a private server makes an empty one first,
and what is started resumes that. Mail can then wait for it by its address, whatever Codex asks the person.
"""

import shlex

from xmsg.bus.ports import Launch, Started, Unreachable
from xmsg.core.errors import Code, Refusal
from xmsg.harnesses.codex import rpc
from xmsg.harnesses.codex.home import THREAD_ID, Home
from xmsg.harnesses.codex.threads import CODEX, LoadedThreads
from xmsg.harnesses.records import dig, string
from xmsg.harnesses.start import in_tmux
from xmsg.system.launch import Launcher, failure

_DIALOGS = {
    r"(?i)trust this folder|do you trust": "whether to trust the folder",
    r"(?i)sign in with": "how to log in",
    r"(?i)hooks need review": "whether to trust its hooks",
    r"(?i)enter (to )?(continue|confirm)": "a start-up question",
}


async def start(launch: Launch, home: Home, loaded: LoadedThreads) -> Started:
    launcher = launch.launcher
    command = launcher.resolve(launch.command or ["codex"])
    has_tmux = launcher.has_tmux
    try:
        async with rpc.private(home, command, launch.path) as server:
            if not has_tmux:
                await _check_unattended(server, command)
            thread = await _make_thread(server, launch)
        if not has_tmux:
            await _load_unattended(launcher, home, command, thread)
            await loaded.refresh(thread)
            return Started(thread, shlex.join([*(launch.command or ["codex"]), "resume", thread]))
    except (Unreachable, OSError) as error:
        raise failure(CODEX.label, str(error)) from error

    async def find(_: object) -> str | None:
        await loaded.refresh(thread)
        return thread if thread in loaded.sessions else None

    return await in_tmux(launch, [*command, "resume", thread], find, _DIALOGS, {"CODEX_HOME": str(home.path)}, thread)


async def _make_thread(server: rpc.Server, launch: Launch) -> str:
    thread = string(await server.call("thread/start", cwd=str(launch.cwd)), "thread", "id")
    if not THREAD_ID.fullmatch(thread):
        raise Unreachable("it gave no id for the new thread")
    await server.call("thread/name/set", threadId=thread, name=launch.title or "Started by xmsg")  # this stores it
    return thread


async def _check_unattended(server: rpc.Server, command: list[str]) -> None:
    if options := [word for word in command[1:] if word.startswith("-")]:
        raise Refusal(
            Code.UNAVAILABLE,
            f"Without tmux the thread runs on Codex's shared server, which would ignore {' '.join(options)}.",
            "Install tmux, or move the options from start.command.codex to Codex's config.toml.",
        )
    account = await server.call("account/read")
    if dig(account, "requiresOpenaiAuth") and not dig(account, "account"):
        raise Refusal(Code.DENIED, "Codex is not logged in.", "Ask the user to run `codex login`, then start again.")


async def _load_unattended(launcher: Launcher, home: Home, command: list[str], thread: str) -> None:
    output = await launcher.run([*command, "app-server", "daemon", "start"])
    if output.status:
        raise failure("Codex's shared server", output.text)
    async with rpc.shared(home) as server:  # hanging up ends the subscription that this begins
        await server.call("thread/resume", threadId=thread, excludeTurns=True)
