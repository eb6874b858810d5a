"""Finding a transcript, `projects/<folder>/<session id>.jsonl`, among any number of folders.

It is nearly always in the folder that is named after the session's cwd. But it stays where the conversation began, and
people move and copy these folders. Only a search of them all finds it then, so that is rare, and runs in a thread.
"""

import asyncio
import math
import os
import re
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path

from xmsg.system import processes

_MISS_HOLDS_FOR = 60.0  # seconds
_REMEMBERED = 2048  # conversations


@dataclass(slots=True)
class _Search:
    copies: Sequence[Path] = ()
    ended_at: float = -math.inf


@lru_cache(maxsize=_REMEMBERED)
def _last_search(_home: Path, _conversation: str) -> _Search:
    return _Search()


@lru_cache(maxsize=_REMEMBERED)
def expected(home: Path, conversation: str, cwd: str) -> Path:
    return home / "projects" / re.sub(r"[^A-Za-z0-9]", "-", cwd[:200]) / f"{conversation}.jsonl"


def copies(home: Path, conversation: str) -> Sequence[Path]:
    """What the last search found, the last written first."""
    return _last_search(home, conversation).copies


def find(home: Path, conversation: str, cwd: str) -> Path | None:
    """Without a search. There is none before the first turn."""
    return next(filter(os.path.exists, (expected(home, conversation, cwd), *copies(home, conversation))), None)


async def locate(home: Path, conversation: str, cwd: str) -> Path | None:
    """With a search if need be, unless one has lately found nothing."""
    if found := find(home, conversation, cwd):
        return found
    last = _last_search(home, conversation)
    if last.copies or processes.uptime() > last.ended_at + _MISS_HOLDS_FOR:
        await search(home, conversation)
    return find(home, conversation, cwd)


async def search(home: Path, conversation: str) -> Sequence[Path]:
    def look_everywhere(result: _Search) -> None:  # keeps its result even if the caller has stopped waiting
        projects, found = str(home / "projects"), []
        with suppress(OSError):
            files = (f"{projects}/{folder}/{conversation}.jsonl" for folder in os.listdir(projects))
            found = [Path(file) for file in files if os.access(file, os.F_OK)]
        result.copies, result.ended_at = sorted(found, key=written_at, reverse=True), processes.uptime()

    await asyncio.to_thread(look_everywhere, result := _last_search(home, conversation))
    return result.copies


def of_child(transcript: Path, child: str) -> Path:
    """The transcript of this subagent, if one is named."""
    return transcript.with_suffix("") / "subagents" / f"agent-{child}.jsonl" if child else transcript


def written_at(file: Path) -> float:
    with suppress(OSError):
        return file.stat().st_mtime
    return 0
