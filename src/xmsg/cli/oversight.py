"""The commands for watching the traffic and stopping it."""

import sys
from contextlib import suppress
from datetime import date, datetime, time
from functools import partial
from typing import TYPE_CHECKING, Annotated

import typer

from xmsg.cli import display, history, listing
from xmsg.cli.options import AsJson, From, MessageId
from xmsg.cli.running import ask, print_json, refusals
from xmsg.client.calls import Client
from xmsg.client.errors import no_daemon
from xmsg.core.addresses import parse

if TYPE_CHECKING:
    from xmsg.client import shapes

app = typer.Typer()


@app.command()
def show(message_id: MessageId, name: From = "", as_json: AsJson = False) -> None:
    """Show what became of a message."""
    ask(lambda client: client.show(message_id), display.record, as_json, name)


@app.command()
def log(
    party: Annotated[str, typer.Option("--with", metavar="TARGET", help="Only those to or from it.")] = "",
    since: Annotated[str, typer.Option(metavar="WHEN", help="Such as 2h, 3d, 09:30 or 2026-03-01.")] = "",
    grep: Annotated[str, typer.Option(metavar="WORDS", help="Only those with all these words. Implies --text.")] = "",
    thread: Annotated[str, typer.Option(metavar="ID", help="That message's exchange. Implies --text.")] = "",
    before: Annotated[str, typer.Option(metavar="ID", help="Only those older than that message.")] = "",
    follow: Annotated[bool, typer.Option("--follow", "-f", help="Go on to print each change as it happens.")] = False,
    text: Annotated[bool, typer.Option("--text", help="Print the words and the plain answers too.")] = False,
    limit: Annotated[int, typer.Option("--limit", "-n", min=0, help="How many of the last messages.")] = 50,
    name: From = "",
    as_json: AsJson = False,
) -> None:
    """Show the last messages, by exchange."""
    if follow and (grep or thread or before):
        raise typer.BadParameter("It cannot go with --grep, --thread or --before.", param_hint="--follow")
    text = text or bool(grep or thread)

    def read(client: Client) -> "shapes.Log":
        filters = {"with_": party, "since": _moment(since), "grep": grep, "thread": thread, "before": before}
        return client.log(limit=limit, text=text, **filters)

    def emit(record: "shapes.Record") -> None:
        (print_json if as_json else history.change)(record)
        sys.stdout.flush()

    if not follow:
        is_filtered = any((party, since, grep, before))
        return ask(read, partial(history.log, is_filtered=is_filtered, mailbox=name), as_json, name)
    with refusals(as_json), Client(name) as client:
        events = client.events()
        next(events, None)  # subscribed before the log is read, so that nothing falls between the two
        first = read(client)
        for record in first["messages"]:
            emit(record)
        for event in events:
            if event["event"] == "message" and _involves(record := event["message"], first.get("with", "")):
                has_new_words = event["new"] or record.get("plain_answer")
                emit(client.show(record["message_id"]) if text and has_new_words else record)
        raise no_daemon("The daemon has gone.", "Run the command again.")


@app.command()
def dismiss(
    message_ids: Annotated[list[str] | None, typer.Argument(metavar="[ID]...", help="Default: all.")] = None,
    as_json: AsJson = False,
) -> None:
    """Mark mail and answers under "Needs you" as read."""
    ask(lambda client: client.dismiss(message_ids or None), _print_needs, as_json)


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
    """Show the daemon's state, and all that needs you."""

    def show_status(result: "shapes.DaemonStatus") -> None:
        display.status(result)
        listing.needs(result["needs"], most=None)

    ask(Client.status, show_status, as_json)


def _print_needs(result: "shapes.Needs") -> None:
    listing.needs(result["needs"])
    if not result["needs"]:
        print("Nothing needs you.")


def _moment(since: str) -> str:
    """A date or a time of day gets this command's time zone. The daemon reads a duration, and names any fault."""
    with suppress(ValueError, OverflowError):
        if ":" in since[:3]:
            return datetime.combine(date.today(), time.fromisoformat(since.zfill(5))).astimezone().isoformat()
        if "-" in since:
            return datetime.fromisoformat(since).astimezone().isoformat()
    return since


def _involves(record: "shapes.Record", party: str) -> bool:
    ends = parse(record["from"]), parse(record["to"])
    return not party or any(parse(party) in (end, end.parent, end.parent._replace(fork=1)) for end in ends)
