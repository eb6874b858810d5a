"""Where every command for people begins and ends."""

import io
import os
import sys

from xmsg.cli import shortcuts


def run(arguments: list[str]) -> None:
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # a terminal that is not UTF-8 must not lose a message
    try:
        if not shortcuts.run(arguments):
            from xmsg.cli.main import build

            build(only="".join(arguments[:1]))(arguments, prog_name="xmsg")
    except KeyboardInterrupt:
        sys.exit(130)  # as a shell reports it
    except OSError as error:  # such as standard output on a full disk
        if not isinstance(error, BrokenPipeError):
            print(f"xmsg: {error}\nCorrect that, and run the command again.", file=sys.stderr)
        os._exit(1)  # a normal exit would try to flush that output again
