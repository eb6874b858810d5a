"""Starting a session: its plugin opens it, in a process that xmsg may first have to start."""

import os
import shlex
from collections.abc import Mapping
from typing import NamedTuple

from xmsg import paths
from xmsg.bus.ports import Launch, Started, Unreachable
from xmsg.core.errors import Code, Refusal
from xmsg.core.harness import Harness
from xmsg.harnesses.plugin.frames import Feature, Opened
from xmsg.harnesses.plugin.plugins import TIMEOUT, Plugin, Plugins
from xmsg.harnesses.start import in_tmux
from xmsg.system import launch as launching

# The log may hold a link that opens the harness, so it is the user's alone.
_IN_BACKGROUND = '(umask 077; : >"$0"); "$@" >>"$0" 2>&1 &'


class Program(NamedTuple):
    """A harness whose plugin ships with xmsg: what must be known of it while no such plugin is attached."""

    harness: Harness
    session_variable: str
    command: tuple[str, ...]
    env: Mapping[str, str]


async def start(plugins: Plugins, launch: Launch, program: Program | None) -> Started:
    plugin, attach = _able(plugins, launch.harness), ""
    if not plugin and program:
        plugin, attach = await _run(plugins, launch, program)
    if not plugin:
        raise Refusal(
            Code.UNAVAILABLE,
            f"No attached {launch.harness} plugin can start sessions.",
            "Open the session yourself, then send to it.",
        )
    try:
        opened = await plugin.ask("start", Opened, cwd=str(launch.cwd), title=launch.title)
    except Unreachable as error:
        raise Refusal(
            Code.UNAVAILABLE, f"{plugin.harness.label} opened no session: {error}.", "Try again, or open one yourself."
        ) from None
    announced = await plugins.until(lambda: plugin.sessions.get(opened.session), TIMEOUT)
    blocked = "" if announced else "its plugin has not announced it"
    return Started(opened.session, attach or opened.attach, blocked)


def _able(plugins: Plugins, harness: str) -> Plugin | None:
    return next((plugin for plugin in plugins.able(harness, Feature.START) if not plugin.trouble), None)


async def _run(plugins: Plugins, launch: Launch, program: Program) -> tuple[Plugin, str]:
    """Run the harness until its plugin attaches. Also returns the command that shows the harness's output."""
    command = launch.command or program.command

    async def find(_: object) -> str | None:
        return "" if _able(plugins, launch.harness) else None  # it has no conversation until it is asked for one

    if launch.launcher.has_tmux:
        attach = (await in_tmux(launch, command, find, {}, program.env)).attach
    else:
        log = os.path.join(paths.state_dir(), f"{launch.harness}.log")
        variables = [f"{name}={value}" for name, value in program.env.items()]
        await launch.launcher.run(["/bin/sh", "-c", _IN_BACKGROUND, log, "env", *variables, *command])
        await plugins.until(lambda: _able(plugins, launch.harness), launching.TIMEOUT)
        attach = shlex.join(["cat", log])
    if plugin := _able(plugins, launch.harness):
        return plugin, attach
    raise Refusal(
        Code.UNAVAILABLE,
        f"{program.harness.label} was started, but its xmsg plugin did not attach.",
        f"Run `xmsg install {launch.harness}`; `xmsg doctor` checks it.",
    )
