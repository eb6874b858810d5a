"""Results, for people. Whatever an agent wrote is escaped on its way to the terminal."""

from __future__ import annotations

import os
import sys
import time
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, redirect_stdout
from datetime import datetime
from typing import TYPE_CHECKING

from xmsg.client.text import waiting_for
from xmsg.core.escaping import escape

if TYPE_CHECKING:
    from xmsg.client import shapes

_ENDINGS = {
    "timeout": "No answer yet.",
    "turn_ended": "The receiver's turn ended with no answer.",
    "deadlock": "The receiver is waiting for you, so waiting for it would never end.",
    "held": "The message is held until a person acts.",
    "exited": "The receiver is not running. It gets waiting mail when it is resumed.",
    "failed": "The message was not delivered.",
    "stopped": "Agent traffic is stopped.",
}


def line(text: str) -> str:
    return " ".join(escape(text).split())


def table(headings: Sequence[str], rows: Iterable[Sequence[str]]) -> None:
    """The first column is for copying, so it is never cut or wrapped."""
    cells = [[line(cell) for cell in row] for row in rows]
    if not sys.stdout.isatty():
        widths = [max(map(len, column)) for column in zip(headings, *cells, strict=True)]
        for row in (headings, *cells):
            print("  ".join(map(str.ljust, row, widths)).rstrip())
        return
    from rich.console import Console
    from rich.table import Column, Table
    from rich.text import Text

    whole = {0, *(index for index, heading in enumerate(headings) if heading in ("STATUS", "STATE"))}
    columns = (Column(name, no_wrap=index in whole, overflow="fold") for index, name in enumerate(headings))
    grid = Table(*columns, box=None, pad_edge=False)
    for row in cells:
        grid.add_row(*map(Text, row))
    Console().print(grid)


def identity(one: shapes.Identity) -> None:
    kind = one["harness"] or one["kind"]
    _fields({"address": one["address"], "harness": kind, "title": one["title"], "folder": place(one)})


def sent(result: shapes.Sent, name: str = "") -> None:
    if result.get("stopped"):
        print("Agent traffic is stopped. Run `xmsg resume` to let it go on.")
    for one in result["messages"]:
        print(_standing(one))
    for skipped in result.get("skipped", ()):
        print(line(f"skipped {skipped['address']}: {skipped['reason']}"))
    left_out(result)
    _answers(result["replies"])
    if not result["replies"] and result.get("ended") in _ENDINGS:
        print(_why_no_answer(result, name))


def left_out(result: shapes.Sent | shapes.Listing) -> None:
    if count := result.get("left_out"):
        print(f"Left out: {count} more in other projects, which --everywhere includes.")


def asked(result: shapes.Asked, name: str) -> None:
    """Only answers go to standard output, and to a program as they were written. Several each get a heading."""
    is_several = len(result["messages"]) + len(result.get("skipped", ())) > 1
    with redirect_stdout(sys.stderr):
        _answers(one for one in result["replies"] if one["source"] == "message" or one.get("asks"))
        for given in result["replies"]:
            _caveats(given)
        for skipped in result.get("skipped", ()):
            print(line(f"xmsg: skipped {skipped['address']}: {skipped['reason']}"))
        for request in result["messages"]:
            if request.get("consultant"):
                print(line(f"{request['address']}: {request['note']}"))
        if result.get("stopped"):
            print(f"xmsg: stopped: {_ENDINGS['stopped']}")
    for request in result["messages"]:
        who = _named(request["address"], request.get("harness"), request.get("title"))
        if request["answer"] is None:
            why = request.get("outcome") or request.get("ended") or result["ended"]
            reason = request.get("reason") or _ENDINGS.get(why, "It has asked a question back.")
            print(line(f"xmsg: {who}: {why}: {reason}" if is_several else f"xmsg: {why}: {reason}"), file=sys.stderr)
            continue
        answer = request["answer"].removesuffix("\n")
        if is_several:
            print(f"## {who}\n")
        if sys.stdout.isatty():
            _print_markdown(answer, margin=4 if is_several else 0)
        else:
            print(answer)
        print(end="\n" if is_several else "", flush=True)
    if still_open := [one for one in result["messages"] if one["answer"] is None and "outcome" not in one]:
        print(_look_again(still_open, name), file=sys.stderr)


@contextmanager
def waiting(what: str) -> Iterator[None]:
    """On a terminal, a line counts the seconds for as long as the block lasts, and is then wiped."""
    if not sys.stderr.isatty():
        yield
        return
    from rich.console import Console
    from rich.live import Live
    from rich.text import Text

    began = time.monotonic()

    def status() -> Text:
        return Text(waiting_for(line(what), time.monotonic() - began))

    with Live(get_renderable=status, console=Console(stderr=True), transient=True, refresh_per_second=2):
        yield


def replies(result: shapes.Replies) -> None:
    for one in result["messages"]:
        print(_standing(one))
    _answers(result["replies"])
    if not result["messages"]:
        print("You have no open requests.")
    elif not result["replies"] and not all("outcome" in one for one in result["messages"]):
        print(_ENDINGS.get(result.get("ended", "timeout"), ""))


