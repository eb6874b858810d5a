"""The programs that this user has open in terminals."""

import os
import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

import psutil

_INTERPRETER = re.compile(r"node|bun|python[\d.]*")


class Open(NamedTuple):
    pid: int
    name: str  # of the program, or of the script that an interpreter runs, without its extension
    cwd: str
    env: dict[str, str]


def in_terminals() -> Iterator[Open]:
    for process in psutil.process_iter():
        with suppress(psutil.Error, OSError):
            if process.uids().real == os.getuid() and process.terminal() and (argv := process.cmdline()):
                yield Open(process.pid, _name(argv), process.cwd(), process.environ())


def _name(argv: Sequence[str]) -> str:
    is_script = _INTERPRETER.fullmatch(Path(argv[0]).name)
    words = [word for word in argv[1:] if not word.startswith("-")] if is_script else []
    return Path(next(iter(words), argv[0])).stem
