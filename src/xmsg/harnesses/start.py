"""Opening a session in tmux, which takes a command and a table of the dialogs that may block it."""

import re
from collections.abc import Awaitable, Callable, Collection, Mapping, Sequence

from xmsg.bus.ports import Launch, Started
from xmsg.core.errors import Code, Refusal, quoted
from xmsg.core.grants import Grant
from xmsg.core.messages import Process
from xmsg.system.launch import Env
from xmsg.system.panes import Blocked, Pane

_NAME = re.compile(r"\w[\w.:/@+\[\]-]{0,199}", re.ASCII)


def check_model(launch: Launch) -> None:
    """Only the harness's provider knows which models and efforts exist, but none could pass for an option."""
    for name, kind in ((launch.model, "a model"), (launch.effort, "an effort")):
        if name and not _NAME.fullmatch(name):
            raise Refusal(
                Code.BAD_REQUEST,
                f"{quoted(name)} is not the name of {kind}.",
                "Give a name that the harness takes, or leave it out for the default.",
            )


async def check_effort(launch: Launch, command: Sequence[str]) -> None:
    """For a harness that lists its efforts in its help, and runs with its usual one if it is given any other."""
    if launch.effort in ("", "low", "medium", "high"):
        return
    helped = await launch.launcher.execute([*command, "--help"])
    if launch.effort not in re.findall(r"\w+", helped.text):
        detail = f"{launch.harness} has no effort called {quoted(launch.effort)}."
        raise Refusal(Code.BAD_REQUEST, detail, f"Use low, medium, high, or another that `{command[0]} --help` lists.")


def check_options(
    launch: Launch, grants: Collection[Grant] = (), *, rivals: Collection[str] = (), takes_effort: bool = False
) -> None:
    """Refuse what this harness cannot carry out. `grants` are those it has beside the default.

    `rivals` are the harness's own options that would overrule a grant.
    """
    check_model(launch)
    if launch.effort and not takes_effort:
        raise Refusal(Code.BAD_REQUEST, f"xmsg cannot choose the effort of {launch.harness}.", "Leave `effort` out.")
    if launch.access not in (offered := (Grant.DEFAULT, *grants)):
        detail = f"xmsg cannot start {launch.harness} with `access` {launch.access}."
        raise Refusal(Code.BAD_REQUEST, detail, f"Use another harness, or one of: {', '.join(offered)}.")
    overruling = [word for word in launch.command if word.partition("=")[0] in rivals]
    if overruling and launch.access is not Grant.DEFAULT:
        detail = f"The setting start.command.{launch.harness} has {overruling[0]}, which would overrule `access`."
        raise Refusal(Code.CONFLICT, detail, "Leave `access` out, or take that option out of the setting.")


async def in_tmux(
    launch: Launch,
    argv: Sequence[str],
    find: Callable[[Process], Awaitable[str | None]],
    dialogs: Mapping[str, str],
    env: Env | None = None,
    conversation: str = "",
) -> Started:
    """Run `argv` until `find`, given the pane's process, returns the conversation, or a dialog shows. Raises Refusal.

    A blocked session stays open only if its `conversation` is known beforehand, since its first message needs an
    address to wait at.
    """
    pane = await Pane.open(launch.launcher, launch.harness)
    started = Started(conversation, pane.terminal.attach, process=pane.process, terminal=pane.terminal)
    await launch.note(started)
    await pane.run(argv, env)
    found = await pane.wait(argv[0], lambda: find(pane.process), dialogs)
    if not isinstance(found, Blocked):
        return started._replace(conversation=found)
    if conversation:
        return started._replace(blocked=found.cause)
    await pane.close()
    return Started("", "", found.cause)
