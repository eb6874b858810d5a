"""The commands that open, name and close sessions, and let them go on."""

import os
from typing import Annotated

import typer

from xmsg.cli import display
from xmsg.cli.options import AsJson, File, From, Key, Target, Text, Wait
from xmsg.cli.running import ask, read_text
from xmsg.client import shapes, shipped
from xmsg.client.calls import Client
from xmsg.core.grants import Grant

app = typer.Typer()


@app.command(epilog=f"Harnesses: {', '.join(shipped.names())}.")  # some typers print no help for arguments
def start(
    harness: Annotated[str, typer.Argument(metavar="HARNESS", help="One of those below.")] = "",
    text: Text = None,
    file: File = None,
    cwd: Annotated[str, typer.Option(help='Its folder. Default: this one. "new" makes an empty one.')] = "",
    title: Annotated[str, typer.Option(help="Its title.")] = "",
    worktree: Annotated[str, typer.Option(metavar="BRANCH", help="Run it in a new worktree, on this new branch.")] = "",
    model: Annotated[str, typer.Option(help="Its model, by the harness's name for it.")] = "",
    effort: Annotated[str, typer.Option(help="How hard it reasons, by the harness's name for that.")] = "",
    access: Annotated[
        Grant | None, typer.Option(help="What it may do with no dialog. `edit` needs --worktree.")
    ] = None,
    resume: Annotated[
        str, typer.Option(metavar="ADDRESS", help="Reopen this parked session. It needs no HARNESS, and no TEXT.")
    ] = "",
    wait: Wait = 0,
    name: From = "",
    key: Key = "",
    as_json: AsJson = False,
) -> None:
    """Open a new session, with the text as its first message."""
    if not (harness or resume):
        raise typer.BadParameter("name a harness, or give --resume.", param_hint="HARNESS")
    if resume and text is None and harness.lower() not in shipped.names():
        harness, text = "", harness or None
    folder = cwd if cwd == "new" or (resume and not cwd) else os.path.abspath(os.path.expanduser(cwd))

    def call(client: Client) -> shapes.Started:
        task = "" if resume and text is file is None else read_text(text, file)
        return client.start(
            harness,
            task,
            cwd=folder,
            title=title,
            worktree=worktree,
            model=model,
            effort=effort,
            access=access or "",
            resume=resume,
            wait=wait,
            key=key,
        )

    def show(result: shapes.Started) -> None:
        display.sent(result, name)
        if blocked := result.get("blocked"):
            print(display.line(f"It cannot take the message yet: {blocked}"))
        if worktree:
            print(display.line(f"It works in {_place(result)}."))
        print(f"Open it with: {display.line(result['attach'])}")

    ask(call, show, as_json, name)


@app.command()
def close(target: Target, name: From = "", as_json: AsJson = False) -> None:
    """End a session that xmsg started. Its files stay, and it can be resumed."""

    def show(result: shapes.Worker) -> None:
        display.sent(result, name)
        print(display.line(f"Closed. Its work stays in {_place(result)}."))
        print(f"Reopen it with: xmsg start --resume {result['address']}")

    ask(lambda client: client.close_session(target), show, as_json, name)


@app.command("name")
def name_(
    target: Target,
    name: Annotated[str, typer.Argument(metavar="NAME", help='It moves from any session that has it. "" for none.')],
    as_json: AsJson = False,
) -> None:
    """Give a session a name to send to, which survives resume."""

    def show(one: shapes.Named) -> None:
        print(f"{one['address']} is now called {one['name']}." if one["name"] else f"{one['address']} has no name.")

    ask(lambda client: client.name(target, name), show, as_json)


@app.command()
def allow(
    target: Target,
    passes: Annotated[int | None, typer.Argument(metavar="[N]", min=1, help="Default: the setting `passes`.")] = None,
    as_json: AsJson = False,
) -> None:
    """Let agents go on that were stopped at the limit of passes."""

    def show(result: shapes.Allowed) -> None:
        print(f"They have {result['passes']} more passes. Told to go on: {', '.join(result['told'])}")

    ask(lambda client: client.allow(target, passes), show, as_json)


def _place(result: shapes.Worker) -> str:
    branch = result.get("branch")
    return f"{result.get('cwd') or 'its folder'}" + (f", on the branch {branch}" if branch else "")
