"""What a worker's pane runs first, as a script. It becomes the program that the daemon names through a pipe.

A pane inherits the tmux server's environment, and tmux takes variables only as arguments, which every user can read.
The pipe also holds the program back until the daemon has stored the pane: if the daemon dies first, nothing runs.
"""

import json
import os
import signal
import sys

_PATIENCE = 60  # seconds
_OF_THE_PANE = ("TERM", "TERM_PROGRAM", "TERM_PROGRAM_VERSION", "TMUX", "TMUX_PANE")


def main(pipe: str) -> None:
    signal.signal(signal.SIGALRM, lambda *_: sys.exit("xmsg did not say what to run"))
    signal.alarm(_PATIENCE)
    try:
        with open(pipe, "rb") as opened:
            order = json.load(opened)
    finally:
        os.unlink(pipe)
    signal.alarm(0)
    for ignored_by_python in (signal.SIGPIPE, signal.SIGXFSZ):
        signal.signal(ignored_by_python, signal.SIG_DFL)
    env = order["env"] | {name: os.environ[name] for name in _OF_THE_PANE if name in os.environ}
    try:
        os.chdir(order["cwd"])
        os.execve(order["argv"][0], order["argv"], env)
    except OSError as error:
        sys.exit(str(error))


if __name__ == "__main__":
    main(sys.argv[1])
