"""`list` and `send`, which scripts run in loops, without typer: importing it would be most of their time.

Only well-formed arguments are read here. Help, mistakes and anything unusual are left to typer, which explains them or
ends in the same two functions.
"""

import getopt

from xmsg.cli import display
from xmsg.cli.running import ask, read_text, targets

_OPTIONS = {  # as getopt has them: with "=" if it takes a value
    "list": ["harness=", "node=", "parked", "from=", "json"],
    "send": ["file=", "wait=", "fyi", "from=", "key=", "json"],
}


def list_(query: str, harness: str, node: str, parked: bool, name: str, as_json: bool) -> None:
    ask(lambda client: client.list(query, harness=harness, node=node, parked=parked), display.listing, as_json, name)


def send(
    to: str, text: str | None, file: str | None, wait: float, fyi: bool, name: str, key: str, as_json: bool
) -> None:
    ask(
        lambda client: client.send(targets(to), read_text(text, file), wait=wait, fyi=fyi, key=key),
        display.sent,
        as_json,
        name,
    )


def run(arguments: list[str]) -> bool:
    """False, with nothing done, if the arguments are for typer."""
    words, given = _read(arguments)
    name, as_json, wait = given.get("--from", ""), "--json" in given, given.get("--wait", "0")
    match words:
        case ["list", *query] if len(query) <= 1:
            harness, node = given.get("--harness", ""), given.get("--node", "")
            list_("".join(query), harness, node, "--parked" in given, name, as_json)
        case ["send", to, *texts] if len(texts) <= 1 and wait.replace(".", "", 1).isdecimal():
            text, key = texts[0] if texts else None, given.get("--key", "")
            send(to, text, given.get("--file"), float(wait), "--fyi" in given, name, key, as_json)
        case _:
            return False
    return True


def _read(arguments: list[str]) -> tuple[list[str], dict[str, str]]:
    """The words and the options; neither if they could be read in more than one way."""
    try:
        options, words = getopt.gnu_getopt(arguments, "", _OPTIONS[arguments[0]])
    except (getopt.GetoptError, LookupError):
        return [], {}
    names = {f"--{option.rstrip('=')}" for option in _OPTIONS[arguments[0]]}
    is_spelt_out = all(one.partition("=")[0] in names for one in arguments if one.startswith("--"))  # as typer needs
    # Under POSIXLY_CORRECT, getopt stops at the first word.
    is_all_read = not any(word.startswith("-") and word != "-" for word in words)
    return (words, dict(options)) if is_spelt_out and is_all_read else ([], {})
