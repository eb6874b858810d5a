"""The small files beside a session's inbox socket, through which its hooks and the daemon tell each other things.

A start of Python takes longer than a whole delivery. So the hooks in install.toml write or test these files in the
shell, and run xmsg only when there is something for it to do.
"""

from collections.abc import Iterable
from contextlib import suppress
from enum import StrEnum
from pathlib import Path


class Sign(StrEnum):
    NOTES = "notes"  # it exists while notes wait for the next prompt
    TO_VET = "vet"  # see vetting.py
    MAIN_MODES = "main"  # a line for each tool call that could reach xmsg, with its permission mode
    SUBAGENT_MODES = "subagent"  # the same for the calls of all its subagents

    def beside(self, socket: str) -> Path:
        return Path(f"{socket}.xmsg-{self}")


def remove(sign: Path) -> None:
    with suppress(OSError):
        sign.unlink()


def sweep(folders: Iterable[str]) -> None:
    """Remove those of the sessions that have ended."""
    for folder in folders:
        with suppress(OSError):
            for sign in Path(folder).glob("*.sock.xmsg-*"):
                if not sign.with_suffix("").exists():
                    remove(sign)
