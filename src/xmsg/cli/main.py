"""All the commands, as one application."""

import io
import sys
from typing import Annotated

import typer

from xmsg import __version__
from xmsg.cli import messaging, oversight, register_antigravity, serving, setup, terminal

app = typer.Typer(
    name="xmsg",
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["-h", "--help"]},
)
register = typer.Typer(no_args_is_help=True, help="Make an agent known to xmsg. Hooks run these.")

for commands in (messaging.app, oversight.app, setup.app, terminal.app, serving.app):
    app.add_typer(commands)
for commands in (serving.register_app, register_antigravity.app, terminal.register_app):
    register.add_typer(commands)
app.add_typer(register, name="register")


def _print_version(is_wanted: bool) -> None:
    if is_wanted:
        print(f"xmsg {__version__}")
        raise typer.Exit


@app.callback()
def _xmsg(
    version: Annotated[bool, typer.Option("--version", callback=_print_version, help="Print the version.")] = False,
) -> None:
    """Messages between the coding-agent sessions you already run."""


def run() -> None:
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # a terminal that is not UTF-8 must not lose a message
    app(prog_name="xmsg")
