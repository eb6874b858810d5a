"""`xmsg list`, and what needs the person."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING

from xmsg.cli import columns
from xmsg.cli.columns import cut, pad, styled, width
from xmsg.cli.display import left_out, line, place
from xmsg.core.abbreviations import shared_starts

if TYPE_CHECKING:
    from xmsg.client import shapes

_WIDEST_TARGET = 22  # a longer one, such as a subagent's, gets a line to itself
_LEAST_TITLE = 24
_MOST_NEEDS = 8


def listing(result: shapes.Listing) -> None:
    if result["recipients"]:
        _table(result["recipients"])
    elif "left_out" not in result:
        print("Nobody is there. Open an agent session; if one is open, run `xmsg doctor`.")
    left_out(result)
    if silent := result.get("silent"):
        print(f"No answer from: {', '.join(silent)}")
    if "needs" in result:
        needs(result["needs"])
    elif result.get("stopped"):
        print("Agent traffic is stopped, until the person runs `xmsg resume`.")


def needs(items: Sequence[shapes.Need], most: int | None = _MOST_NEEDS) -> None:
    if not items:
        return
    room, shared = columns.room(), shared_starts(line(one["title"]) for one in items)
    print(styled(f"\nNeeds you ({len(items)}):", "bold"))
    for one in items[:most]:
        title = line(one["title"])
        who = cut(title, room // 2, shared[title]) or one["target"]
        print(*columns.wrap(f"{who}: {line(one['reason'])}", "  ", "    "), sep="\n")
        commands = [line(step["command"]) for step in one["steps"]]
        is_short = width("   ".join(commands)) + 6 <= room
        for command in ["   ".join(commands)] if commands and is_short else commands:
            print(f"      {styled(command, 'cyan')}")
    if more := len(items[most:] if most else ()):
        print(f"  And {more} more, which `xmsg status` shows.")


def _table(recipients: Sequence[shapes.Recipient]) -> None:
    """One line for each where all of them fit, and otherwise the folder on a second line. A reason goes there too."""
    heading = ("TARGET", "HARNESS", "STATUS", "ACCESS", "TITLE", "FOLDER")
    rows = [
        (
            one.get("target", one["address"]),
            one["harness"] or one["kind"],
            one["status"],
            one.get("access", ""),
            _title(one),
            line(place(one)),
        )
        for one in recipients
    ]
    widths = [max(map(width, column)) for column in zip(heading, *rows, strict=True)]
    room = columns.room()
    if sum(widths) + 10 > room:
        widths[0] = max(len(row[0]) for row in (heading, *rows) if len(row[0]) <= _WIDEST_TARGET)
    left = room - sum(widths[:4]) - 8
    has_folders = widths[4] + 2 + widths[5] <= left
    widths[4] = min(widths[4], max(left, _LEAST_TITLE))
    titles, folders = (shared_starts(row[at] for row in rows) for at in (4, 5))
    indent = " " * (widths[0] + 2)

    print(styled("  ".join(map(pad, heading if has_folders else heading[:5], widths)).rstrip(), "bold"))
    for one, (target, harness, status, access, title, folder) in zip(recipients, rows, strict=True):
        below = line(one.get("reason", "")) or ("" if has_folders else folder)
        if len(target) > widths[0]:
            print(target)
            target = below = ""
        cells = (
            pad(target, widths[0]),
            pad(harness, widths[1]),
            columns.state(status, widths[2]),
            pad(access, widths[3]),
        )
        print("  ".join((*cells, pad(cut(title, widths[4], titles[title]), widths[4]), folder * has_folders)).rstrip())
        if below:
            print(indent + styled(cut(below, room - len(indent), folders.get(below, 0)), "dim"))


def _title(one: shapes.Recipient) -> str:
    return line(": ".join(filter(None, (one.get("name"), one["title"]))))
