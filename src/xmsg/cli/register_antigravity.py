"""register antigravity. Its hook form, `--hook EVENT`, never gets this far: __main__ forwards that itself."""

import json
import os
from typing import Annotated

import typer

app = typer.Typer()


@app.command()
def antigravity(as_json: Annotated[bool, typer.Option("--json", help="Print JSON.")] = False) -> None:
    """From an Antigravity agent's shell: hand over the address and token that let mail wake it."""
    from xmsg import Client

    address, token = os.environ.get("ANTIGRAVITY_LS_ADDRESS"), os.environ.get("ANTIGRAVITY_CSRF_TOKEN")
    answer = Client().call("register", harness="antigravity", address=address, token=token)
    typer.echo(json.dumps(answer) if as_json else "Registered. Messages can now reach this session while it is idle.")
