"""The plainest forms of `list` and `send`, which scripts run in loops. They skip typer, which is most of their time."""

from xmsg.cli import display
from xmsg.cli.running import ask, read_text, targets
from xmsg.client.calls import Client


def run(arguments: list[str]) -> bool:
    """False if the arguments are anything else, or could be read in more than one way."""
    as_json = arguments[-1:] == ["--json"]
    match arguments[:-1] if as_json else arguments:
        case ["list"]:
            ask(Client.list, display.listing, as_json)
        case ["send", to, text] if not (to.startswith("-") or text.startswith("-")):
            ask(lambda client: client.send(targets(to), read_text(text)), display.sent, as_json)
        case _:
            return False
    return True
