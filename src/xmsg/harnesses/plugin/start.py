"""Starting and closing sessions.

A harness that ships with xmsg gets a process for each worker, since a session has its process's environment. Any other
is asked through its plugin.
"""

import glob
import secrets
import shlex
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

from xmsg import paths
from xmsg.bus.ports import UNKNOWN_SESSION, Launch, Started, Unreachable
from xmsg.core.errors import Code, Refusal, quoted
from xmsg.core.grants import Grant
from xmsg.core.harness import Harness, SessionInfo
from xmsg.core.messages import Process
from xmsg.harnesses.folders import Folders
from xmsg.harnesses.plugin.frames import F, Feature, Frame, Models, Opened
from xmsg.harnesses.plugin.plugins import TIMEOUT, Plugin, Plugins
from xmsg.harnesses.start import check_effort, check_options, in_tmux
from xmsg.system import families, processes
from xmsg.system import launch as launching

_ABILITIES = {
    Feature.START: "start sessions",
    Feature.MODEL: "choose a model",
    Feature.RESUME: "resume sessions",
    Feature.CLOSE: "close sessions",
}


class Program(NamedTuple):
    """A harness whose plugin ships with xmsg: what must be known of it while no such plugin is attached."""

    harness: Harness
    session_variable: str
    command: tuple[str, ...]
    dialogs: Mapping[str, str]  # as for `in_tmux`
    record: str = ""  # a pattern for a conversation's record in the harness's folder, with {} for its id
    folder_variable: str = ""  # for one that must always be told its folder
    # For a harness with a terminal, and so a process, for each session: more arguments, and the conversation that
    # they open. If they name none, the new process's plugin is asked to open it.
    arguments: Callable[[Launch], tuple[Sequence[str], str]] | None = None
    newer_flags: tuple[str, ...] = ()  # given too, to a version whose `--help` lists them
    grants: tuple[Grant, ...] = ()  # those that `arguments` carries out, beside the default
    takes_effort: bool = False

    def has(self, folder: str | Path, conversation: str) -> bool:
        return bool(self.record and glob.glob(self.record.format(conversation), root_dir=folder))

    def folder(self, launch: Launch) -> Path:
        """The one that holds the conversation to resume, or else the caller's."""
        folders = Folders(self.harness.name)
        holding = (folder for folder in folders.all() if launch.resume and self.has(folder, launch.resume))
        return next(holding, folders.used_by(launch.env, launch.cwd))

    async def known_flags(self, launch: Launch) -> list[str]:
        command = launch.command or self.command
        if not (wanted := [flag for flag in self.newer_flags if flag not in command]):
            return []
        helped = await launch.launcher.execute([*command, "--help"], self.env(launch))
        return [flag for flag in wanted if flag in helped.text]

    def env(self, launch: Launch) -> launching.Env:
        folder = self.folder(launch)
        if self.folder_variable:
            return {self.folder_variable: str(folder)}
        return Folders(self.harness.name).environment(folder, launch.env)


