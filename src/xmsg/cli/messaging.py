"""The commands that send and read messages."""

from typing import Annotated

import typer

from xmsg.cli import display, shortcuts
from xmsg.cli.options import AsJson, File, From, Key, MessageId, MessageIds, Text, To, Urgent, Wait
from xmsg.cli.piped import read_message
from xmsg.cli.running import ask, print_json, refusals
from xmsg.client.calls import ASK_WAIT, Client

app = typer.Typer()


@app.command("list")
def list_(
    query: Annotated[str, typer.Argument(metavar="[QUERY]", help="Part of a title, address, folder or branch.")] = "",
    harness: Annotated[str, typer.Option(help="Only this harness's sessions.")] = "",
    node: Annotated[str, typer.Option(help="Only this machine's.")] = "",
    parked: Annotated[bool, typer.Option("--parked", help="Also sessions that have exited.")] = False,
    everywhere: Annotated[bool, typer.Option("--everywhere", help="For an agent: also other projects.")] = False,
    name: From = "",
    as_json: AsJson = False,
) -> None:
    """Show who can be written to."""
    shortcuts.list_(query, harness, node, parked, everywhere, name, as_json)


@app.command()
def whoami(name: From = "", as_json: AsJson = False) -> None:
    """Show who xmsg takes you for."""
    ask(Client.whoami, display.identity, as_json, name)


@app.command()
def send(
    to: To,
    text: Text = None,
    file: File = None,
    wait: Wait = 0,
    fyi: Annotated[bool, typer.Option("--fyi", help="Say that no answer is needed.")] = False,
    quiet: Annotated[bool, typer.Option("--quiet", help="Start no turn: it is read in the next one.")] = False,
    urgent: Urgent = False,
    everywhere: Annotated[bool, typer.Option("--everywhere", help="`all` means every project.")] = False,
    name: From = "",
    key: Key = "",
    as_json: AsJson = False,
) -> None:
    """Send a message. It is stored before this returns."""
    shortcuts.send(to, text, file, wait, fyi, quiet, urgent, everywhere, name, key, as_json)


@app.command("ask")
def ask_(
    to: To,
    text: Text = None,
    file: File = None,
    wait: Wait = ASK_WAIT,
    fresh: Annotated[bool, typer.Option("--fresh", help="A new consultant, even if a session is live.")] = False,
    model: Annotated[str, typer.Option(help="A new consultant, with this model.")] = "",
    effort: Annotated[str, typer.Option(help="A new consultant, which reasons this hard.")] = "",
    name: From = "",
    key: Key = "",
    as_json: AsJson = False,
) -> None:
    """Ask one or several, and print only the answers. Exits with 4 if one is missing.

    A harness with no live session in this project answers as a read-only consultant.
    """
    shortcuts.ask_(to, text, file, wait, fresh, model, effort, name, key, as_json)


@app.command()
def reply(
    message_id: MessageId,
    text: Text = None,
    file: File = None,
    wait: Wait = 0,
    urgent: Urgent = False,
    name: From = "",
    key: Key = "",
    as_json: AsJson = False,
) -> None:
    """Answer a message, or with --wait ask a question back."""
    ask(
        lambda client: client.reply(message_id, read_message(text, file), wait=wait, urgent=urgent, key=key),
        lambda result: display.sent(result, name),
        as_json,
        name,
    )


@app.command()
def replies(message_id: MessageIds = None, wait: Wait = 0, name: From = "", as_json: AsJson = False) -> None:
    """Read the answers and outcomes of requests that you sent."""
    ask(lambda client: client.replies(",".join(message_id or ()), wait=wait), display.replies, as_json, name)


@app.command()
def inbox(wait: Wait = 0, name: From = "", as_json: AsJson = False) -> None:
    """Take your waiting mail."""
    ask(lambda client: client.inbox(wait=wait), display.inbox, as_json, name)


@app.command()
def listen(
    name: Annotated[str, typer.Argument(metavar="NAME", help="The mailbox's name.")], as_json: AsJson = False
) -> None:
    """Join as a mailbox, and print each message as a line of JSON."""
    with refusals(as_json), Client() as client:
        for message in client.listen(name):
            print_json(message)
