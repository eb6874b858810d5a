"""The text of a message, with the input that was piped or redirected to the command."""

import select
import sys

from xmsg.cli.running import read_text
from xmsg.core.errors import Code, Refusal
from xmsg.system import stdin
from xmsg.system.stdin import Input

_SILENCE = 3  # seconds of waiting for input, after which the person is told


def read_message(text: str | None, file: str | None) -> str:
    """Standard input is the message if nothing else is given, and follows it with `--file -` or if it is piped."""
    if text == "-" or (text is None and file in (None, "-")):
        return read_text(text, file)
    if file == "-":
        return _joined(read_text(text), read_text(None))
    return _joined(read_text(text, file), piped())


def piped() -> str:
    """The command's own input, however slowly it comes. Reading inherited input would take it from a shell's loop."""
    match stdin.whose():
        case Input.OWN:
            if not select.select([0], [], [], _SILENCE)[0]:
                print("xmsg: waiting for the end of standard input. To send none, add `< /dev/null`.", file=sys.stderr)
            return read_text(None)
        case Input.UNCLEAR:
            detail = "xmsg cannot tell whether standard input is meant for this command."
            raise Refusal(Code.BAD_REQUEST, detail, "Add `--file -` to send it, or `< /dev/null` to leave it.")
        case Input.INHERITED if stdin.has_unread():
            print("xmsg: inherited standard input was not sent. To send it too, add `--file -`.", file=sys.stderr)
    return ""


def _joined(*parts: str) -> str:
    return "\n\n".join(filter(None, parts))
