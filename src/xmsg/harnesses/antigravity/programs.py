"""Antigravity's processes. Only names, flags and folders are looked at here: a token must be handed over."""

import re
from collections.abc import Sequence
from typing import TypeVar, cast

from xmsg.core.messages import Process

T = TypeVar("T")

_OURS = re.compile(r"agy|language_server.*|localharness")
_SHELLS = re.compile(r"(ba|da|z|k|fi)?sh")
_ONE_SHOT_FLAGS = {"-p", "--print", "-print", "--prompt", "-prompt"}


def named(ancestry: Sequence[Process]) -> Process | None:
    """The nearest ancestor with one of Antigravity's names."""
    return next((one for one in ancestry if _OURS.fullmatch(_fact(one, "name", ""))), None)


def runner(ancestry: Sequence[Process]) -> Process | None:
    """What ran this hook or MCP server, whatever it is called."""
    return named(ancestry) or next((one for one in ancestry[1:] if not _SHELLS.fullmatch(_fact(one, "name", ""))), None)


def cwd(process: Process) -> str:
    return _fact(process, "cwd", "")


def is_one_shot(process: Process) -> bool:
    """Asked of the command line alone: the other programs have their token among their arguments."""
    if _fact(process, "name", "") != "agy":
        return False
    return any(word.partition("=")[0] in _ONE_SHOT_FLAGS for word in _fact(process, "cmdline", list[str]()))


def _fact(process: Process, name: str, default: T) -> T:
    import psutil

    try:
        return cast("T", getattr(psutil.Process(process.pid), name)())
    except psutil.Error:
        return default
