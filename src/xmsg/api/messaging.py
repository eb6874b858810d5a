"""The operations that send and take messages."""

from contextlib import suppress

from xmsg.api import arguments, attention, views
from xmsg.api.calls import Call
from xmsg.api.history import reader
from xmsg.bus.bus import Caller, Fresh, Lease, Sent, Submission
from xmsg.core.abbreviations import short_targets
from xmsg.core.addresses import STOP, Kind, Recipient
from xmsg.core.errors import Code, Json, Refusal, StorageError, quoted
from xmsg.core.messages import Ended, Message, Purpose, most_telling
from xmsg.core.targets import WHOLE_MACHINE, Scope, Target
from xmsg.system.git import checkout


async def list_recipients(call: Call, wanted: arguments.List) -> Json:
    bus, here, node = call.bus, call.bus.settings.node, wanted.node.strip().lower()
    if node not in ("", here) and not bus.knows_node(node):
        raise Refusal(Code.NOT_FOUND, f"No node is called {quoted(node)}.", "`xmsg peer list` shows the others.")
    await bus.refresh()
    caller = None
    with suppress(Refusal, StorageError):  # anyone may list
        caller = await reader(call)
    found = bus.listing(parked=wanted.parked) if node in ("", here) else []
    elsewhere, silent = ((), ()) if node == here else await bus.listing_elsewhere(node, parked=wanted.parked)
    home = checkout(caller.cwd).repository if caller else ""
    matching = [
        one
        for one in (*found, *elsewhere)
        if _matches(one, views.name_of(bus, one) if wanted.query else "", wanted, here)
        and not (caller and one.address == caller.address)
    ]
    scope = _listed_scope(call, caller, wanted)
    recipients = [one for one in matching if scope.holds(one) or not (one.party.in_session or one.address.node)]
    recipients.sort(key=lambda one: (bool(one.address.node), not home or one.repository != home))
    view = views.watched_recipient if caller and caller.is_user else views.recipient
    result: Json = {
        "you": bus.full_address(caller.address) if caller else None,
        "recipients": [view(bus, one) for one in recipients],
        **views.optional(left_out=len(matching) - len(recipients)),
        **views.optional(silent=list(silent), stopped=bool(bus.stopped_by)),
    }
    if not call.over_mcp:  # for a terminal
        short = short_targets([*found, *elsewhere])
        for row, one in zip(result["recipients"], recipients, strict=True):
            row["target"] = short[one.address]
    return result | ({"needs": attention.listed(bus)} if caller and caller.is_user else {})


async def send(call: Call, wanted: arguments.Send) -> Json:
    bus, caller = call.bus, await call.caller()
    words = [wanted.to] if isinstance(wanted.to, str) else wanted.to
    targets = [bus.read_target(word) for word in words]
    if Target(STOP) in targets:
        await bus.stop(caller, wanted.text[: bus.settings.max_text_bytes])
        skipped = [{"address": str(one), "reason": "traffic is stopped"} for one in targets if one != Target(STOP)]
        return {"messages": [], "replies": [], "stopped": True, **views.optional(skipped=skipped)}
    if wanted.quiet and (wanted.urgent or wanted.wait):
        detail = "A `quiet` message waits for the receiver's next turn, and gets no answer."
        raise Refusal(Code.BAD_REQUEST, detail, f"Leave out `quiet`, or `{'urgent' if wanted.urgent else 'wait'}`.")
    purpose = Purpose.FYI if wanted.fyi or wanted.quiet else Purpose.REQUEST
    model, effort = wanted.model.strip(), wanted.effort.strip()
    submission = Submission(
        caller,
        wanted.text,
        purpose,
        call.key,
        is_urgent=wanted.urgent,
        is_quiet=wanted.quiet,
        is_everywhere=wanted.everywhere,
        addressed=_addressed(caller, targets, wanted.everywhere),
        evidence=call.evidence,
        fresh=Fresh(model, effort) if wanted.fresh or model or effort else None,
    )
    return await with_answers(call, caller, await bus.send(submission, targets), wanted.wait)


