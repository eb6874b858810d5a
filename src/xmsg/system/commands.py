"""Running a program of the person's, such as `notify_command`."""

import asyncio
import logging
import os
from collections.abc import Mapping, Sequence
from subprocess import DEVNULL, PIPE

log = logging.getLogger(__name__)

_TIMEOUT = 30.0


async def feed(command: Sequence[str], line: str, variables: Mapping[str, str]) -> None:
    """The line goes to its standard input: as an argument, `ssh` would hand it to a shell. A failure is logged."""
    try:
        program = await asyncio.create_subprocess_exec(
            os.path.expanduser(command[0]), *command[1:], stdin=PIPE, stdout=DEVNULL, env={**os.environ, **variables}
        )
    except (OSError, ValueError) as error:
        log.warning("%s cannot be run: %s", command[0], error)
        return
    try:
        async with asyncio.timeout(_TIMEOUT):
            await program.communicate(f"{line}\n".encode(errors="replace"))
        if program.returncode:
            log.warning("%s exited with %d", command[0], program.returncode)
    except TimeoutError:
        log.warning("%s was ended after %d s", command[0], _TIMEOUT)
    finally:
        if program.returncode is None:
            program.kill()
            await program.wait()
