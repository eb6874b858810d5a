"""Which process on a terminal is the agent. Shells only ever start one: a message typed into a shell would run."""

import os
from collections.abc import Collection, Iterable, Iterator
from contextlib import suppress

import psutil

from xmsg.system import terminals

GONE = (psutil.Error, OSError)  # what a look at a process raises if it has just ended

_SHELLS = {"ash", "bash", "csh", "dash", "elvish", "fish", "ksh", "mksh", "nu", "pwsh", "sh", "tcsh", "xonsh", "zsh"}
_INTERPRETERS = ("bun", "deno", "node", "python")


def names(process: psutil.Process) -> list[str]:
    """What a process goes by: its executable, its first argument, and the script if it is an interpreter."""
    argv = process.cmdline()
    found = [_bare(word) for word in (process.name(), *argv[:1])]
    if "-c" not in argv[1:2] and any(name in _SHELLS or name.startswith(_INTERPRETERS) for name in found):
        found += [_bare(word) for word in argv[1:] if not word.startswith("-")][:1]
    return list(filter(None, found))


def _bare(path: str) -> str:
    """A login shell is -bash, and Nix runs claude as .claude-wrapped."""
    return os.path.basename(path).lstrip("-.").removesuffix("-wrapped").partition(".")[0].lower()


def is_shell(process: psutil.Process) -> bool:
    return not _SHELLS.isdisjoint(names(process))


def family(pid: int) -> list[psutil.Process]:
    """A process and those of its descendants that have a terminal, which an agent's own tools mostly lack."""
    found = []
    with suppress(*GONE):
        found.append(root := psutil.Process(pid))
        for child in root.children(recursive=True):
            with suppress(*GONE):
                if terminals.of(child.pid):
                    found.append(child)
    return found


def agent_under(pid: int) -> psutil.Process | None:
    """The program that this process is, or that it is a shell script for. None if it is a shell with a prompt."""
    with suppress(*GONE):
        process = psutil.Process(pid)
        while is_shell(process):
            children = [child for child in process.children() if os.getpgid(child.pid) == os.getpgid(pid)]
            if not children or all(word.startswith("-") for word in process.cmdline()[1:]):
                return None
            process = max(children, key=lambda child: (child.create_time(), child.pid))
        return process
    return None


def agent_above(ancestry: Iterable[int]) -> psutil.Process | None:
    """The agent that ran the first of these processes, each of which is the child of the next.

    It is the outermost program of the job, because a hook may be a script in any language.
    """
    agent = None
    with suppress(*GONE):
        for process in _job(ancestry):
            if agent and terminals.of(agent.pid) != terminals.of(process.pid):
                break
            if not is_shell(process):
                agent = process
    return agent


def named_above(ancestry: Iterable[int], programs: Collection[str]) -> list[psutil.Process]:
    """The nearest of these processes to go by one of those names, and then its launchers that go by one too."""
    found = []
    for pid in ancestry:
        with suppress(*GONE):
            if not set(programs).isdisjoint(names(process := psutil.Process(pid))):
                found.append(process)
            elif found:
                break
    return found


def _job(ancestry: Iterable[int]) -> Iterator[psutil.Process]:
    """The ancestors that have a terminal, up to the person's shell: the one that gave its child a process group."""
    pids = list(ancestry)
    for child, process in zip(pids, map(psutil.Process, pids[1:]), strict=False):
        if process.uids().real != os.getuid():
            return
        if terminals.of(process.pid):
            in_session = os.getsid(child) == os.getsid(process.pid)
            if in_session and os.getpgid(child) != os.getpgid(process.pid) and is_shell(process):
                return
            yield process
