"""The arguments and options that several commands share."""

from typing import Annotated

import typer

from xmsg.client.calls import Client
from xmsg.client.errors import Refused
from xmsg.core.escaping import escape


def complete_target(incomplete: str) -> list[str]:
    try:
        with Client(autostart=False) as client:
            recipients = client.list()["recipients"]
    except Refused:
        recipients = []
    words = (
        word for one in recipients for word in (one.get("name"), one["title"], one["harness"], one["address"]) if word
    )
    known = dict.fromkeys([*map(escape, words), "all", "user"])
    return [word for word in known if word.lower().startswith(incomplete.lower())]


def _complete_id(incomplete: str) -> list[str]:
    try:
        with Client(autostart=False) as client:
            return [one["message_id"] for one in client.log()["messages"] if one["message_id"].startswith(incomplete)]
    except Refused:
        return []


AsJson = Annotated[bool, typer.Option("--json", help="Print JSON.")]
To = Annotated[
    str,
    typer.Argument(
        metavar="TO",
        help="An address, name, title, id prefix, harness or branch; or all, user or stop. Several take commas.",
        autocompletion=complete_target,
    ),
]
Target = Annotated[
    str,
    typer.Argument(
        metavar="TARGET", help="An address, name, title, id prefix, harness or branch.", autocompletion=complete_target
    ),
]
MessageIds = Annotated[
    list[str] | None,
    typer.Argument(metavar="[ID]...", help="Default: all your open requests.", autocompletion=_complete_id),
]
MessageId = Annotated[str, typer.Argument(metavar="ID", help="A message's id.", autocompletion=_complete_id)]
Text = Annotated[
    str | None,
    typer.Argument(metavar="[TEXT]", help="Piped input follows.", show_default=False),
]
File = Annotated[str | None, typer.Option("--file", metavar="PATH", help="Read the text from this file.")]
Wait = Annotated[float, typer.Option("--wait", metavar="S", min=0, help="Wait this many seconds for an answer.")]
Urgent = Annotated[bool, typer.Option("--urgent", help="Join the receiver's running turn, ahead of waiting mail.")]
From = Annotated[str, typer.Option("--from", metavar="NAME", help="Act as this mailbox, not as `user`.")]
Key = Annotated[str, typer.Option("--key", metavar="K", help="A repeat with the same key sends nothing new.")]
