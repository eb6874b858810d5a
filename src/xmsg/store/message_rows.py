"""A message as a row of the table `messages`, and back.

A field is kept in the column of its own name, unless `_CODECS` says otherwise. So a new field that is a string or a
number needs only its column.
"""

import json
from collections.abc import Callable
from dataclasses import fields
from typing import Any, NamedTuple

from xmsg.core.access import Clearance
from xmsg.core.addresses import Kind, Party, parse
from xmsg.core.messages import Delivery, Message, Offer, PlainAnswer, Process, Purpose, Topic, Turn, Via
from xmsg.core.obstacles import Obstacle, ObstacleKind
from xmsg.core.outcomes import Outcome
from xmsg.core.passes import Pass
from xmsg.store.database import Row


class _Codec(NamedTuple):
    """How one field is kept. A field that is None has NULL in all of its columns."""

    columns: tuple[str, ...]
    read: Callable[..., Any]  # takes the columns' values
    write: Callable[[Any], Row]


def _in_column(column: str, read: Callable[[Any], Any] = lambda value: value) -> _Codec:
    return _Codec((column,), read, lambda value: (value,))


def _party(column: str) -> _Codec:
    def read(address: str, kind: str, harness: str, title: str) -> Party:
        return Party(parse(address), Kind(kind), harness, title)

    def write(party: Party) -> Row:
        return str(party.address), party.kind, party.harness, party.title

    return _Codec((column, f"{column}_kind", f"{column}_harness", f"{column}_title"), read, write)


def _read_offer(*row: Any) -> Offer:
    via, holder, adapter, pid, start, mark, call, is_urgent, lead, is_quiet = row
    process = Process(pid, start) if pid else None
    place = Via(via), parse(holder), adapter, process, json.loads(mark)
    return Offer(*place, call, bool(is_urgent), lead or "", bool(is_quiet))


def _write_offer(offer: Offer) -> Row:
    pid, start = offer.process or (None, None)
    mark = json.dumps(dict(offer.mark))
    place = offer.via, str(offer.holder), offer.adapter, pid, start, mark
    return *place, offer.call, offer.is_urgent, offer.lead, offer.is_quiet


def _read_obstacle(kind: str, detail: str, node: str) -> Obstacle:
    return Obstacle(ObstacleKind(kind), detail, node)


def _read_answer(turn_of: str, still_running: str, is_unfinished: int) -> PlainAnswer:
    return PlainAnswer(turn_of, still_running, bool(is_unfinished))


_OFFER_PARTS = ("via", "holder", "adapter", "pid", "start", "mark", "call", "urgent", "lead", "quiet")
_CODECS = {field.name: _in_column(field.name) for field in fields(Message)}
_CODECS |= {field.name: _in_column(field.name, bool) for field in fields(Message) if field.type is bool}
_CODECS |= {
    "purpose": _in_column("purpose", Purpose),
    "sender": _party("sender"),
    "recipient": _party("recipient"),
    "about": _Codec(("about",), str, lambda about: (about or None,)),  # NULL keeps it out of its index
    "chain": _Codec(("chain", "epoch", "pass"), Pass, tuple),
    "is_urgent": _in_column("urgent", bool),
    "clearance": _in_column("clearance", Clearance),
    "topic": _in_column("topic", Topic),
    "delivery": _in_column("delivery", Delivery),
    "offer": _Codec(tuple(f"offer_{part}" for part in _OFFER_PARTS), _read_offer, _write_offer),
    "obstacle": _Codec(("obstacle", "obstacle_detail", "obstacle_node"), _read_obstacle, tuple),
    "told": _in_column("told", ObstacleKind),
    "turn": _in_column("turn", Turn),
    "answer": _Codec(("answer_turn_of", "answer_still_running", "answer_is_unfinished"), _read_answer, tuple),
    "outcome": _in_column("outcome", Outcome),
}

COLUMNS = tuple(column for codec in _CODECS.values() for column in codec.columns)


def read(row: Row) -> Message:
    """`row` holds `COLUMNS`."""
    found: dict[str, Any] = {}
    place = 0
    for name, codec in _CODECS.items():
        if row[place] is not None:
            found[name] = codec.read(*row[place : place + len(codec.columns)])
        place += len(codec.columns)
    return Message(**found)


def columns(message: Message, unless_as_in: Message | None = None) -> dict[str, object]:
    """The value of each column; with `unless_as_in`, only of those whose field differs from that message's."""
    values: dict[str, object] = {}
    for name, codec in _CODECS.items():
        value = getattr(message, name)
        if unless_as_in and value == getattr(unless_as_in, name):
            continue
        if value is not None:
            values.update(zip(codec.columns, codec.write(value), strict=True))
        elif unless_as_in:
            values.update(dict.fromkeys(codec.columns))
    if "recipient" in values:
        values["queue"] = message.recipient.address.queue
    return values
