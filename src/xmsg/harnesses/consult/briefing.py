"""What a consultant is told before its message."""

from collections.abc import Collection, Iterator, Sequence
from contextlib import suppress
from pathlib import Path

from xmsg.harnesses.consult import git

_INSTRUCTIONS = ("AGENTS.md", "CLAUDE.md", "GEMINI.md", ".github/copilot-instructions.md")
_LONGEST_INSTRUCTIONS = 32 * 1024  # bytes of one file
_ROLE = (
    "You are being consulted. Read what you need, and change nothing. Nobody is watching or can approve anything, so "
    "where something is unclear, say what you assumed. Only your last message is passed on: put the whole answer there."
)


def opening(cwd: Path, top: Path, loaded: Collection[str]) -> str:
    """For the start of a conversation. `loaded` names the project's files that the harness reads by itself."""
    files = dict(_instructions(cwd, top))
    known = {text for file, text in files.items() if file.name in loaded}
    missing = {text: file for file, text in reversed(files.items()) if text not in known}  # each text once
    parts = [f"The project's instructions, from {file}:\n\n{text}" for text, file in reversed(missing.items())]
    return "\n\n".join((_ROLE, *parts))


def elsewhere(cwd: Path) -> str:
    return f"The project is in {cwd}, and your own working folder is empty. Give a full path to read or search there."


def changes(folder: Path) -> str:
    files = "; ".join(f"{name}, {what}" for name, what in git.FILES.items())
    return f"You have no shell. What git says as of this message is in {folder}: {files}."


def history(exchanges: Sequence[tuple[str, str]]) -> str:
    """For a program that cannot resume a conversation, or whose first run was cut off."""
    return "\n\n".join(
        f"An earlier message to you:\n\n{text}\n\n" + (f"Your answer:\n\n{answer}" if answer else "It got no answer.")
        for text, answer in exchanges
    )


def folders(cwd: Path, top: Path) -> list[Path]:
    """From the top of the checkout down."""
    return [folder for folder in (*reversed(cwd.parents), cwd) if folder.is_relative_to(top)]


def _instructions(cwd: Path, top: Path) -> Iterator[tuple[Path, str]]:
    for file in (folder / name for folder in folders(cwd, top) for name in _INSTRUCTIONS):
        with suppress(OSError):
            if file.is_file() and file.resolve().is_relative_to(top):  # a link could lead to the person's keys
                with file.open("rb") as opened:
                    text = opened.read(_LONGEST_INSTRUCTIONS).decode("utf-8-sig", "replace").strip()
                    rest = "\n(The file goes on.)" if opened.read(1) else ""
                if text:
                    yield file, text + rest
