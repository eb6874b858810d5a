"""The operations that are also MCP tools."""

from contextlib import suppress

from xmsg.api import arguments, views
from xmsg.api.calls import Call
from xmsg.bus import waits
from xmsg.bus.callers import Caller
from xmsg.bus.pickups import Pickup
from xmsg.bus.sending import Letter, Sent
from xmsg.core.addresses import STOP, Party, Recipient
from xmsg.core.errors import Code, Json, Refusal, quoted
from xmsg.core.messages import ARRIVED, Message, Purpose, Turn
from xmsg.core.targets import Target, read_target
from xmsg.system.git import checkout


async def list_recipients(call: Call, wanted: arguments.List) -> Json:
    bus, here, node = call.bus, call.bus.context.settings.node, wanted.node.strip().lower()
    if node not in ("", here) and not bus.peers.knows(node):
        raise Refusal(Code.NOT_FOUND, f"No node is called {quoted(node)}.", "`xmsg peer list` shows the others.")
    await bus.adapters.refresh()
    caller = None
    with suppress(Refusal):  # anyone may list
        caller = await call.caller()
    found = bus.directory.listing(parked=wanted.parked) if node in ("", here) else []
    elsewhere, silent = ((), ()) if node == here else await bus.peers.listing(node, wanted.parked)
    home = checkout(caller.cwd).repository if caller else ""
    recipients = [
        one
        for one in (*found, *elsewhere)
        if _matches(one, wanted, here) and not (caller and one.address == caller.address)
    ]
    recipients.sort(key=lambda one: (bool(one.address.node), not home or one.repository != home))
    view = views.watched_recipient if caller and caller.is_user else views.recipient
    return {
        "you": bus.context.show(caller.address) if caller else None,
        "recipients": [view(bus, one) for one in recipients],
        **views.optional(silent=list(silent)),
    }


async def send(call: Call, wanted: arguments.Send) -> Json:
    bus, caller = call.bus, await call.caller()
    words = [wanted.to] if isinstance(wanted.to, str) else wanted.to
    targets = [read_target(word, bus.context.settings.node, bus.peers.knows) for word in words]
    if Target(STOP) in targets:
        await bus.controls.stop(caller, wanted.text[: bus.context.settings.max_text_bytes])
        skipped = [{"address": str(one), "reason": "traffic is stopped"} for one in targets if one != Target(STOP)]
        return {"messages": [], "replies": [], "stopped": True, **views.optional(skipped=skipped)}
    letter = Letter(caller, wanted.text, Purpose.FYI if wanted.fyi else Purpose.REQUEST, call.key)
    return await _outcome(call, caller, await bus.post.send(letter, targets), wanted.wait)


async def reply(call: Call, wanted: arguments.Reply) -> Json:
    caller = await call.caller()
    sent = await call.bus.post.reply(caller, call.bus.records.get(wanted.message_id), wanted.text, call.key)
    return await _outcome(call, caller, sent, wanted.wait)


async def replies(call: Call, wanted: arguments.Replies) -> Json:
    bus, caller = call.bus, await call.caller()
    request = bus.records.get(wanted.message_id)
    if caller.address not in (request.sender.address, bus.directory.taker(request.sender.address)):
        remedy = "Give the id that your own `send` or `reply` returned."
        raise Refusal(Code.DENIED, f"Only the sender of {request.id} may read its replies.", remedy)
    await bus.courier.catch_up(request)
    pickup = await call.pick_up(caller)
    endings = await bus.waits.for_replies(pickup, [request], call.seconds(wanted.wait))
    answers = await _answers(call, pickup, [request])
    request = bus.records.get(request.id)
    ended = endings[request.id] if wanted.wait else None
    return {"state": request.state, **answers, **views.optional(ended=ended, reason=request.reason)}


async def inbox(call: Call, wanted: arguments.Inbox) -> Json:
    return await take_mail(call, await call.pick_up(await call.caller()), wanted.wait)


async def start(call: Call, wanted: arguments.Start) -> Json:
    letter = Letter(await call.caller(), wanted.text, key=call.key)
    path = call.evidence.env.get("PATH", "")
    opened = await call.bus.starter.start(letter, wanted.harness, wanted.cwd, wanted.title, path)
    return {**views.sent(call.bus, opened.sent), "attach": opened.attach, **views.optional(blocked=opened.blocked)}


async def take_mail(call: Call, pickup: Pickup, wait: float) -> Json:
    bus, caller = call.bus, pickup.caller
    ended = await bus.waits.for_mail(pickup, call.seconds(wait))
    return {
        "address": bus.context.show(caller.address),
        "messages": [views.mail(bus, one) for one in pickup.mail],
        "left": bus.pickups.left(caller),
        **views.optional(ended=ended if wait else None),
    }


async def _outcome(call: Call, caller: Caller, sent: Sent, wait: float) -> Json:
    if not (wait and sent.messages):
        return views.sent(call.bus, sent)
    messages, pickup = [message for message, _ in sent.messages], await call.pick_up(caller)
    endings = await call.bus.waits.for_replies(pickup, messages, call.seconds(wait))
    answers = await _answers(call, pickup, messages)
    result = {**views.sent(call.bus, sent), **answers, "ended": waits.summary(list(endings.values()))}
    if len(messages) > 1:
        for entry in result["messages"]:
            entry["ended"] = endings[entry["message_id"]]
    return result


async def _answers(call: Call, pickup: Pickup, requests: list[Message]) -> Json:
    """What the call took, the replies that arrived before it, and for a request with none, its turn's answer."""
    bus, taken = call.bus, {one.message.id: one.text for one in pickup.mail}
    entries, on_their_way = [], 0

    def add(message_id: str, author: Party, text: str | None, source: str) -> None:
        shown = text and bus.pickups.present(pickup, text)
        entries.append(
            {"message_id": message_id, "from": bus.context.show(author.address), "text": shown, "source": source}
        )

    for request in [bus.records.get(one.id) for one in requests]:
        known = bus.context.store.messages.replies(request)
        for one in known:
            if one.id in taken or one.state in ARRIVED or bus.pickups.was_shown(pickup, one):
                add(one.id, one.sender, taken.pop(one.id, None) or await bus.records.text(one), "reply")
            else:
                on_their_way += one.is_open
        if not known and request.turn is Turn.ANSWERED:
            add(request.id, request.recipient, await bus.records.answer(request), "transcript")
            bus.notices.answer_read(request)
    for message, text in pickup.mail:
        if message.id in taken:
            add(message.id, message.sender, text, "message")
    note = f"{on_their_way} more will arrive as a turn of its own, once yours has ended." if on_their_way else ""
    return {"replies": entries, **views.optional(note=note)}


def _matches(one: Recipient, wanted: arguments.List, here: str) -> bool:
    words = "\n".join((one.address.at(here), one.party.title, one.party.harness, one.cwd, one.branch))
    return wanted.query.strip().casefold() in words.casefold() and wanted.harness.strip().lower() in (
        "",
        one.party.harness,
    )
