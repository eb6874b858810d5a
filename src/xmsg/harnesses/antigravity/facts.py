"""What Antigravity is like, where it keeps things, and its processes. No token is read from those."""

import re
import sqlite3
from collections.abc import Sequence
from contextlib import closing
from pathlib import Path
from typing import TypeVar, cast

from xmsg.core.harness import Harness
from xmsg.core.messages import Process

ANTIGRAVITY = Harness(
    name="antigravity",
    label="Antigravity",
    programs=("agy",),
    frames=("<SYSTEM_MESSAGE", "<USER_REQUEST", "<ADDITIONAL_METADATA", "<EPHEMERAL_MESSAGE", "[Message] timestamp"),
    max_bytes=48_000,  # it cuts a message at 48 KiB, of which its own wrapper takes about 300 bytes
    result_chars=3500,  # a result of more than 4 KB goes to a file, and the model gets only its name
)
T = TypeVar("T")

_OURS = re.compile(r"agy|language_server.*|localharness")
_SHELLS = re.compile(r"(ba|da|z|k|fi)?sh")
_ONE_SHOT_FLAGS = {"-p", "--print", "-print", "--prompt", "-prompt"}


def home() -> Path:
    return Path.home() / ".gemini"


def apps() -> list[Path]:
    """The folders of the command line, the desktop app and the IDE."""
    return [home() / name for name in ("antigravity-cli", "antigravity", "antigravity-ide")]


def presence() -> list[Path]:
    return [app / "presence" for app in apps()]


def brain(conversation: str) -> Path | None:
    """The folder of a conversation, if it has one yet."""
    return next((folder for app in apps() if (folder := app / "brain" / conversation).is_dir()), None)


def title(folder: Path) -> str:
    """The title of the conversation in this folder; empty if it cannot be read this instant."""
    database = folder.parent.parent / "conversation_summaries.db"
    try:
        with closing(sqlite3.connect(f"{database.as_uri()}?mode=ro", uri=True, timeout=0)) as summaries:
            query = "SELECT title FROM conversation_summaries WHERE conversation_id = ?"
            row = summaries.execute(query, (folder.name,)).fetchone()
    except sqlite3.Error:
        return ""
    return row[0] if row and isinstance(row[0], str) else ""


def nearest_process(ancestry: Sequence[Process]) -> Process | None:
    """The nearest ancestor with one of Antigravity's names."""
    return next((one for one in ancestry if _OURS.fullmatch(_fact(one, "name", ""))), None)


def runner(ancestry: Sequence[Process]) -> Process | None:
    """What ran this hook or MCP server, whatever it is called."""
    found = nearest_process(ancestry)
    return found or next((one for one in ancestry[1:] if not _SHELLS.fullmatch(_fact(one, "name", ""))), None)


def cwd(process: Process) -> str:
    return _fact(process, "cwd", "")


def is_one_shot(arguments: Sequence[str]) -> bool:
    return not _ONE_SHOT_FLAGS.isdisjoint(word.partition("=")[0] for word in arguments)


def arguments(process: Process) -> list[str]:
    """Asked of the command line alone: the other programs have their token among their arguments."""
    return _fact(process, "cmdline", list[str]()) if _fact(process, "name", "") == "agy" else []


def _fact(process: Process, name: str, default: T) -> T:
    import psutil

    try:
        return cast("T", getattr(psutil.Process(process.pid), name)())
    except psutil.Error:
        return default
