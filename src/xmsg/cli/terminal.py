"""run and register terminal. `--help` imports this file, so what they run is imported only when they do."""

from enum import StrEnum
from typing import Annotated

import typer

from xmsg.cli.options import AsJson
from xmsg.cli.running import ask
from xmsg.core.errors import Json

_HOOK_TIMEOUT = 5.0  # seconds: the agent waits for its hook

app = typer.Typer()
register_app = typer.Typer()

_LONGEST_NAME = 80


class Activity(StrEnum):
    BUSY = "busy"
    IDLE = "idle"


def _checked(name: str) -> str:
    if len(name) > _LONGEST_NAME or not name.isprintable():
        raise typer.BadParameter(f"give up to {_LONGEST_NAME} printable characters")
    return name


Name = Annotated[
    str,
    typer.Option(metavar="N", callback=_checked, help="Its title. A later session of this name gets its parked mail."),
]


@app.command(context_settings={"allow_interspersed_args": False})
def run(command: Annotated[list[str], typer.Argument(metavar="-- CMD...")], name: Name = "") -> None:
    """Run a terminal agent so that mail can be typed into it."""
    from xmsg.harnesses.terminal.run import relay

    if not command[0]:
        raise typer.BadParameter("the command is empty")
    try:
        relay.run(command, name)
    except OSError as error:
        typer.echo(f"xmsg run needs a pty of its own, and has none: {error}. Run {command[0]} directly.", err=True)
        raise typer.Exit(126) from None


@register_app.command()
def terminal(
    name: Name = "",
    status: Annotated[Activity | None, typer.Option(help="Nothing is typed from busy until idle.")] = None,
    as_json: AsJson = False,
) -> None:
    """From an agent's hook: have its mail typed into its tmux pane."""

    def warn(answer: Json) -> None:
        if answer["reason"] and not status:  # not on stdout, which some agents show their model
            typer.echo(f"Nothing will be typed: {answer['reason']}.", err=True)

    ask(
        lambda client: client.call("register", harness="terminal", name=name, status=status),
        warn,
        as_json,
        timeout=_HOOK_TIMEOUT,
    )
