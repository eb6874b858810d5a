"""The commands for watching the traffic and stopping it."""

import sys
from typing import TYPE_CHECKING, Annotated

import typer

from xmsg.cli import display
from xmsg.cli.options import AsJson, From, MessageId
from xmsg.cli.running import ask, print_json, refusals
from xmsg.client.calls import Client
from xmsg.client.errors import no_daemon

if TYPE_CHECKING:
    from xmsg.client import shapes

app = typer.Typer()


@app.command()
def show(message_id: MessageId, name: From = "", as_json: AsJson = False) -> None:
    """Show what became of a message."""
    ask(lambda client: client.show(message_id), display.record, as_json, name)


@app.command()
def log(
    follow: Annotated[bool, typer.Option("--follow", "-f", help="Go on to print each change as it happens.")] = False,
    text: Annotated[bool, typer.Option("--text", help="Print the words too.")] = False,
    limit: Annotated[int, typer.Option("--limit", "-n", min=0, help="How many of the last messages.")] = 50,
    name: From = "",
    as_json: AsJson = False,
) -> None:
    """Show the last messages."""
    if not follow:
        return ask(lambda client: client.log(limit=limit, text=text), display.log, as_json, name)

    def emit(record: "shapes.Record") -> None:
        (print_json if as_json else display.log_entry)(record)
        sys.stdout.flush()

    with refusals(as_json), Client(name) as client:
        events = client.events()
        next(events, None)  # subscribed before the log is read, so that nothing falls between the two
        for record in client.log(limit=limit, text=text)["messages"]:
            emit(record)
        for event in events:
            if event["event"] == "message":
                emit(client.show(event["message"]["message_id"]) if text and event["new"] else event["message"])
        raise no_daemon("The daemon has gone.", "Run the command again.")


@app.command()
def cancel(message_id: MessageId, name: From = "", as_json: AsJson = False) -> None:
    """Take back a message that has not arrived."""
    ask(lambda client: client.cancel(message_id), display.record, as_json, name)


@app.command()
def stop(name: From = "", as_json: AsJson = False) -> None:
    """Pause all agent traffic, until `xmsg resume`."""
    ask(Client.stop, display.switches, as_json, name)


@app.command()
def resume(name: From = "", as_json: AsJson = False) -> None:
    """Let agent traffic go on, and reset the count of passes."""
    ask(Client.resume, display.switches, as_json, name)


@app.command()
def status(as_json: AsJson = False) -> None:
    """Show the daemon's state."""
    ask(Client.status, display.status, as_json)
