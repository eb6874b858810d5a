"""Starting a session: its plugin opens it, in a process that xmsg may first have to start."""

import os
import shlex
from collections.abc import Callable, Mapping
from typing import NamedTuple

from xmsg import paths
from xmsg.bus.ports import Launch, Started, Unreachable
from xmsg.core.errors import Code, Refusal
from xmsg.core.harness import Harness
from xmsg.harnesses.plugin.frames import Feature, Opened
from xmsg.harnesses.plugin.link import PATIENCE, Link
from xmsg.harnesses.plugin.links import Links
from xmsg.system import launch as launching

# The log may hold a link that opens the harness, so it is the user's alone.
_IN_BACKGROUND = '(umask 077; : >"$0"); "$@" >>"$0" 2>&1 &'


class Program(NamedTuple):
    """A harness whose plugin ships with xmsg: what must be known of it while no such plugin is attached."""

    harness: Harness
    session_variable: str
    command: tuple[str, ...]
    environment: Callable[[], Mapping[str, str]]


async def start(links: Links, launch: Launch, program: Program | None) -> Started:
    link, attach = _able(links, launch.harness), ""
    if not link and program:
        link, attach = await _run(links, launch, program)
    if not link:
        raise Refusal(
            Code.UNAVAILABLE,
            f"No attached {launch.harness} plugin can start sessions.",
            "Open the session yourself, then send to it.",
        )
    try:
        opened = await link.ask("start", Opened, cwd=str(launch.cwd), title=launch.title)
    except Unreachable as error:
        raise Refusal(
            Code.UNAVAILABLE, f"{link.harness.label} opened no session: {error}.", "Try again, or open one yourself."
        ) from None
    announced = await links.until(lambda: link.sessions.get(opened.session), PATIENCE)
    blocked = "" if announced else "its plugin has not announced it"
    return Started(link.harness, opened.session, attach or opened.attach, blocked)


def _able(links: Links, harness: str) -> Link | None:
    return next((link for link in links.able(harness, Feature.START) if not link.trouble), None)


async def _run(links: Links, launch: Launch, program: Program) -> tuple[Link, str]:
    """Run the harness until its plugin attaches. Also returns the command that shows the harness's output."""
    launcher = launching.Launcher(launch.cwd, launch.path)
    command, environment = launch.command or program.command, program.environment()

    async def attached() -> Link | None:
        return _able(links, launch.harness)

    if launcher.has_tmux:
        pane = await launcher.in_tmux(launch.harness, command, environment)
        if isinstance(found := await pane.wait(attached, {}), Link):
            return found, pane.attach
        await pane.close()  # or each try would leave another behind
    else:
        log = os.path.join(paths.state_dir(), f"{launch.harness}.log")
        variables = [f"{name}={value}" for name, value in environment.items()]
        await launcher.run(["/bin/sh", "-c", _IN_BACKGROUND, log, "env", *variables, *command])
        if link := await links.until(lambda: _able(links, launch.harness), launching.PATIENCE):
            return link, shlex.join(["cat", log])
    raise Refusal(
        Code.UNAVAILABLE,
        f"{program.harness.label} was started, but its xmsg plugin did not attach.",
        f"Run `xmsg install {launch.harness}`; `xmsg doctor` checks it.",
    )
