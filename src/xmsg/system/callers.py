"""What the process table tells of a caller that is no known agent."""

import os
import re
import sys
from collections.abc import Sequence
from functools import lru_cache
from pathlib import Path

from xmsg.core.messages import Process
from xmsg.system import terminals

_XMSG = re.compile(r"\.*xmsg(-wrapped_*)*")  # Nix wraps it
_RUNS_A_COMMAND = re.compile(r"-[a-z]*c[a-z]*|--command(=.*)?", re.DOTALL)
_SHELLS = frozenset({"sh", "ash", "bash", "dash", "zsh", "ksh", "mksh", "csh", "tcsh", "fish", "nu", "elvish", "pwsh"})
_LOGINS = frozenset({"login", "su", "sudo", "doas"})


def is_foreign(ancestry: Sequence[Process]) -> bool:
    """Whether the caller is in another pid namespace, as in a container. The kernel hides some such callers."""
    return not ancestry or (sys.platform == "linux" and _is_nested(ancestry[0]))


@lru_cache(maxsize=1024)
def _is_nested(process: Process) -> bool:
    try:
        status = Path(f"/proc/{process.pid}/status").read_bytes()
    except (FileNotFoundError, ProcessLookupError):  # it ended before its first call was read, so nothing shows
        return True
    # NSpid has one pid for each namespace, from this one down to the caller's.
    return any(len(line.split()) > 2 for line in status.splitlines() if line.startswith(b"NSpid:"))


@lru_cache(maxsize=1024)
def is_person(ancestry: tuple[Process, ...]) -> bool:
    """Whether the caller is the HUD, or xmsg's command as typed at a shell's prompt. In doubt it is not.

    A terminal alone proves nothing, since an agent that xmsg does not know runs its commands in one of its own making.
    But such an agent has a terminal itself, which tmux's server, sshd and terminal emulators do not.
    """
    try:
        caller, parent, *_ = ancestry
        if (arguments := _arguments_to_xmsg(caller)) is None:
            return False
        if arguments[:1] in (["hud"], ["demo"]):
            return True
        is_job = os.getpgid(caller.pid) != os.getpgid(parent.pid)  # a script keeps its commands in its own group
        if not (is_job and terminals.of(caller.pid) and _is_prompt(parent)):
            return False
        names = {_describe(process)[0] for process in ancestry[2:] if terminals.of(process.pid)}
        return names <= _SHELLS | _LOGINS
    except (OSError, LookupError, ValueError):  # a process has ended meanwhile
        return False


def _arguments_to_xmsg(process: Process) -> list[str] | None:
    """None if it is another program. Python and its options may come first."""
    _, words = _describe(process)
    for index, word in enumerate(words):
        if _XMSG.fullmatch(os.path.basename(word)):
            return words[index + 1 :]
        if index and not word.startswith("-"):
            break
    return None


def _is_prompt(process: Process) -> bool:
    name, words = _describe(process)
    return name in _SHELLS and not any(map(_RUNS_A_COMMAND.fullmatch, words[1:]))


def _describe(process: Process) -> tuple[str, list[str]]:
    """Its name and its command line. That of another user's process, such as `login`, may be hidden."""
    import psutil

    try:
        found = psutil.Process(process.pid).as_dict(["name", "cmdline"])
    except psutil.Error as error:
        raise ProcessLookupError(process.pid) from error
    return found["name"], found["cmdline"] or []
