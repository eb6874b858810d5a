"""`list`, `send` and `ask`, which scripts run in loops, without typer: importing it would be most of their time.

Only well-formed arguments are read here. Help, mistakes and anything unusual are left to typer, which explains them or
ends in the same functions.
"""

import getopt
import sys

from xmsg.cli import display, listing
from xmsg.cli.piped import read_message
from xmsg.cli.running import NO_ANSWER, ask, print_json, refusals, targets
from xmsg.client.calls import ASK_WAIT, Client

_OPTIONS = {  # as getopt has them: with "=" if it takes a value
    "list": ["harness=", "node=", "parked", "everywhere", "from=", "json"],
    "send": ["file=", "wait=", "fyi", "quiet", "urgent", "everywhere", "from=", "key=", "json"],
    "ask": ["file=", "wait=", "fresh", "model=", "effort=", "from=", "key=", "json"],
}


def list_(query: str, harness: str, node: str, parked: bool, everywhere: bool, name: str, as_json: bool) -> None:
    ask(
        lambda client: client.list(query, harness=harness, node=node, parked=parked, everywhere=everywhere),
        listing.listing,
        as_json,
        name,
    )


def send(
    to: str,
    text: str | None,
    file: str | None,
    wait: float,
    fyi: bool,
    quiet: bool,
    urgent: bool,
    everywhere: bool,
    name: str,
    key: str,
    as_json: bool,
) -> None:
    manner = {"fyi": fyi, "quiet": quiet, "urgent": urgent, "everywhere": everywhere}
    ask(
        lambda client: client.send(targets(to), read_message(text, file), wait=wait, key=key, **manner),
        lambda result: display.sent(result, name),
        as_json,
        name,
    )


def ask_(
    to: str,
    text: str | None,
    file: str | None,
    wait: float,
    fresh: bool,
    model: str,
    effort: str,
    name: str,
    key: str,
    as_json: bool,
) -> None:
    with refusals(as_json), Client(name) as client, client.acking_afterwards():
        words = read_message(text, file)
        with display.waiting(", ".join(targets(to))):
            asked = client.ask(targets(to), words, wait=wait, fresh=fresh, model=model, effort=effort, key=key)
        if as_json:
            print_json(asked)
        else:
            display.asked(asked, name)
        sys.stdout.flush()
    if asked["answer"] is None or any(one["answer"] is None for one in asked["messages"]):
        raise SystemExit(NO_ANSWER)


def run(arguments: list[str]) -> bool:
    """False, with nothing done, if the arguments are for typer."""
    words, given = _read(arguments)
    name, as_json, key, file = given.get("--from", ""), "--json" in given, given.get("--key", ""), given.get("--file")
    everywhere = "--everywhere" in given
    wait = given.get("--wait", str(ASK_WAIT) if words[:1] == ["ask"] else "0")
    if not wait.replace(".", "", 1).isdecimal():
        return False
    match words:
        case ["list", *query] if len(query) <= 1:
            harness, node = given.get("--harness", ""), given.get("--node", "")
            list_("".join(query), harness, node, "--parked" in given, everywhere, name, as_json)
        case ["send", to, *texts] if len(texts) <= 1:
            manner = "--fyi" in given, "--quiet" in given, "--urgent" in given, everywhere
            send(to, texts[0] if texts else None, file, float(wait), *manner, name, key, as_json)
        case ["ask", to, *texts] if len(texts) <= 1:
            fresh, model, effort = "--fresh" in given, given.get("--model", ""), given.get("--effort", "")
            ask_(to, texts[0] if texts else None, file, float(wait), fresh, model, effort, name, key, as_json)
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
