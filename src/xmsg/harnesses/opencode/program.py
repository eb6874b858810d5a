"""What the daemon knows of opencode while its plugin is not attached."""

from xmsg.bus.ports import Launch
from xmsg.core.grants import Grant
from xmsg.core.harness import Harness
from xmsg.harnesses.plugin.start import Program


def _arguments(launch: Launch) -> tuple[list[str], str]:
    """They name no conversation, since no option opens an empty one."""
    return ["--auto"] if launch.access is Grant.FULL else [], ""


PROGRAM = Program(
    harness=Harness(name="opencode", label="opencode"),
    session_variable="OPENCODE_SESSION_ID",
    command=("opencode",),
    dialogs={},
    # opencode 2 would run the worker in the server that all windows share: in another's environment, and past `close`.
    newer_flags=("--standalone",),
    arguments=_arguments,
    grants=(Grant.FULL,),
)
