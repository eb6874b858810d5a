"""What the daemon knows of pi while its extension is not attached."""

from uuid import uuid4

from xmsg.bus.ports import Launch
from xmsg.core.grants import Grant
from xmsg.core.harness import Harness
from xmsg.harnesses.plugin.start import Program


def _arguments(launch: Launch) -> tuple[list[str], str]:
    conversation = launch.resume or str(uuid4())
    # `--session-id` would make an empty session if the one to resume were gone.
    options = {
        "--session" if launch.resume else "--session-id": conversation,
        "--name": launch.title,
        "--model": launch.model,
        "--thinking": launch.effort,
    }
    return [word for option in options.items() if option[1] for word in option], conversation


PROGRAM = Program(
    harness=Harness(name="pi", label="pi"),
    session_variable="PI_SESSION_ID",
    command=("pi",),
    dialogs={"Trust project folder": "whether to trust the folder"},
    record="sessions/*/*_{}.jsonl",
    arguments=_arguments,
    grants=(Grant.FULL,),  # it never asks, and has no sandbox
    takes_effort=True,
)
