"""The commands that services and harnesses run."""

from typing import Annotated

import typer

from xmsg.cli.options import AsJson
from xmsg.cli.running import refusals

app = typer.Typer()


@app.command()
def serve(
    sessions_dir: Annotated[
        list[str] | None,
        typer.Option(metavar="DIR", help="Where Claude Code registers its sessions. Repeat it, or separate with `:`."),
    ] = None,
    reply_ttl: Annotated[
        str | None, typer.Option(metavar="TIME", help="How long mail waits and records are kept: 90, 10m, 7d.")
    ] = None,
    replace: Annotated[bool, typer.Option("--replace", help="Take over from a daemon that is running.")] = False,
    as_json: AsJson = False,
) -> None:
    """Run the daemon in the foreground."""
    from xmsg import daemon

    flags = {"sessions_dir": sessions_dir and ":".join(sessions_dir), "reply_ttl": reply_ttl}
    with refusals(as_json):
        daemon.serve({name: value for name, value in flags.items() if value}, replace=replace)


@app.command()
def mcp(
    reply_only: Annotated[bool, typer.Option("--reply-only", help="Offer only `reply` and `replies`.")] = False,
    name: Annotated[str, typer.Option(help="Join as this mailbox, for a client that xmsg does not know.")] = "",
) -> None:
    """Serve the tools over MCP, on standard input and output."""
    from xmsg.client import relay

    relay.run(name, reply_only)
