"""Runs the HUD until it is told to end."""

import asyncio
import logging
import os
import signal
import socket
import threading
import webbrowser
from collections.abc import Callable

from aiohttp import web
from aiohttp.http import HttpProcessingError

from xmsg.core.errors import Code, Refusal
from xmsg.hud.feed import Feed
from xmsg.hud.guard import HOST, Guard
from xmsg.hud.line import Daemon
from xmsg.hud.routes import application

ENDING_SIGNALS = (signal.SIGTERM, signal.SIGINT, signal.SIGHUP)
_LAST_CALLS = 0.2  # seconds that calls in progress get at the end


def listen(port: int) -> socket.socket:
    """With 0, on any free port. Raises Refusal."""
    try:
        return socket.create_server((HOST, port))
    except OSError as error:
        detail = f"Cannot listen on port {port}: {os.strerror(error.errno or 0)}."
        raise Refusal(Code.UNAVAILABLE, detail, "Choose another with --port, or leave that out.") from None


async def serve(
    listener: socket.socket, daemon: Daemon, announce: Callable[[str], None], *, opens: bool, is_demo: bool = False
) -> None:
    """`announce` gets the link once it works."""
    finished = asyncio.Event()
    for number in ENDING_SIGNALS:
        asyncio.get_running_loop().add_signal_handler(number, finished.set)
    logging.getLogger("aiohttp.server").addFilter(_is_our_fault)
    guard, feed = Guard(listener.getsockname()[1]), Feed(daemon, is_demo=is_demo)
    runner = web.AppRunner(application(guard, feed, daemon), access_log=None, shutdown_timeout=_LAST_CALLS)
    await runner.setup()
    try:
        await web.SockSite(runner, listener).start()
        announce(guard.link)
        if opens:
            _open_browser(guard.link_for_one_use())
        async with asyncio.TaskGroup() as tasks:
            feeding = tasks.create_task(feed.run())
            await finished.wait()
            feeding.cancel()
    finally:
        await runner.cleanup()


def _open_browser(link: str) -> None:
    os.environ.pop("TERM", None)  # or `webbrowser` falls back to a text browser, which would take over the terminal
    threading.Thread(target=webbrowser.open, args=[link], daemon=True).start()  # some browsers do not return


def _is_our_fault(record: logging.LogRecord) -> bool:
    """aiohttp logs a traceback for each request that is not HTTP, as when someone types `https://`."""
    return not (record.exc_info and isinstance(record.exc_info[1], HttpProcessingError | ConnectionError))
