"""Which consultants there are: those that the harnesses' folders describe, and any program in `consult.command`."""

from functools import cache

from xmsg.core.errors import Code, Refusal
from xmsg.harnesses import registry
from xmsg.harnesses.consult.description import Command, Description, Output, Report, Setup


@cache
def shipped() -> dict[str, Description]:
    """By harness."""
    return {description.harness: description for description in registry.exported("consult", "CONSULTANT")}


async def _own_command(setup: Setup) -> Command:
    if not setup.launch.command:
        detail = f"The setting consult.command.{setup.launch.harness} is gone."
        raise Refusal(Code.NOT_FOUND, detail, f"Ask {setup.launch.harness} anew.")
    return Command(setup.launch.command)


def _whole_output(output: Output) -> Report:
    return Report(answer=output.stdout.read_bytes().decode(errors="replace").strip())


ANY_PROGRAM = Description(
    harness="",
    command=_own_command,
    read=_whole_output,
    knows=lambda home, folders: False,
    login="log in to that program",
)
