"""Opening a session in tmux, which takes a command and a table of the dialogs that may block it."""

import re
from collections.abc import Awaitable, Callable, Mapping, Sequence

from xmsg.bus.ports import Launch, Started
from xmsg.core.errors import Code, Refusal, quoted
from xmsg.core.messages import Process
from xmsg.system.launch import Blocked, Env

_MODEL = re.compile(r"\w[\w.:/@+\[\]-]{0,199}", re.ASCII)


def check_model(launch: Launch) -> None:
    """Only the harness's provider knows which models exist, but no model's name could pass for an option."""
    if launch.model and not _MODEL.fullmatch(launch.model):
        raise Refusal(
            Code.BAD_REQUEST,
            f"{quoted(launch.model)} is not the name of a model.",
            "Give a name that the harness takes, or leave it out for the default.",
        )


async def in_tmux(
    launch: Launch,
    argv: Sequence[str],
    find: Callable[[Process | None], Awaitable[str | None]],
    dialogs: Mapping[str, str],
    env: Env | None = None,
    conversation: str = "",
) -> Started:
    """Run `argv` until `find`, given the pane's process, returns the conversation, or a dialog shows. Raises Refusal.

    `env` is for a tmux server that already runs, with an environment of its own. A blocked session stays open only if
    its `conversation` is known beforehand, since its first message needs an address to wait at.
    """
    pane = await launch.launcher.in_tmux(launch.harness, argv, env)
    found = await pane.wait(lambda: find(pane.process), dialogs)
    if not isinstance(found, Blocked):
        return Started(found, pane.attach, process=pane.process)
    if conversation:
        return Started(conversation, pane.attach, f"{found.cause}; {found.remedy}", pane.process)
    await pane.close()
    return Started("", "", found.cause)