async def reply(call: Call, wanted: arguments.Reply) -> Json:
    caller = await call.caller()
    submission = Submission(
        caller,
        wanted.text,
        key=call.key,
        asks=bool(wanted.wait),
        is_urgent=wanted.urgent,
        addressed=wanted.message_id.strip().lower(),
        evidence=call.evidence,
    )
    return await with_answers(call, caller, await call.bus.reply(submission, wanted.message_id), wanted.wait)


async def replies(call: Call, wanted: arguments.Replies) -> Json:
    bus, caller = call.bus, await reader(call)
    ids = wanted.message_id.split(",") if isinstance(wanted.message_id, str) else wanted.message_id
    requests = await bus.own_requests(caller, [one for one in ids if one.strip()])
    result = await answers(call, caller, requests, wanted.wait)
    return {"state": result["messages"][0]["state"], **result} if len(requests) == 1 else result


async def inbox(call: Call, wanted: arguments.Inbox) -> Json:
    caller = await call.caller()
    if caller.party.kind is Kind.MAILBOX:
        await call.bus.stored()  # this call may have made it
    return await take_mail(call, await call.open_lease(caller), wanted.wait)


async def take_mail(call: Call, lease: Lease, wait: float) -> Json:
    bus, caller = call.bus, lease.caller
    call.awaited = "mail"
    ended = await bus.wait_for_mail(lease, call.seconds(caller, wait))
    note = call.note_on_timeout(caller, wait) if ended is Ended.TIMEOUT else ""
    return {
        "address": bus.full_address(caller.address),
        "messages": [views.mail(bus, one) for one in lease.mail],
        "left": bus.queued(caller.address) if lease.left_some else 0,
        **views.optional(ended=ended if wait else None, note=note),
    }


async def with_answers(call: Call, caller: Caller, sent: Sent, wait: float) -> Json:
    result = views.sent(call.bus, sent)
    if not (wait and sent.messages):
        return result
    return result | await answers(call, caller, [message for message, _ in sent.messages], wait)


async def answers(call: Call, caller: Caller, requests: list[Message], wait: float) -> Json:
    call.awaited = ", ".join(one.recipient.title or call.bus.full_address(one.recipient.address) for one in requests)
    found = await call.bus.wait_for_answers(await call.open_lease(caller), requests, call.seconds(caller, wait))
    note = call.note_on_timeout(caller, wait) if Ended.TIMEOUT in found.endings.values() else ""
    result = views.answers(call.bus, found, note)
    if wait and len(requests) > 1:
        for entry in result["messages"]:
            entry["ended"] = found.endings[entry["message_id"]]
    return result | views.optional(ended=wait and requests and most_telling(found.endings.values()))


def _addressed(caller: Caller, targets: list[Target], is_everywhere: bool) -> str:
    """The same words can mean someone else in another project."""
    words = sorted({str(target).casefold() for target in targets})
    return repr((words, None if is_everywhere else caller.scope.project))


def _listed_scope(call: Call, caller: Caller | None, wanted: arguments.List) -> Scope:
    """Only an agent's plain list stays in its project. A caller that xmsg cannot name is an agent too."""
    if wanted.everywhere or wanted.query.strip() or wanted.node.strip() or (caller and not caller.party.is_agent):
        return WHOLE_MACHINE
    return caller.scope if caller else Scope(checkout(call.evidence.cwd).repository)


def _matches(one: Recipient, name: str, wanted: arguments.List, here: str) -> bool:
    words = "\n".join((one.address.at(here), name, one.party.title, one.party.harness, one.cwd, one.branch))
    return wanted.query.strip().casefold() in words.casefold() and wanted.harness.strip().lower() in (
        "",
        one.party.harness,
    )
