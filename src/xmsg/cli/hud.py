"""The commands that serve the HUD."""

import shlex
import sys
from typing import Annotated

import typer

from xmsg.cli.options import AsJson
from xmsg.cli.running import print_json, refusals
from xmsg.client.connection import Connection
from xmsg.client.context import surroundings
from xmsg.client.errors import NoDaemon
from xmsg.core.escaping import escape

app = typer.Typer()

NoOpen = Annotated[bool, typer.Option("--no-open", help="Only print the link.")]
Port = Annotated[int, typer.Option(min=0, max=65535, show_default=False, help="Default: any free one.")]


@app.command()
def hud(no_open: NoOpen = False, port: Port = 0, as_json: AsJson = False) -> None:
    """Watch the agents talk, in a browser."""
    import asyncio

    from xmsg.hud import server
    from xmsg.hud.line import Daemon

    def announce(link: str) -> None:
        if as_json:
            print_json({"url": link})
        else:
            _print_link(link, "The HUD is at this link until you press Ctrl-C.")

    with refusals(as_json), server.listen(port) as listener:
        try:
            Connection.open().close()  # starts the daemon if the settings allow
        except NoDaemon as error:
            print(escape(f"{error.detail} {error.remedy} The page waits for it."), file=sys.stderr)
        context = surroundings() | {"cwd": ""}  # the page shows the whole machine, wherever it was started
        asyncio.run(server.serve(listener, Daemon(context=context), announce, opens=not no_open))


@app.command()
def demo(no_open: NoOpen = False, port: Port = 0, as_json: AsJson = False) -> None:
    """See xmsg at work with scripted agents. It touches none of your sessions or settings."""
    import asyncio

    from xmsg.hud import server
    from xmsg.hud.demo import scratch, script

    def announce(link: str) -> None:
        if as_json:
            print_json({"url": link, "socket": daemon.socket})
        else:
            command = f"XMSG_SOCKET={shlex.quote(str(daemon.socket))} xmsg list"
            _print_link(
                link, f"The demo is at this link until you press Ctrl-C. In another terminal, try:\n  {command}"
            )

    with refusals(as_json), server.listen(port) as listener, scratch.running(script.play) as daemon:
        asyncio.run(server.serve(listener, daemon, announce, opens=not no_open, is_demo=True))


def _print_link(link: str, advice: str) -> None:
    print(link, flush=True)
    print(advice, file=sys.stderr)
