"""register gemini. Its later hooks take the quick way, through __main__."""

import json
import sys

import typer

from xmsg.cli.running import ask

app = typer.Typer()


@app.command()
def gemini() -> None:
    """Gemini CLI's SessionStart hook, which reads the event from standard input."""
    try:
        payload = None if sys.stdin.isatty() else json.loads(sys.stdin.buffer.read())
    except (ValueError, RecursionError):
        payload = None
    if not isinstance(payload, dict):
        raise typer.BadParameter("Gemini CLI runs this as a hook; `xmsg install gemini` sets that up")
    ask(lambda client: client.call("hook", harness="terminal", event="gemini", payload=payload), lambda _: None, False)
