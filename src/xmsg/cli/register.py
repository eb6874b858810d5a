"""`xmsg register`: the commands that harnesses' hooks run."""

from typing import Annotated

import typer

from xmsg.cli import register_antigravity, register_gemini, terminal

register = typer.Typer(no_args_is_help=True, help="Make an agent known to xmsg. Hooks run these.")
register.add_typer(register_antigravity.app)
register.add_typer(register_gemini.app)
register.add_typer(terminal.register_app)

app = typer.Typer()
app.add_typer(register, name="register")


@register.command()
def claude(
    hook: Annotated[bool, typer.Option("--hook", help="Handle the hook event on standard input.")] = False,
) -> None:
    """Claude Code's hooks, which give its subagents addresses."""
    # The right form never gets here: `__main__` runs it without loading the parser.
    raise typer.BadParameter("Claude Code runs this as `xmsg register claude --hook`; `xmsg install` sets that up")
