"""Desktop notifications, where the system has a notifier."""

import asyncio
import shutil
from contextlib import suppress
from subprocess import DEVNULL

_TIMEOUT = 5.0
_APPLESCRIPT = ("on run argv", "display notification (item 2 of argv) with title (item 1 of argv)", "end run")


async def notify(title: str, body: str) -> None:
    if program := shutil.which("notify-send"):
        argv = [program, "--app-name=xmsg", "--", title, body]
    elif program := shutil.which("osascript"):
        argv = [program, *(word for line in _APPLESCRIPT for word in ("-e", line)), title, body]
    else:
        return
    with suppress(OSError):
        notifier = await asyncio.create_subprocess_exec(*argv, stdin=DEVNULL, stdout=DEVNULL, stderr=DEVNULL)
        try:
            async with asyncio.timeout(_TIMEOUT):
                await notifier.wait()
        except TimeoutError:
            notifier.kill()
            await notifier.wait()
