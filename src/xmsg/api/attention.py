"""What needs the person, each with its next steps."""

from collections.abc import Iterator

from xmsg.api import arguments, views
from xmsg.api.calls import Call
from xmsg.bus.bus import UNREAD, Bus, Need, NeedKind
from xmsg.client import shipped
from xmsg.core.abbreviations import short_targets
from xmsg.core.addresses import XMSG, Kind, Status
from xmsg.core.envelope import utc
from xmsg.core.errors import Code, Json, Refusal


async def needs(call: Call, _: arguments.Nothing) -> Json:
    return {"needs": listed(call.bus)}


async def dismiss(call: Call, wanted: arguments.Dismiss) -> Json:
    bus = call.bus
    if not (await call.caller()).is_user:
        raise Refusal(Code.DENIED, "Only the person can mark their mail as read.", "Take your own with `inbox`.")
    unread = (need.id for need in bus.needs() if need.kind in UNREAD)
    bus.dismiss(unread if wanted.message_ids is None else wanted.message_ids)
    await bus.stored()
    return {"needs": listed(bus)}


async def allow_pair(call: Call, wanted: arguments.OneMessage) -> Json:
    return views.record(call.bus, await call.bus.allow_pair(await call.caller(), wanted.message_id))


def listed(bus: Bus) -> list[Json]:
    """It holds no words, so anyone may have it: an agent's status line runs within that agent."""
    if not (found := bus.needs()):
        return []
    short = short_targets(bus.listing(parked=False))
    return [_view(bus, need, short.get(need.party.address, str(need.party.address))) for need in found]


def _view(bus: Bus, need: Need, target: str) -> Json:
    return {
        "id": need.id,
        "kind": need.kind,
        "address": bus.full_address(need.party.address),
        "target": target,
        "harness": need.party.harness or None,
        "title": need.party.title,
        "reason": need.reason,
        "message_ids": need.message_ids,
        "steps": [{"action": action, "command": command} for action, command in _steps(bus, need, target)],
        **views.optional(at=need.at and utc(need.at), asks=need.asks),
    }


def _can_be_resumed(bus: Bus, need: Need) -> bool:
    is_parked = bus.describe(need.party).status is Status.PARKED
    return is_parked and need.party.kind is Kind.SESSION and need.party.harness in shipped.opened()


def _steps(bus: Bus, need: Need, target: str) -> Iterator[tuple[str, str]]:
    first = next(iter(need.message_ids), "")
    match need.kind:
        case NeedKind.STOPPED:
            yield "resume", "xmsg resume"
        case NeedKind.PASSES:
            yield "allow", f"xmsg allow {target}"
        case NeedKind.PERMISSION:
            yield "show", f"xmsg show {first}"
            yield "allow_pair", f"xmsg allow {first}"
            yield "cancel", f"xmsg cancel {first}"
        case NeedKind.MAIL:
            yield "read", "xmsg inbox"
            if need.party != XMSG:
                yield "reply", f"xmsg reply {first}"
        case NeedKind.UNANSWERED | NeedKind.CUT_OFF if _can_be_resumed(bus, need):
            yield "reopen", f"xmsg start --resume {first}"
            yield "read", f"xmsg replies {first}" if need.kind is NeedKind.UNANSWERED else f"xmsg show {first}"
        case NeedKind.CUT_OFF:
            yield "read", f"xmsg show {first}"
        case NeedKind.ANSWER | NeedKind.UNANSWERED:
            yield "read", f"xmsg replies {first}"
            yield "reply", f"xmsg send {target}"
        case NeedKind.STRANDED:
            yield "read", f"xmsg replies {bus.message(first).about}"
        case NeedKind.WAITING | NeedKind.HELD | NeedKind.UNREACHABLE:
            attach = views.recipient(bus, bus.describe(need.party)).get("attach")
            if attach:
                yield "peek", f"xmsg peek {target}"
                yield "attach", f"xmsg attach {target}"
            if first:
                yield "cancel", f"xmsg cancel {first}"
            if attach:
                yield "close", f"xmsg close {target}"
