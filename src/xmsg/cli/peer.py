"""`xmsg peer`: pairing this machine with others."""

import os
import sys
from collections.abc import Mapping
from contextlib import suppress
from typing import Annotated, Any

import typer

from xmsg.cli import display
from xmsg.cli.options import AsJson
from xmsg.cli.running import ask, print_json, read_text, refusals

peer_app = typer.Typer(no_args_is_help=True, help="Pair this machine with others.")
app = typer.Typer()
app.add_typer(peer_app, name="peer")

Result = Mapping[str, Any]

# What the command of a link may need from this shell. They are stored with the peer, so none may hold a secret.
_FOR_COMMANDS = (
    *("PATH", "SSH_AUTH_SOCK", "KRB5CCNAME", "KUBECONFIG", "AWS_PROFILE", "CONTAINER_HOST", "CONTAINER_CONNECTION"),
    *("DOCKER_HOST", "DOCKER_CONTEXT", "DOCKER_CONFIG", "DOCKER_CERT_PATH", "DOCKER_TLS_VERIFY"),
)


@peer_app.command()
def card(as_json: AsJson = False) -> None:
    """Print the line that another machine adds. It holds no secret."""
    from xmsg import settings
    from xmsg.federation.addresses import own_card

    with refusals(as_json):
        own = own_card(settings.load())
    if as_json:
        print_json({"card": str(own), "name": own.name, "address": own.address, "key": own.key})
    else:
        print(own)


@peer_app.command()
def add(
    card: Annotated[
        str | None, typer.Argument(help="What `xmsg peer card` prints on the other machine; - reads it from stdin.")
    ] = None,
    via: Annotated[
        str,
        typer.Option(metavar="COMMAND", help='In place of a card: pair over "ssh desk" or "docker exec -i box".'),
    ] = "",
    own: Annotated[
        bool, typer.Option("--own", help="It is another machine of yours: parked mail may move to it.")
    ] = False,
    allow: Annotated[
        list[str] | None,
        typer.Option(
            metavar="WHAT",
            help="Of list,knock,send,reply,urgent. Default: knock,reply; with --own, list,send,reply.",
        ),
    ] = None,
    name: Annotated[str, typer.Option(help="Call it this, and not by the name on its card.")] = "",
    as_json: AsJson = False,
) -> None:
    """Trust another machine. Add it again to change its address or what it may do."""
    if (card is None) == (not via):
        raise typer.BadParameter('give either a card, or a command such as --via "ssh desk".')
    allowed = [word for words in allow for word in words.lower().replace(",", " ").split()] if allow else None

    def show(result: Result) -> None:
        peer = result["peer"]
        print(f"Added {peer['name']}, with the key {peer['key']}.")
        if "knock" in peer["allow"] and "send" not in peer["allow"]:
            print("It cannot list your sessions, and its mail to one waits until you allow it. --allow changes that.")
        if banner := result.get("banner"):
            print(display.line(f"A login script or the like printed this on the link, and it was skipped: {banner}"))
        if result["port"] and not via:
            print(f"This machine takes its peers' connections on TCP port {result['port']}.")
        if peer["reachable"]:
            print("It answers: the two are paired.")
        else:
            print(display.line(f"It does not answer yet: {peer['reason']}"))
            if not via:
                print("If you have not done so, add this machine's card there. `xmsg peer card` prints it.")
        _faults(result)

    with refusals(as_json):
        way = {"via": via, "variables": _variables()} if via else {"card": read_text(card, None)}
    ask(lambda client: client.call("peer_add", **way, name=name, own=own, allow=allowed), show, as_json)


@peer_app.command("list")
def list_peers(as_json: AsJson = False) -> None:
    """Show the peers, and whether each answers."""

    def show(result: Result) -> None:
        if not (peers := result["peers"]):
            print('There are no peers. Add one with `xmsg peer add --via "ssh HOST"`, or by its card.')
        else:
            display.table(("NAME", "STATUS", "OWN", "ALLOW", "QUEUED", "ADDRESS", "KEY"), map(_row, peers))
        for peer in peers:
            if peer["reason"]:
                print(display.line(f"{peer['name']}: {peer['reason']}"))
        _faults(result)

    ask(lambda client: client.call("peer_list"), show, as_json)


@peer_app.command()
def remove(name: Annotated[str, typer.Argument(help="The peer's name.")], as_json: AsJson = False) -> None:
    """Stop trusting a machine, at once."""

    def show(result: Result) -> None:
        peer = result["peer"]
        print(f"Removed {peer['name']}.")
        if peer["queued"]:
            print(f"Messages still open for it: {peer['queued']}. They wait until they expire, or it is added again.")

    ask(lambda client: client.call("peer_remove", name=name), show, as_json)


@peer_app.command()
def pipe() -> None:
    """Be the far end of a link. `peer add --via` runs this there."""
    from xmsg.client import pipe

    pipe.run()


def _variables() -> dict[str, str]:
    variables = {name: os.environ[name] for name in _FOR_COMMANDS if name in os.environ}
    with suppress(OSError):  # the folder has been removed
        variables["PWD"] = os.getcwd()
    return {name: value for name, value in variables.items() if value.isprintable()}


def _row(peer: Result) -> tuple[str, ...]:
    status, own = "up" if peer["reachable"] else "away", "yes" if peer["own"] else "no"
    address = peer.get("via") or peer["address"]
    return peer["name"], status, own, ",".join(peer["allow"]), str(peer["queued"]), address, peer["key"]


def _faults(result: Result) -> None:
    for fault in result["faults"]:
        print(display.line(f"xmsg: {fault}"), file=sys.stderr)
