"""What the commands share: options, reading text, and printing results and refusals."""

import json
import sys
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Annotated, Any, TypeVar

import typer

from xmsg.client.calls import Client
from xmsg.client.errors import NoDaemon, Refused
from xmsg.client.text import decode
from xmsg.core.errors import Code, Refusal
from xmsg.core.escaping import escape

R = TypeVar("R", bound=Mapping[str, Any])

REFUSED, NO_DAEMON = 1, 3  # exit statuses; typer's own for bad usage is 2
_LONGEST_INPUT = 4 * 1024 * 1024  # bytes: more than any setting allows, in any encoding


def _complete_target(incomplete: str) -> list[str]:
    try:
        with Client(autostart=False) as client:
            recipients = client.list()["recipients"]
    except Refused:
        recipients = []
    words = (word for one in recipients for word in (one["title"], one["harness"], one["address"]) if word)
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
        help="An address, title, id prefix or harness; or all, user or stop. Separate several with commas.",
        autocompletion=_complete_target,
    ),
]
MessageId = Annotated[str, typer.Argument(metavar="ID", help="A message's id.", autocompletion=_complete_id)]
Text = Annotated[str | None, typer.Argument(metavar="[TEXT]", help="Default: standard input.", show_default=False)]
File = Annotated[Path | None, typer.Option("--file", help="Read the text from this file.", readable=False)]
Wait = Annotated[float, typer.Option("--wait", metavar="S", min=0, help="Wait this many seconds for an answer.")]
From = Annotated[str, typer.Option("--from", metavar="NAME", help="Act as this mailbox, not as `user`.")]
Key = Annotated[str, typer.Option("--key", metavar="K", help="A repeat with the same key sends nothing new.")]


@contextmanager
def refusals(as_json: bool) -> Iterator[None]:
    """Turns a refusal into its words and its exit status."""
    try:
        yield
    except (Refused, Refusal) as error:
        frame = error.frame if isinstance(error, Refused) else error.frame()
        if as_json:
            print_json(frame)
        else:
            print(escape(f"xmsg: {frame['error']}: {frame['detail']}\n{frame['remedy']}"), file=sys.stderr)
        raise typer.Exit(NO_DAEMON if isinstance(error, NoDaemon) else REFUSED) from None


def ask(call: Callable[[Client], R], show: Callable[[R], None], as_json: bool, name: str = "") -> None:
    """Make one call and print its result. Mail in it counts as delivered only once it is printed."""
    with refusals(as_json), Client(name) as client, client.acking_afterwards():
        result = call(client)
        (print_json if as_json else show)(result)
        sys.stdout.flush()


def print_json(value: Mapping[str, Any]) -> None:
    """In ASCII, so that no control character reaches a terminal."""
    print(json.dumps(value), flush=True)


def read_text(text: str | None, file: Path | None) -> str:
    """The text of a message, from wherever the user put it."""
    if text is not None and file:
        raise typer.BadParameter("give the text or --file, not both")
    if text is None and not file and sys.stdin.isatty():
        print("Type the text, then Ctrl-D on a line of its own.", file=sys.stderr)
    source = str(file or ("the text" if text not in (None, "-") else "standard input"))
    try:
        if text is not None and text != "-":
            return decode(text.encode(errors="surrogateescape"))
        with file.open("rb") if file and str(file) != "-" else sys.stdin.buffer as opened:
            data = opened.read(_LONGEST_INPUT + 1)
        if len(data) > _LONGEST_INPUT:
            raise Refusal(Code.TOO_LARGE, f"{source} is over {_LONGEST_INPUT} bytes.", "Send the file's path instead.")
        return decode(data)
    except (OSError, ValueError) as error:
        cause = error.strerror if isinstance(error, OSError) else error
        raise Refusal(Code.BAD_REQUEST, f"Cannot read {source}: {cause}.", "Correct that, and send again.") from None
