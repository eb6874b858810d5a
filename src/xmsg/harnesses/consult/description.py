"""What a harness says of its consultant. Its folder's `consult.py` exports a `Description` as `CONSULTANT`.

The command must be read-only whatever the person's settings allow, and must run nothing that the folder configures,
even where the person trusts it. It must read nothing outside the project, by a link either, since an agent that would
have to ask for that can start it unasked. It takes the prompt on standard input, and never asks a question.
"""

import json
import re
from collections.abc import Awaitable, Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from types import MappingProxyType
from typing import Any, NamedTuple

from xmsg.bus.ports import Launch
from xmsg.core.errors import Code, Json, Refusal
from xmsg.harnesses.records import dig, rows_from
from xmsg.system.launch import Env

CONVERSATION = "<conversation>"  # in `Command.resuming`, the place of the harness's own id
_STRING = r'("[^"\\]*(?:\\.[^"\\]*)*")'
_COMMENT = re.compile(rf"{_STRING}|//[^\n]*|/\*.*?\*/", re.DOTALL)
_TRAILING_COMMA = re.compile(rf"{_STRING}|,(?=\s*[\]}}])")


class Setup(NamedTuple):
    """Where a consultant is about to run."""

    launch: Launch
    home: Path  # the harness's own folder, for the caller's account
    top: Path  # of the checkout; outside git, the folder itself
    scratch: Path  # private, and removed when the consultant has answered
    has_changes: bool  # False outside git

    @property
    def changes(self) -> Path:
        """Will hold the diffs. A harness with no shell must be able to read here, and all of `top`."""
        return self.scratch / "git"

    @property
    def readable(self) -> Env:
        """The variable from which `confine.mjs` learns those two folders."""
        return {"XMSG_READABLE": json.dumps([str(self.top), str(self.changes)])}

    def option(self, flag: str, value: str) -> list[str]:
        return [flag, value] if value else []

    def file(self, name: str, text: str) -> str:
        """Write a file for the harness, and return its path."""
        (self.scratch / name).write_text(text, encoding="utf-8", errors="replace")
        return str(self.scratch / name)


class Command(NamedTuple):
    """No word of it may come from the caller's environment."""

    argv: Sequence[str]
    resuming: Sequence[str] = ()  # what follows `argv` for each message after the first
    ending: Sequence[str] = ()  # what comes last
    env: Env = MappingProxyType({})


class Output(NamedTuple):
    """What one run left."""

    stdout: Path
    scratch: Path

    def rows(self) -> Iterator[Json]:
        return (row for row, _ in rows_from(self.stdout, 0) if row)


@dataclass(slots=True)
class Report:
    """What one run said."""

    answer: str = ""
    conversation: str = ""
    error: str = ""  # the harness's or the provider's words, if the run failed
    http_status: int = 0
    is_unfinished: bool = False  # the model stopped at its output limit
    input_tokens: int = 0  # cached ones included
    output_tokens: int = 0


@dataclass(frozen=True, slots=True, kw_only=True)
class Description:
    harness: str  # also the name of its program
    command: Callable[[Setup], Awaitable[Command]]  # raises Refusal if it cannot be made read-only
    read: Callable[[Output], Report]
    # Given its own folder and some folders of one project: has the person trusted one of those, or used it there?
    knows: Callable[[Path, Sequence[Path]], bool]
    login: str  # what the person does to log in: "run `codex login`"
    has_sandbox: bool = False  # the system confines its shell. A check of commands does not count: git runs programs
    runs_outside: bool = False  # in an empty folder, since no option keeps it from running what its own folder has
    awaits_changes: bool = False  # its tools wait for the diffs, so its first request to the model need not
    instructions: tuple[str, ...] = ()  # the project's files that it loads by itself, under these restrictions
    takes_effort: bool = True
    counts_all_turns: bool = False  # its tokens are the conversation's total
    # Keeps it from acting on parts of a prompt, given its scratch folder.
    disarm: Callable[[str, Path], str] | None = None
    options_for: Callable[[str], Sequence[str]] | None = None  # a prompt, where options can do that with no escaping


def json_in(file: Path) -> Json:
    """A harness's settings; empty if they cannot be read. Several allow comments and trailing commas."""
    with suppress(OSError, ValueError, RecursionError):
        text = file.read_text(encoding="utf-8-sig") if file.is_file() else ""
        if isinstance(found := json.loads(_TRAILING_COMMA.sub(r"\1", _COMMENT.sub(r"\1", text))), dict):
            return found
    return {}


def table(value: Any, *keys: str) -> Json:
    return found if isinstance(found := dig(value, *keys), dict) else {}


def items(value: Any, *keys: str) -> list[Any]:
    return found if isinstance(found := dig(value, *keys), list) else []


def count(value: Any, *keys: str) -> int:
    return found if isinstance(found := dig(value, *keys), int) else 0


def unsafe(label: str, why: str, remedy: str = "Consult another harness.") -> Refusal:
    return Refusal(Code.UNAVAILABLE, f"{label} cannot be made read-only here: {why}.", remedy)
