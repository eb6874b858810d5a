"""All the commands, as one application.

Importing typer takes six starts of Python, and building every command takes three more. So when the first argument
names a command, only that one is loaded and built.
"""

from importlib import import_module
from typing import Annotated

import typer

from xmsg import __version__

# Each module's `app` holds these commands. Help shows them in this order, under these headings.
_MODULES = {
    "messaging": ("Messages", ("list", "whoami", "send", "ask", "reply", "replies", "inbox", "listen")),
    "workers": ("Sessions", ("start", "close", "peek", "attach", "name", "allow", "revoke")),
    "oversight": ("Watching and stopping", ("show", "log", "dismiss", "cancel", "stop", "resume", "status")),
    "hud": ("Watching and stopping", ("hud", "demo")),
    "setup": ("Setting up", ("install", "uninstall", "refresh", "shutdown", "vacate", "doctor")),
    "terminal": ("Setting up", ("run",)),
    "peer": ("Setting up", ("peer",)),
    "serving": ("For services and harnesses", ("serve", "mcp")),
    "register": ("For services and harnesses", ("register",)),
}


def build(only: str = "") -> typer.Typer:
    """The application, with `only` this command if there is one by that name."""
    app = typer.Typer(
        name="xmsg",
        no_args_is_help=True,
        pretty_exceptions_enable=False,
        context_settings={"help_option_names": ["-h", "--help"]},
        callback=_xmsg,
    )
    wanted = {module: entry for module, entry in _MODULES.items() if only in entry[1]}
    for module, (heading, _) in (wanted or _MODULES).items():
        part: typer.Typer = import_module(f"{__package__}.{module}").app
        for command in part.registered_commands:
            command.rich_help_panel = heading
            name = command.name or getattr(command.callback, "__name__", "")
            if not wanted or name == only:
                app.registered_commands.append(command)
        for group in part.registered_groups:
            group.rich_help_panel = heading
            app.registered_groups.append(group)
    return app


def _print_version(is_wanted: bool) -> None:
    if is_wanted:
        print(f"xmsg {__version__}")
        raise typer.Exit


def _xmsg(
    version: Annotated[bool, typer.Option("--version", callback=_print_version, help="Print the version.")] = False,
) -> None:
    """Messages between the coding-agent sessions you already run."""
