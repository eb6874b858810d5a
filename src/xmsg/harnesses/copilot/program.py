"""What the daemon knows of Copilot CLI while its extension is not attached."""

from uuid import uuid4

from xmsg.bus.ports import Launch
from xmsg.core.grants import Grant
from xmsg.core.harness import Harness
from xmsg.harnesses.plugin.start import Program


def _arguments(launch: Launch) -> tuple[list[str], str]:
    conversation = launch.resume or str(uuid4())
    options = {"resume": conversation} if launch.resume else {"session-id": conversation, "name": launch.title}
    options |= {"model": launch.model, "reasoning-effort": launch.effort}
    arguments = [f"--{name}={value}" for name, value in options.items() if value]
    return [*arguments, "--allow-all"] if launch.access is Grant.FULL else arguments, conversation


PROGRAM = Program(
    harness=Harness(name="copilot", label="Copilot CLI"),
    session_variable="COPILOT_AGENT_SESSION_ID",
    command=("copilot",),
    dialogs={"Confirm folder trust": "whether to trust the folder"},
    record="session-state/{}",
    arguments=_arguments,
    grants=(Grant.FULL,),
    takes_effort=True,
)
