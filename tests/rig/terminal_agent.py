"""A terminal agent with no way in but its prompt, which is GNU readline's.

usage: terminal_agent.py LOG [HOOK]

It runs the shell command HOOK, then appends each prompt to LOG as a line of JSON. `DO:FILE` in a prompt runs that
Python file within this process.
"""

import json
import os
import re
import readline
import runpy
import signal
import subprocess
import sys
import termios
from contextlib import suppress


def suspend(*_: object) -> None:
    """A shell does not give a job its terminal's modes back."""
    modes = termios.tcgetattr(0)
    os.kill(os.getpid(), signal.SIGSTOP)
    termios.tcsetattr(0, termios.TCSANOW, modes)
    os.write(1, b"\x1b[?2004hagent> ")


def main(log: str, hook: str = "") -> None:
    readline.parse_and_bind("set enable-bracketed-paste on")
    signal.signal(signal.SIGTSTP, suspend)
    subprocess.run(hook, shell=True, stdin=subprocess.DEVNULL, start_new_session=True, check=True)
    with open(f"{log}.pid", "w") as file:
        file.write(str(os.getpid()))
    while True:
        with suppress(KeyboardInterrupt):
            prompt = input("agent> ")
            with open(log, "a") as file:
                print(json.dumps(prompt), file=file)
            for script in re.findall(r"DO:(\S+)", prompt):
                runpy.run_path(script)


if __name__ == "__main__":
    with suppress(EOFError):
        main(*sys.argv[1:])
