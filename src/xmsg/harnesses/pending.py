"""The tool calls at which a session sits, as `xmsg peek` shows them."""

import json
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any, NamedTuple

from xmsg.core.errors import Json
from xmsg.harnesses.records import end_of, rows_backwards

_REACH = 4 * 1024 * 1024  # bytes from the record's end


class Call(NamedTuple):
    id: str
    tool: str
    arguments: Any


class Result(NamedTuple):
    call_id: str


class TurnBegan(NamedTuple):
    pass


Step = Call | Result | TurnBegan


def unanswered(record: Path, steps_of: Callable[[Json], Iterable[Step]]) -> str:
    """The calls of the last turn that have no result, oldest first. No argument is left out: any may matter."""
    answered: set[str] = set()
    calls: list[Call] = []
    steps = (step for row in rows_backwards(record, end_of(record) - _REACH) for step in steps_of(row))
    for step in steps:
        if isinstance(step, TurnBegan):
            break
        if isinstance(step, Result):
            answered.add(step.call_id)
        elif step.id not in answered:
            calls.append(step)
    return "\n\n".join(map(_shown, reversed(calls)))


def _shown(call: Call) -> str:
    if not isinstance(call.arguments, dict):
        return f"{call.tool}\n  {_text(call.arguments)}"
    return "\n".join([call.tool, *(f"  {name}: {_text(value)}" for name, value in call.arguments.items())])


def _text(value: Any) -> str:
    text = value if isinstance(value, str) else json.dumps(value, ensure_ascii=False, indent=2)
    return text.replace("\n", "\n    ")
