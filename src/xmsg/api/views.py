"""The JSON shapes of results. docs/protocol.md lists them, and client/shapes.py types them."""

from collections.abc import Iterator

from xmsg.bus.bus import Answers, Bus, Mail, Sent
from xmsg.core.addresses import Address, Kind, Recipient, Status
from xmsg.core.envelope import utc
from xmsg.core.errors import Json
from xmsg.core.messages import Message, PlainAnswer, Purpose
from xmsg.core.obstacles import Obstacle, ObstacleKind

_READ_ONLY = "xmsg started a read-only consultant for this. To follow up, send to its address."
_UNVOUCHED = "xmsg started this program as a consultant, and cannot vouch for it being read-only."


def optional(**fields: object) -> Json:
    """Only the fields that say something: a model pays for every word."""
    return {name: value for name, value in fields.items() if value}


def recipient(bus: Bus, one: Recipient) -> Json:
    return {
        "address": bus.full_address(one.address),
        "kind": one.party.kind,
        "harness": one.party.harness or None,
        "title": one.party.title,
        "cwd": one.cwd or None,
        "branch": one.branch or None,
        "status": one.status,
        **optional(access=one.access, reason=one.reason, name=name_of(bus, one)),
        **_start_of(bus, one),
    }


def name_of(bus: Bus, one: Recipient) -> str:
    return bus.name_of(one.address.name) if _is_local_session(one) else ""


def _start_of(bus: Bus, one: Recipient) -> Json:
    start = bus.start_of(one.address.name) if _is_local_session(one) else None
    return (
        {"started_by": bus.full_address(start.starter), "attach": start.attach} if start and not start.is_closed else {}
    )


def _is_local_session(one: Recipient) -> bool:
    return one.address == Address(one.address.name) and one.party.kind is Kind.SESSION


def watched_recipient(bus: Bus, one: Recipient) -> Json:
    """With what only a person watching wants to know."""
    return {**recipient(bus, one), "repository": one.repository or None, "queued": bus.queued(one.address)}


def sent(bus: Bus, result: Sent) -> Json:
    entries = [_standing(bus, bus.latest(one), to) for one, to in result.messages]
    skipped = [{"address": bus.full_address(one.address), "reason": why} for one, why in result.skipped]
    return {"messages": entries, "replies": [], **optional(skipped=skipped, left_out=result.left_out)}


def answers(bus: Bus, found: Answers, note: str) -> Json:
    entries = [_standing(bus, request, to) for request, to in found.requests]
    replies = list(_answers(bus, found))
    notes = (
        note,
        found.on_their_way and f"{found.on_their_way} more will arrive as a turn of its own, once yours has ended.",
        any(one.asks for one in found.answers) and "Answer what has `asks` with `reply`.",
        *dict.fromkeys(caveat for one in found.answers if one.plain for caveat in one.plain.caveats),
        not entries and "You have no open requests.",
    )
    only = entries[0] if len(entries) == 1 else {}
    return {"messages": entries, "replies": replies} | optional(
        outcome=only.get("outcome"),
        reason=only.get("reason"),
        notices=[{"message_id": one} for one in found.notices],  # in the caller's record, these prove that it heard
        note=" ".join(one for one in notes if one),
    )


def _answers(bus: Bus, found: Answers) -> Iterator[Json]:
    for answer in found.answers:
        yield {
            "message_id": answer.message_id,
            "from": bus.full_address(answer.author.address),
            **optional(from_harness=answer.author.harness, from_title=answer.author.title),
            "text": answer.text,
            "source": answer.source,
            **optional(reply_to=answer.request, asks=answer.asks),
            **_marks(answer.plain),
        }


def _marks(answer: PlainAnswer | None) -> Json:
    return optional(still_running=answer.still_running, unfinished=answer.is_unfinished) if answer else {}


def obstacle(found: Obstacle | None) -> Json | None:
    if not found:
        return None
    return {"kind": found.kind, "reason": found.words, **optional(next_step=found.meaning.next_step)}


def _standing(bus: Bus, message: Message, to: Recipient) -> Json:
    entry = {
        "message_id": message.id,
        "address": bus.full_address(to.address),
        **optional(harness=to.party.harness, title=to.party.title),
        "state": message.state,
        "recipient_status": to.status,
        **optional(outcome=message.outcome, reason=message.explanation or to.reason),
    }
    notes = []
    if to.party.is_consultant:
        entry["consultant"] = True
        notes.append(_READ_ONLY if bus.is_vouched_for(to.party) else _UNVOUCHED)
    if bus.settings.send_as_me and message.sender.is_agent and to.party.in_session:
        entry["as_user"] = message.as_user
        if not message.as_user:
            notes.append("Send as me does not reach this receiver, so the message goes labelled as yours.")
    if message.is_urgent and message.is_open and to.party.in_session and not to.takes_urgent:
        notes.append("Nothing can join this receiver's turn, so the message goes first once it is idle.")
    if message.is_quiet and message.is_open and to.status is not Status.PARKED and not to.takes_notes:
        notes.append("This receiver cannot take a note by itself, so it goes with the next mail that starts a turn.")
    if message.obstacle and message.obstacle.kind is ObstacleKind.PERMISSION and message.sender.is_agent:
        notes.append(
            "Tell your user that command, which only they can run. For advice alone, you can ask a read-only "
            'consultant instead: `start` with `access` "read-only".'
        )
    return entry | optional(note=" ".join(notes))


def mail(bus: Bus, one: Mail) -> Json:
    message = one.message
    return {
        "message_id": message.id,
        "from": bus.full_address(message.sender.address),
        "text": one.text,
        "sent_at": utc(message.sent_at),
        "purpose": message.purpose,
        **optional(from_title=message.sender.title),
        **_relations(message),
    }


def record(bus: Bus, message: Message) -> Json:
    """All but the words."""
    return {
        "message_id": message.id,
        "from": bus.full_address(message.sender.address),
        "to": bus.full_address(message.recipient.address),
        "purpose": message.purpose,
        "state": message.state,
        "outcome": message.outcome,
        "reason": message.explanation or None,
        "confirmed": message.confirmed,
        "fingerprint": message.fingerprint,
        "sent_at": utc(message.sent_at),
        "updated_at": utc(message.updated_at),
        "expires_at": utc(message.expires_at),
        "from_harness": message.sender.harness or None,
        "from_title": message.sender.title,
        "to_harness": message.recipient.harness or None,
        "to_title": message.recipient.title,
        "chain": message.chain.chain if message.chain else None,
        "pass": message.chain.number if message.chain else None,
        **_relations(message),
        **optional(plain_answer=bool(message.answer)),
        **_marks(message.answer),
    }


def _relations(message: Message) -> Json:
    name = "reply_to" if message.purpose is Purpose.REPLY else "about"
    manner = {"asks": message.asks, "urgent": message.is_urgent, "quiet": message.is_quiet}
    return optional(**{name: message.about}, audience=message.audience, **manner)
