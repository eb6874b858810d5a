"""What kind of Codex process holds a thread. Its command line tells; the rollout only says what *began* the thread."""

import os
from collections.abc import Sequence
from enum import Enum, auto
from typing import NamedTuple

from xmsg.core.messages import Process

_ONE_SHOT_COMMANDS = ("exec", "e", "review")
_OPTIONS_WITH_VALUES = (
    "-a", "--ask-for-approval", "-C", "--cd", "-c", "--config", "-i", "--image", "-m", "--model", "-p", "--profile",
    "-s", "--sandbox", "--add-dir", "--disable", "--enable", "--local-provider",
)  # fmt: skip


class Mode(Enum):
    SHARED = auto()  # the server that terminals share
    ALONE = auto()  # a terminal with --no-daemon or -c, or an editor's own server
    ONE_SHOT = auto()


class Holder(NamedTuple):
    process: Process
    mode: Mode
    program: str
    cwd: str


def mode_of(argv: Sequence[str]) -> Mode:
    words = iter(argv[1:])
    for word in words:
        if word in _OPTIONS_WITH_VALUES:
            next(words, None)
        elif word in _ONE_SHOT_COMMANDS:
            return Mode.ONE_SHOT
        elif word == "app-server":
            return Mode.SHARED if {"--managed-daemon", "unix://", "--listen=unix://"} & set(words) else Mode.ALONE
        elif word == "--" or not word.startswith("-"):
            break
    return Mode.ALONE


def describe(process: Process) -> Holder | None:
    """None if it has gone, or is another user's."""
    import psutil

    try:
        found = psutil.Process(process.pid)
        return Holder(process, mode_of(found.cmdline()), found.exe(), found.cwd())
    except (psutil.Error, OSError):
        return None


def nearest_one_shot(ancestry: Sequence[Process]) -> Holder | None:
    for holder in filter(None, map(describe, ancestry)):
        if holder.mode is Mode.ONE_SHOT and "codex" in os.path.basename(holder.program):
            return holder
    return None
