"""How a command runs: reading its text, making its call, and printing the result or the refusal."""

import json
import sys
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from typing import Any, TypeVar

from xmsg.client.calls import TIMEOUT, Client
from xmsg.client.errors import NoDaemon, Refused
from xmsg.client.text import decode
from xmsg.core.errors import Code, Refusal
from xmsg.core.escaping import escape

R = TypeVar("R", bound=Mapping[str, Any])

REFUSED, BAD_USAGE, NO_DAEMON, NO_ANSWER = 1, 2, 3, 4  # exit statuses
_LONGEST_INPUT = 4 * 1024 * 1024  # bytes: more than any setting allows, in any encoding


@contextmanager
def refusals(as_json: bool) -> Iterator[None]:
    """Turns a refusal into its words and its exit status."""
    try:
        yield
    except (Refused, Refusal) as error:
        frame = error.frame if isinstance(error, Refused) else error.frame()
        if as_json:
            print_json(frame)
        else:
            print(escape(f"xmsg: {frame['error']}: {frame['detail']}\n{frame['remedy']}"), file=sys.stderr)
        raise SystemExit(NO_DAEMON if isinstance(error, NoDaemon) else REFUSED) from None


def ask(
    call: Callable[[Client], R], show: Callable[[R], None], as_json: bool, name: str = "", timeout: float = TIMEOUT
) -> None:
    """Make one call and print its result. Mail in it counts as delivered only once it is printed."""
    with refusals(as_json), Client(name, timeout=timeout) as client, client.acking_afterwards():
        result = call(client)
        (print_json if as_json else show)(result)
        sys.stdout.flush()
    if "ended" in result and "replies" in result and not _is_answered(result):
        raise SystemExit(NO_ANSWER)


def _is_answered(waited: Mapping[str, Any]) -> bool:
    """Whether each request has an answer, with words that could be read."""
    has_words = all(answer["text"] is not None for answer in waited["replies"])
    return has_words and all(request["state"] == "answered" for request in waited["messages"])


def print_json(value: Mapping[str, Any]) -> None:
    """In ASCII, so that no control character reaches a terminal."""
    print(json.dumps(value), flush=True)


def read_text(text: str | None, file: str | None = None) -> str:
    """From the argument, the file or else standard input, for which `-` also stands."""
    if text is not None and file is not None:
        print("xmsg: give the text or --file, not both.", file=sys.stderr)
        raise SystemExit(BAD_USAGE)
    if text is None and file is None and sys.stdin.isatty():
        print("Type the text, then Ctrl-D on a line of its own.", file=sys.stderr)
    path = None if file == "-" else file
    source = "standard input" if path is None else repr(path)
    try:
        if text is not None and text != "-":
            source = "the text"
            return decode(text.encode(errors="surrogateescape"))
        with sys.stdin.buffer if path is None else open(path, "rb") as opened:
            data = opened.read(_LONGEST_INPUT + 1)
        if len(data) > _LONGEST_INPUT:
            raise Refusal(Code.TOO_LARGE, f"{source} is over {_LONGEST_INPUT} bytes.", "Send the file's path instead.")
        return decode(data)
    except (OSError, ValueError) as error:
        cause = error.strerror if isinstance(error, OSError) else error
        raise Refusal(Code.BAD_REQUEST, f"Cannot read {source}: {cause}.", "Correct that, and send again.") from None


def targets(to: str) -> list[str]:
    return [word for word in to.split(",") if word.strip()] or [to]
