"""`xmsg log`: messages, grouped by exchange."""

from __future__ import annotations

import shlex
from collections.abc import Sequence
from typing import TYPE_CHECKING

from xmsg.cli import columns
from xmsg.cli.columns import cut, styled
from xmsg.cli.display import line, local_time, print_words
from xmsg.core.abbreviations import shared_starts

if TYPE_CHECKING:
    from xmsg.client import shapes

_ID = 8  # characters of a session's id that stand beside its title


def log(result: shapes.Log, *, is_filtered: bool, mailbox: str) -> None:
    messages, older = result["messages"], result.get("older")
    names = _Names(messages)
    for exchange in _exchanges(messages):
        print(styled(names.ends(exchange[0]), "bold"))
        for one in exchange:
            _entry(one, "->" if one["from"] == exchange[0]["from"] else "<-")
        print()
    if not messages and not older:
        print("No message matches." if is_filtered else "No messages yet.")
        if mailbox:
            print(f"--from acts as a mailbox. For a session's messages: xmsg log --with {shlex.quote(line(mailbox))}")
    if unreadable := result.get("unreadable"):
        print(f"Not searched, since their words cannot be read: {len(unreadable)}, the latest {unreadable[0]}.")
    if older:
        print(f"There are older messages. To go on, add: --before {older}")


def change(one: shapes.Record) -> None:
    """For `--follow`, where each message stands alone."""
    print(styled(_Names([one]).ends(one), "bold"))
    _entry(one, "->")


def _exchanges(messages: Sequence[shapes.Record]) -> list[list[shapes.Record]]:
    """What two parties said in one chain, or in reply to each other. The latest to grow comes last."""
    homes: dict[str, object] = {}
    exchanges: dict[object, list[shapes.Record]] = {}
    for one in messages:
        own = (one["chain"], frozenset((one["from"], one["to"]))) if one["chain"] else one["message_id"]
        key = homes[one["message_id"]] = homes.get(one.get("reply_to") or one.get("about", ""), own)
        exchanges[key] = exchanges.pop(key, [])
        exchanges[key].append(one)
    return list(exchanges.values())


def _entry(one: shapes.Record, arrow: str) -> None:
    what = "urgent " * one.get("urgent", False) + ("question" if one.get("asks") else one["purpose"])
    what = f"quiet {what}" if one.get("quiet") else what
    outcome = one.get("outcome")
    ending = f", no answer: {outcome}" if outcome and outcome not in ("answered", "undelivered", "unknown") else ""
    ending = " in its own session" if one.get("plain_answer") else ending
    facts = " *" if one["purpose"] == "notice" else arrow, one["message_id"], local_time(one["sent_at"]), what
    print(f"  {'  '.join(facts)}  {columns.state(one['state'])}{ending}")
    if one["reason"] and outcome != "answered":
        print(*(styled(part, "dim") for part in columns.wrap(line(one["reason"]), " " * 6, " " * 6)), sep="\n")
    if "text" in one:
        print_words(one["text"], "      | ")
    if "answer" in one:
        print("  <-  its answer")
        print_words(one["answer"], "      | ")


class _Names:
    def __init__(self, messages: Sequence[shapes.Record]) -> None:
        self._titles = shared_starts(line(title) for one in messages for title in (one["from_title"], one["to_title"]))
        self._ids = shared_starts(address for one in messages for address in (one["from"], one["to"]))

    def ends(self, one: shapes.Record) -> str:
        return f"{self._name(one['from'], one['from_title'])} -> {self._name(one['to'], one['to_title'])}"

    def _name(self, address: str, title: str) -> str:
        if not (title := line(title)):
            return address
        local, shared = address.rpartition("@")[0], self._ids[address]
        tag = f" ({local[: max(_ID, shared + 1)] if shared <= len(local) else address})"
        return cut(title, max(_ID, (columns.room() - 4) // 2 - len(tag)), self._titles[title]) + tag
