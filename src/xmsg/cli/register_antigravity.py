"""register antigravity. Its hook form, `--hook EVENT`, never gets this far: __main__ forwards that itself."""

import os

import typer

from xmsg.cli.options import AsJson
from xmsg.cli.running import ask

app = typer.Typer()


@app.command()
def antigravity(as_json: AsJson = False) -> None:
    """From an Antigravity agent's shell: hand over the address and token that let mail wake it."""
    address, token = os.environ.get("ANTIGRAVITY_LS_ADDRESS"), os.environ.get("ANTIGRAVITY_CSRF_TOKEN")
    ask(
        lambda client: client.call("register", harness="antigravity", address=address, token=token),
        lambda _: print("Registered. Messages can now reach this session while it is idle."),
        as_json,
    )
