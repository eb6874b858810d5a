"""install, uninstall and doctor. Every command imports this file, so what they run is imported only when they do."""

import json
import os
import textwrap
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from xmsg import paths
from xmsg.core.errors import Code, Refusal

if TYPE_CHECKING:
    from xmsg.install import Change

app = typer.Typer()


def _harness_names() -> list[str]:
    from xmsg.install import descriptions

    return list(descriptions())


Harnesses = Annotated[
    list[str] | None,
    typer.Argument(metavar="[HARNESS]...", help="By default, all that are found.", autocompletion=_harness_names),
]
DryRun = Annotated[bool, typer.Option("--dry-run", help="Say what would change, and change nothing.")]
AsJson = Annotated[bool, typer.Option("--json", help="Print JSON.")]


@app.command()
def install(
    harnesses: Harnesses = None,
    reply_only: Annotated[
        bool | None,
        typer.Option("--reply-only/--no-reply-only", help="Let agents only answer. Stays as it was unless given."),
    ] = None,
    skip: Annotated[
        list[str] | None, typer.Option(metavar="PIECE", help="Leave out a piece that you provide another way.")
    ] = None,
    command: Annotated[
        Path | None, typer.Option(metavar="PATH", help="The xmsg that harnesses run. By default, this one.")
    ] = None,
    dry_run: DryRun = False,
    as_json: AsJson = False,
) -> None:
    """Give each harness xmsg's tools, skill, permission rules and hooks."""
    from xmsg.install import Installer, choices

    def run() -> "list[Change]":
        chosen = choices.named(harnesses or []) or choices.found()
        choices.check_pieces(skip or [], chosen)
        program = choices.command(command)
        installers = [Installer(harness, os.environ, Path(paths.state_dir()), dry_run) for harness in chosen]
        return [change for installer in installers for change in installer.install(program, reply_only, skip or [])]

    _report(run, "add this to", "Sessions that are already open get the tools when restarted.", dry_run, as_json)


@app.command()
def uninstall(harnesses: Harnesses = None, dry_run: DryRun = False, as_json: AsJson = False) -> None:
    """Take back what install added. Messages and settings stay."""
    from xmsg.install import Installer, choices, descriptions

    def run() -> "list[Change]":
        chosen = choices.named(harnesses or []) or descriptions().values()
        installers = [Installer(harness, os.environ, Path(paths.state_dir()), dry_run) for harness in chosen]
        return [change for installer in installers for change in installer.uninstall()]

    _report(run, "remove this from", "Sessions that are already open keep the tools until they end.", dry_run, as_json)


def _report(run: "Callable[[], list[Change]]", by_hand: str, afterwards: str, dry_run: bool, as_json: bool) -> None:
    from xmsg.install import Outcome

    try:
        changes = run()
    except Refusal as refusal:
        typer.echo(json.dumps(refusal.frame()) if as_json else f"{refusal.detail} {refusal.remedy}", err=not as_json)
        raise typer.Exit(1) from None
    stuck = [change for change in changes if change.outcome is Outcome.LEFT_ALONE]
    result = {"dry_run": dry_run, "changes": [vars(change) | {"file": str(change.file)} for change in changes]}
    if not as_json:
        shown = [change for change in changes if change.outcome is not Outcome.UNCHANGED]
        for change in shown:
            why = f": {change.reason}" if change.reason else ""
            outcome = change.outcome.replace("_", " ")
            typer.echo(f"{change.harness:<12} {change.piece:<12} {outcome:<10} {change.file}{why}")
        for change in stuck:
            typer.echo(f"\nBy hand, {by_hand} {change.file}:\n\n{textwrap.indent(change.snippet or '', '    ')}")
        if dry_run:
            typer.echo("This was a dry run: nothing was changed.")
        elif not stuck:
            typer.echo(afterwards if any(not change.reason for change in shown) else "Nothing to change.")
    elif stuck:
        detail = " ".join(dict.fromkeys(f"{change.file} was left alone: {change.reason}." for change in stuck))
        remedy = "Mend the file and run this again, or edit it by hand: each change that was left has its `snippet`."
        typer.echo(json.dumps(Refusal(Code.CONFLICT, detail, remedy, **result).frame()))
    else:
        typer.echo(json.dumps(result))
    raise typer.Exit(1 if stuck else 0)
