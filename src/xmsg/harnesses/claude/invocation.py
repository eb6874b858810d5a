"""What a Claude Code process's command line says, where its registry entry does not."""

from collections.abc import Sequence
from functools import lru_cache
from itertools import dropwhile, pairwise, takewhile
from typing import NamedTuple

import psutil

from xmsg.core.messages import Process

# Programs on the SDK that can take a turn which they did not ask for. Any other takes its result for the next prompt's.
_LONG_LIVED_HOSTS = ("claude-agent-acp",)


class Invocation(NamedTuple):
    options: tuple[str, ...] = ()  # with `--name=value` as two words
    host: tuple[str, ...] = ()  # its parent's program, and the script that this runs

    def values(self, option: str) -> list[str]:
        after = list(dropwhile(lambda word: word != option, self.options))[1:]
        return list(takewhile(lambda word: not word.startswith("-"), after))

    def is_one_shot(self, entrypoint: str) -> bool:
        """The entrypoint alone does not tell, since `claude -p` in an editor's session inherits the editor's."""
        if not self.values("--input-format") and {"-p", "--print"}.intersection(self.options):
            return True
        has_long_lived_host = any(name in word for name in _LONG_LIVED_HOSTS for word in self.host)
        return entrypoint.startswith("sdk-") and not has_long_lived_host


def command_under(process: Process, ancestry: Sequence[Process]) -> str:
    """The command line of its child among these. For a shell that runs a tool's command, that holds the command."""
    child = next((child for child, parent in pairwise(ancestry) if parent == process), None)
    try:
        return " ".join(psutil.Process(child.pid).cmdline()) if child else ""
    except psutil.Error:
        return ""


@lru_cache(maxsize=2048)
def of(process: Process) -> Invocation:
    try:
        claude = psutil.Process(process.pid)
        words = takewhile(lambda word: word != "--", claude.cmdline()[1:])
        options = tuple(part for word in words for part in (word.split("=", 1) if word.startswith("--") else [word]))
        parent = claude.parent()
        return Invocation(options, tuple(parent.cmdline()[:2]) if parent else ())
    except psutil.Error:
        return Invocation()
