"""The commands that set xmsg up. `--help` imports this file, so what they run is imported only when they do."""

import os
import sys
import textwrap
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from xmsg import paths
from xmsg.cli.display import line, table
from xmsg.cli.options import AsJson
from xmsg.cli.running import REFUSED, print_json, refusals
from xmsg.core.errors import Code, Refusal

if TYPE_CHECKING:
    from xmsg.install import Change

app = typer.Typer()

_REPLACED = "The daemon ran other code, and is replaced. Open sessions carry on."


def _harness_names() -> list[str]:
    from xmsg.install import descriptions

    return list(descriptions())


Harnesses = Annotated[
    list[str] | None,
    typer.Argument(metavar="HARNESS", help="By default, all that are found.", autocompletion=_harness_names),
]
DryRun = Annotated[bool, typer.Option("--dry-run", help="Say what would change, and change nothing.")]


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
    """Give each harness xmsg's tools, skill, permission rules and hooks. Replace a daemon that runs other code."""
    from xmsg.harnesses.folders import Folders
    from xmsg.install import Installer, choices, daemon

    with refusals(as_json):
        chosen = choices.named(harnesses or []) or choices.found()
        choices.check_pieces(skip or [], chosen)
        program = choices.command(command)
        installers = [Installer(harness, os.environ, Path(paths.state_dir()), dry_run) for harness in chosen]
        changes = [change for installer in installers for change in installer.install(program, reply_only, skip or [])]
        for harness in () if dry_run else chosen:
            Folders(harness.name).add(os.environ)
        try:
            news = _REPLACED if daemon.refresh(dry_run) else None
        except Refusal as refusal:  # the pieces work with the old daemon too
            news = f"{refusal.detail} {refusal.remedy}"
        afterwards = "Sessions that are already open get the tools when restarted."
        _report(changes, "add this to", afterwards, news, dry_run, as_json)


@app.command()
def uninstall(harnesses: Harnesses = None, dry_run: DryRun = False, as_json: AsJson = False) -> None:
    """Take back what install added. Messages and settings stay."""
    from xmsg.harnesses.folders import Folders
    from xmsg.install import Installer, choices, daemon, descriptions
    from xmsg.install.receipt import Receipt

    with refusals(as_json):
        chosen = choices.named(harnesses or []) or descriptions().values()
        installers = [Installer(harness, os.environ, Path(paths.state_dir()), dry_run) for harness in chosen]
        changes = [change for installer in installers for change in installer.uninstall()]
        for harness in () if dry_run else chosen:
            Folders(harness.name).remove(os.environ)
        news = None
        if not (dry_run or Receipt.any_in(Path(paths.state_dir()))) and daemon.is_on_demand() and daemon.shut_down():
            news = "No harness uses xmsg now, so the daemon has been shut down."
        afterwards = "Sessions that are already open keep the tools until they end."
        _report(changes, "remove this from", afterwards, news, dry_run, as_json)


@app.command()
def refresh(as_json: AsJson = False) -> None:
    """Replace the daemon if it runs other code than this command, as after an upgrade."""
    from xmsg.install import daemon

    with refusals(as_json):
        replaced = daemon.refresh()
    if as_json:
        print_json({"replaced": replaced})
    else:
        print(_REPLACED if replaced else "No daemon runs other code.")


@app.command()
def shutdown(as_json: AsJson = False) -> None:
    """End the daemon. Mail is kept, and the next call starts it again unless `autostart` is off."""
    from xmsg.install import daemon

    with refusals(as_json):
        ended = daemon.shut_down()
    if as_json:
        print_json({"ended": ended})
    else:
        print("The daemon has ended. Its mail is kept." if ended else "No daemon is running.")


@app.command(hidden=True)
def vacate(harness: str, pieces: list[str]) -> None:
    """For Home Manager, before it links these pieces' files: delete those that only xmsg wrote."""
    from xmsg.install import Installer, choices

    with refusals(as_json=False):
        for chosen in choices.named([harness]):
            Installer(chosen, os.environ, Path(paths.state_dir())).vacate(pieces)


@app.command()
def doctor(as_json: AsJson = False) -> None:
    """Check the settings, the daemon, each harness and each session, and say how to fix what is wrong."""
    from xmsg.doctor import examine

    checks = list(examine())
    is_well = all(check.ok for check in checks)
    if as_json:
        print_json({"ok": is_well, "checks": [{**check._asdict(), "ok": check.ok} for check in checks]})
    else:
        for check in checks:
            mark = typer.style("ok   ", fg="green") if check.ok else typer.style("FAULT", fg="red")
            typer.echo(f"{mark} {check.subject}: {line(check.detail)}")
            if check.fix:
                typer.echo(f"      {line(check.fix)}")
    raise typer.Exit(0 if is_well else REFUSED)


def _report(
    changes: "list[Change]", by_hand: str, afterwards: str, news: str | None, dry_run: bool, as_json: bool
) -> None:
    from xmsg.install import Outcome, descriptions

    added = dict.fromkeys(change.harness for change in changes if change.outcome is Outcome.ADDED)
    notes = {name: note for name in added if (note := descriptions()[name].note)}
    stuck = [change for change in changes if change.outcome is Outcome.LEFT_ALONE]
    rows = [vars(change) | {"file": str(change.file)} for change in changes]
    result = {"dry_run": dry_run, "changes": rows, "notes": notes, "daemon": news}
    if not as_json:
        if shown := [change for change in changes if change.outcome is not Outcome.UNCHANGED]:
            table(("HARNESS", "PIECE", "OUTCOME", "FILE"), map(_row, shown))
        for change in stuck:
            print(f"\nBy hand, {by_hand} {change.file}:\n\n{textwrap.indent(change.snippet or '', '    ')}")
        for name, note in notes.items():
            print(f"{name}: {note}")
        if news:
            print(news)
        if dry_run:
            print("This was a dry run: nothing was changed.")
        elif not stuck and any(change.outcome is not Outcome.KEPT for change in shown):
            print(afterwards)
        elif not (stuck or news):
            print("Nothing to change.")
    if stuck:
        sys.stdout.flush()
        detail = " ".join(dict.fromkeys(f"{change.file} was left alone: {change.reason}." for change in stuck))
        raise Refusal(Code.CONFLICT, detail, "Mend the file and run this again, or edit it by hand.", **result)
    if as_json:
        print_json(result)


def _row(change: "Change") -> tuple[str, ...]:
    return change.harness, change.piece, change.outcome, ": ".join(filter(None, (str(change.file), change.reason)))
