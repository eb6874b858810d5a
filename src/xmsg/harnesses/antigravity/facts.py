"""What Antigravity is like, and where it keeps things."""

import sqlite3
from contextlib import closing
from pathlib import Path

from xmsg.core.harness import Harness

ANTIGRAVITY = Harness(
    name="antigravity",
    label="Antigravity",
    programs=("agy",),
    frames=("<SYSTEM_MESSAGE", "<USER_REQUEST", "<ADDITIONAL_METADATA", "<EPHEMERAL_MESSAGE", "[Message] timestamp"),
    max_bytes=48_000,  # it cuts a message at 48 KiB, of which its own wrapper takes about 300 bytes
    result_chars=3500,  # a result of more than 4 KB goes to a file, and the model gets only its name
)


def home() -> Path:
    return Path.home() / ".gemini"


def apps() -> list[Path]:
    """The folders of the command line, the desktop app and the IDE."""
    return [home() / name for name in ("antigravity-cli", "antigravity", "antigravity-ide")]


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
