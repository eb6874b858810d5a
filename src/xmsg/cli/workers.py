"""The commands that open, show, name and close sessions, and let them go on."""

import os
import sys
from typing import Annotated

import typer

from xmsg.cli import display
from xmsg.cli.options import AsJson, File, From, Key, Target, Text, Wait, complete_target
from xmsg.cli.piped import piped, read_message
from xmsg.cli.running import ask, refusals
from xmsg.client import shapes, shipped
from xmsg.client.calls import Client
from xmsg.core.addresses import CONSULTANT_SUFFIX
from xmsg.core.errors import Code, Refusal
from xmsg.core.escaping import escape
from xmsg.core.grants import Grant
from xmsg.core.messages import MESSAGE_ID

app = typer.Typer()


@app.command(epilog=f"Harnesses: {shipped.startable()}.")  # some typers print no help for arguments
def start(
    harness: Annotated[str, typer.Argument(metavar="HARNESS", help="One of those below.")] = "",
    text: Text = None,
    file: File = None,
    cwd: Annotated[str, typer.Option(help='Its folder. Default: this one. "new" makes an empty one.')] = "",
    title: Annotated[str, typer.Option(help="Its title.")] = "",
    worktree: Annotated[str, typer.Option(metavar="BRANCH", help="Run it in a new worktree, on this branch.")] = "",
    model: Annotated[str, typer.Option(help="Its model, by the harness's name for it.")] = "",
    effort: Annotated[str, typer.Option(help="How hard it reasons, by the harness's name for that.")] = "",
    access: Annotated[
        Grant | None, typer.Option(help="What it may do with no dialog. `edit` needs --worktree.")
    ] = None,
    resume: Annotated[
        str,
        typer.Option(
            metavar="ADDRESS|ID",
            help="Reopen this parked session, with no HARNESS or TEXT. Or ask again for this cut-off task.",
        ),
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
        if resume and text is file is None:
            task = "" if MESSAGE_ID.fullmatch(resume) else piped()
        else:
            task = read_message(text, file)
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
        if files := result.get("left_behind"):
            print(display.line(f"It lacks your uncommitted changes to: {', '.join(files)}"))
        for fault in result.get("faults", ()):
            print(display.line(fault))
        if result["attach"]:
            print(f"Open it with: {display.line(result['attach'])}")

    ask(call, show, as_json, name)


@app.command()
def close(
    target: Target,
    remove: Annotated[bool, typer.Option("--remove", help="Remove its worktree, if clean. The branch stays.")] = False,
    name: From = "",
    as_json: AsJson = False,
) -> None:
    """End a session that xmsg started. Its files stay, and it can be resumed."""

    def show(result: shapes.Closed) -> None:
        display.sent(result, name)
        if remove:
            branch = result["branch"]
            print(
                display.line("Closed, and its worktree is removed." + (f" Its work is on {branch}." if branch else ""))
            )
            return
        if result["address"].partition("@")[0].endswith(CONSULTANT_SUFFIX):
            print("Closed. Mail to its address resumes it.")
            return
        print(display.line(f"Closed. Its work stays in {_place(result)}."))
        if files := result.get("uncommitted"):
            print(display.line(f"Not committed: {', '.join(files)}"))
        print(f"Reopen it with: xmsg start --resume {result['address']}")

    ask(lambda client: client.close_session(target, remove=remove), show, as_json, name)


@app.command()
def peek(target: Target, as_json: AsJson = False) -> None:
    """Show the command or question that a session waits on, or else a worker's screen."""

    def show(seen: shapes.Peek) -> None:
        reason = seen.get("reason")
        print(display.line(f"{seen['address']} is {seen['session_status']}" + (f": {reason}" if reason else "")))
        if sight := seen.get("pending") or seen.get("screen"):
            print(f"\n{escape(sight)}\n")
        if "tmux" in seen or "attach" in seen:
            print(f"Open it with: xmsg attach {seen['address']}")

    ask(lambda client: client.peek(target), show, as_json)


@app.command()
def attach(target: Target) -> None:
    """Open a worker in this terminal."""
    with refusals(as_json=False):
        with Client() as client:
            argv = _opening(client.peek(target))
        sys.stdout.flush()
        env = dict(os.environ)
        if "switch-client" not in argv:
            env.pop("TMUX", None)  # or tmux would refuse to run within another server's pane
        try:
            os.execvpe(argv[0], argv, env)
        except OSError as error:
            raise Refusal(Code.UNAVAILABLE, f"{argv[0]} cannot be run: {error.strerror}.", "Put it on PATH.") from None


def _opening(seen: shapes.Peek) -> list[str]:
    if tmux := seen.get("tmux"):
        is_inside = os.environ.get("TMUX", "").rsplit(",", 2)[0] == tmux["socket"]
        return ["tmux", "-S", tmux["socket"], "switch-client" if is_inside else "attach", "-t", f"={tmux['session']}"]
    if command := seen.get("attach"):
        return ["/bin/sh", "-c", command]
    raise Refusal(Code.DENIED, f"xmsg has no terminal of {seen['address']}.", "Go to the window that you opened it in.")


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
    target: Annotated[
        str, typer.Argument(metavar="TARGET|ID", help="A session, or a held message.", autocompletion=complete_target)
    ],
    passes: Annotated[int | None, typer.Argument(metavar="[N]", min=1, help="Default: the setting `passes`.")] = None,
    as_json: AsJson = False,
) -> None:
    """Give a session more passes, also in advance; or let the two parties of a held message talk from now on."""
    if MESSAGE_ID.fullmatch(target.strip().lower()):
        if passes:
            raise typer.BadParameter("a number of passes goes with a session, not with a message's id.")
        ask(lambda client: client.allow_pair(target), _show_pair, as_json)
        return

    def show(result: shapes.Allowed) -> None:
        if result["told"]:
            print(f"They have {result['passes']} more passes. Told to go on: {', '.join(result['told'])}")
        else:
            work = "The work that its next prompt begins" if result.get("next_prompt") else "Its present work"
            print(f"{work} has {result['passes']} more passes.")

    ask(lambda client: client.allow(target, passes), show, as_json)


@app.command()
def revoke(target: Target, as_json: AsJson = False) -> None:
    """Take back each `xmsg allow ID` that let this session talk with another."""

    def show(result: shapes.Revoked) -> None:
        if result["partners"]:
            print(f"Mail between {result['address']} and these can be held again: {', '.join(result['partners'])}")
        else:
            print(f"{result['address']} is in no pair that you have allowed.")

    ask(lambda client: client.revoke(target), show, as_json)


def _show_pair(message: shapes.Record) -> None:
    print(f"{message['from']} and {message['to']} may talk from now on.")


def _place(result: shapes.Worker) -> str:
    branch = result.get("branch")
    return f"{result.get('cwd') or 'its folder'}" + (f", on the branch {branch}" if branch else "")