def inbox(result: shapes.Inbox) -> None:
    for one in result["messages"]:
        title = f" ({line(one['from_title'])})" if "from_title" in one else ""
        _letter(f"{one['message_id']} from {one['from']}{title}, {local_time(one['sent_at'])}", one["text"])
    if not result["messages"]:
        print(f"No mail for {result['address']}.")
    elif result["left"]:
        print(f"{result['left']} more are waiting.")


def record(one: shapes.Record) -> None:
    obstacle = one.get("obstacle")
    fields = {
        "message": f"{one['message_id']} ({one['purpose']})",
        "from": f"{one['from']} {one['from_title']}",
        "to": f"{one['to']} {one['to_title']}",
        "reply to": one.get("reply_to"),
        "state": one["state"] + (" (unconfirmed)" if one["state"] == "delivered" and not one["confirmed"] else ""),
        "outcome": one.get("outcome"),
        "reason": obstacle["reason"] if obstacle else one["reason"],
        "next step": obstacle.get("next_step") if obstacle else None,
        "pass": one["pass"],
        "cost": _cost(one["cost"]) if "cost" in one else None,
        "sent": local_time(one["sent_at"]),
        "updated": local_time(one["updated_at"]),
        "fingerprint": one["fingerprint"],
    }
    _fields(fields)
    if "text" in one:
        _rendered_letter("", one["text"])
    if "answer" in one:
        _rendered_letter("The answer of its turn:", one["answer"])
        _caveats(one)


def _caveats(answer: shapes.Answer | shapes.Record) -> None:
    if answer.get("unfinished"):
        print("xmsg: the answer is unfinished: its model stopped in the middle.")
    if running := answer.get("still_running"):
        print(line(f"xmsg: the answer is not final: {running} had not ended, and a reply may follow."))


def switches(result: shapes.Switches) -> None:
    if not result["enabled"]:
        print("xmsg is switched off (`enabled = false`).")
    elif result["stopped"]:
        print(f"Agent traffic is stopped, by {result['stopped_by']}. Run `xmsg resume` to let it go on.")
    else:
        print("Agent traffic is running.")


def status(result: shapes.DaemonStatus) -> None:
    name = f"xmsg {result['version']} (build {result['build']})"
    print(f"{name} serves {result['node']} on {result['socket']} (pid {result['pid']}).")
    switches(result)
    print(f"Live sessions: {len(result['sessions'])}")
    for fault in filter(None, (result["settings_fault"], *result["faults"].values())):
        print(line(fault))


def _standing(one: shapes.Accepted) -> str:
    remarks = "; ".join(filter(None, (one["recipient_status"], one.get("reason"), one.get("note"))))
    state = ", ".join(dict.fromkeys(filter(None, (one["state"], one.get("outcome")))))
    return f"{one['message_id']}  {state}  for {one['address']} ({line(remarks)})"


def _why_no_answer(result: shapes.Sent, name: str) -> str:
    ending = _ENDINGS[result["ended"]]
    return ending if "outcome" in result else f"{ending} {_look_again(result['messages'], name)}"


def _look_again(requests: Iterable[shapes.Accepted], name: str) -> str:
    words = ["xmsg", "replies", *(one["message_id"] for one in requests), *(["--from", name] * bool(name))]
    return f"Look again with: {' '.join(words)}"


def _answers(answers: Iterable[shapes.Answer]) -> None:
    for one in answers:
        how = "the answer of its turn" if one["source"] == "transcript" else one["message_id"]
        who = _named(one["from"], one.get("from_harness"), one.get("from_title"))
        _letter(f"{who}, {how}" + ", asks (answer with `xmsg reply`)" * one.get("asks", False), one["text"])
        _caveats(one)


def _named(address: str, harness: str | None, title: str | None) -> str:
    name = " · ".join(filter(None, (harness, title)))
    return line(f"{name} ({address})" if harness else address)


def _cost(cost: shapes.Cost) -> str:
    tokens = f", {cost['input_tokens']:,} tokens in, {cost['output_tokens']:,} out" if cost["input_tokens"] else ""
    return f"{cost['seconds']:.1f} s{tokens}"


def _fields(fields: Mapping[str, object]) -> None:
    for name, value in fields.items():
        if value:
            print(f"{name:<12}{line(str(value))}")


def _letter(heading: str, text: str | None) -> None:
    print(heading)
    print_words(text, "    ")
    print()


def _rendered_letter(heading: str, text: str | None) -> None:
    if not (text and sys.stdout.isatty()):
        _letter(heading, text)
        return
    print(heading)
    _print_markdown(text, margin=4)
    print()


def _print_markdown(text: str, margin: int) -> None:
    from xmsg.cli.markdown import print_markdown

    print_markdown(text, margin)


def print_words(text: str | None, margin: str) -> None:
    """Behind a margin, so that no line of it can pass for a heading."""
    body = "(xmsg keeps no copy, and the receiver's record cannot be read)" if text is None else escape(text)
    for one in body.splitlines():
        print(f"{margin}{one}".rstrip())


def place(one: shapes.Identity) -> str:
    folder, home = one["cwd"] or "", os.path.expanduser("~")
    if f"{folder}/".startswith(f"{home}/"):
        folder = f"~{folder.removeprefix(home)}"
    return f"{folder} ({one['branch']})" if one["branch"] else folder


def local_time(utc: str) -> str:
    return datetime.fromisoformat(utc).astimezone().strftime("%b %d %H:%M:%S")