class Starter:
    def __init__(self, plugins: Plugins, programs: Mapping[str, Program]) -> None:
        self._plugins, self._programs = plugins, programs

    async def check(self, launch: Launch) -> None:
        program = self._programs.get(launch.harness)
        check_options(launch, program.grants if program else (), takes_effort=bool(program and program.takes_effort))
        if program and program.arguments and not launch.launcher.has_tmux:
            detail = f"{program.harness.label} needs a terminal, and there is no tmux on the caller's PATH."
            raise Refusal(Code.UNAVAILABLE, detail, "Install tmux, or open the session yourself and send to it.")
        if program:
            launch.launcher.resolve(launch.command or program.command)
            await check_effort(launch, launch.command or program.command)
        elif plugin := self._able(launch):
            await _check(plugin, launch)
        else:
            raise _lacks(launch.harness, Feature.START)

    async def start(self, launch: Launch) -> Started:
        program = self._programs.get(launch.harness)
        if program and program.arguments:
            return await self._in_terminal(launch, program, *program.arguments(launch))
        if program:
            return await self._in_server(launch, program)
        if plugin := self._able(launch):
            return await self._open_through(plugin, launch)
        raise _lacks(launch.harness, Feature.START)

    async def close(self, harness: str, started: Started, info: SessionInfo | None) -> None:
        plugins, conversation = self._plugins, started.conversation

        def holder() -> Plugin | None:
            return next(iter(plugins.holding(harness, conversation)), None)

        if started.process:  # it has a process of its own, unless its person has since moved that to another session
            if info or not any(plugin.sessions for plugin in self._under(started.process)):
                await families.end(started.process)
        elif "key" in started.handle:
            await self._abandon(harness, Process(*started.handle["plugin"]), started.handle["key"])
        elif plugin := await plugins.until(holder, plugins.return_time_left()):
            if Feature.CLOSE not in plugin.features:
                raise _lacks(harness, Feature.CLOSE)
            await _ask(plugin, "close", Frame, session=conversation)

        def is_gone() -> bool | None:
            holders = plugins.holding(harness, conversation)
            return not info or all(plugin.process != info.process for plugin in holders) or None

        if not await plugins.until(is_gone, TIMEOUT):
            raise Refusal(Code.UNAVAILABLE, f"The {harness} session is still open.", "Try again, or close it yourself.")

    def _able(self, launch: Launch) -> Plugin | None:
        """One that has the conversation to resume; for a new one, by preference that of the usual folder."""
        able = [plugin for plugin in self._plugins.able(launch.harness, Feature.START) if not plugin.trouble]
        if program := self._programs.get(launch.harness):
            folder = program.folder(launch)
            own = [plugin for plugin in able if plugin.folder and Path(plugin.folder).resolve() == folder.resolve()]
            able = own or [plugin for plugin in able if not (launch.resume and plugin.folder)]
        return next(iter(able), None)

    def _under(self, process: Process | None) -> list[Plugin]:
        return [plugin for plugin in self._plugins.all if process in processes.ancestry(plugin.process.pid)]

    async def _open_through(self, plugin: Plugin, launch: Launch) -> Started:
        """In a process that has other sessions. Its plugin chooses the id, so until it answers only a key names it."""
        key = secrets.token_hex(8)
        by_key = Started(launch.resume, "", handle={"plugin": plugin.process, "key": key})
        await launch.note(by_key if Feature.ABANDON in plugin.features else UNKNOWN_SESSION)
        return await self._open(plugin, launch, key)

    async def _abandon(self, harness: str, process: Process, key: str) -> None:
        def attached() -> list[Plugin] | None:
            return self._plugins.of(harness, process) or (None if processes.is_alive(process) else [])

        for plugin in await self._plugins.until(attached, TIMEOUT) or ():  # after a restart it has yet to come back
            if Feature.ABANDON in plugin.features:
                await _ask(plugin, "abandon", Frame, key=key)

    async def _open(self, plugin: Plugin, launch: Launch, key: str = "") -> Started:
        await _check(plugin, launch)
        fields = {"cwd": str(launch.cwd), "title": launch.title, "model": launch.model, "resume": launch.resume}
        opened = await _ask(plugin, "start", Opened, key=key, **fields)
        announced = await self._plugins.until(lambda: plugin.sessions.get(opened.session), TIMEOUT)
        return Started(opened.session, opened.attach, "" if announced else "its plugin has not announced it")

    async def _in_terminal(
        self, launch: Launch, program: Program, arguments: Sequence[str], conversation: str
    ) -> Started:
        async def find(pane: Process) -> str | None:
            for plugin in self._under(pane):
                if not conversation and Feature.START in plugin.features:
                    return await self._open_in(pane, plugin, launch)
                if conversation in plugin.sessions:
                    return conversation
            return None

        argv = [*(launch.command or program.command), *await program.known_flags(launch), *arguments]
        started = await in_tmux(launch, argv, find, program.dialogs, program.env(launch), conversation)
        if not started.conversation:
            detail = f"{program.harness.label} opened no conversation: {started.blocked}."
            raise Refusal(Code.UNAVAILABLE, detail, f"Run `xmsg install {launch.harness}`; `xmsg doctor` checks it.")
        return started

    async def _in_server(self, launch: Launch, program: Program) -> Started:
        """For a harness that needs no terminal."""
        running = self._able(launch) if launch.resume else None
        try:
            if launch.launcher.has_tmux:
                return await self._in_terminal(launch, program, (), "")
            return await self._in_background(launch, program)
        except Refusal:
            if not running:
                raise
        # A process that has archived a conversation still holds it, and no other can open it.
        return await self._open_through(running, launch)

    async def _in_background(self, launch: Launch, program: Program) -> Started:
        log = Path(paths.state_dir(), f"{launch.harness}-{secrets.token_hex(3)}.log")
        started = Started("", shlex.join(["cat", str(log)]))

        async def note(process: Process) -> None:
            await launch.note(started._replace(process=process))

        argv = launch.command or program.command
        process = await launch.launcher.run_in_background(argv, program.env(launch), log, note)

        def attached() -> Plugin | None:
            return next((plugin for plugin in self._under(process) if Feature.START in plugin.features), None)

        if not (plugin := await self._plugins.until(attached, launching.TIMEOUT)):
            detail = f"{program.harness.label} was started, but its xmsg plugin did not attach."
            raise Refusal(Code.UNAVAILABLE, detail, f"See {log}, and run `xmsg install {launch.harness}`.")
        return started._replace(conversation=await self._open_in(process, plugin, launch), process=process)

    async def _open_in(self, process: Process, plugin: Plugin, launch: Launch) -> str:
        """The process was started for this one conversation, and ends if it does not open it."""
        try:
            return (await self._open(plugin, launch)).conversation
        except Refusal:
            await families.end(process)
            raise


async def _check(plugin: Plugin, launch: Launch) -> None:
    for feature, is_wanted in ((Feature.MODEL, launch.model), (Feature.RESUME, launch.resume)):
        if is_wanted and feature not in plugin.features:
            raise _lacks(launch.harness, feature)
    if launch.model and launch.model not in (models := (await _ask(plugin, "models", Models)).models):
        detail = f"{plugin.harness.label} has no model {quoted(launch.model)}."
        raise Refusal(Code.BAD_REQUEST, detail, f"Leave it out, or use one such as {quoted(', '.join(models), 400)}.")


async def _ask(plugin: Plugin, request: str, answer_kind: type[F], **fields: str) -> F:
    try:
        return await plugin.ask(request, answer_kind, **fields)
    except Unreachable as error:
        detail = f"{plugin.harness.label} did not carry out `{request}`: {error}."
        raise Refusal(Code.UNAVAILABLE, detail, "Try again, or do it in the harness yourself.") from None


def _lacks(harness: str, feature: Feature) -> Refusal:
    detail = f"No attached {harness} plugin can {_ABILITIES[feature]}."
    return Refusal(Code.UNAVAILABLE, detail, "Do it in the harness yourself. If it has an older plugin, restart it.")
