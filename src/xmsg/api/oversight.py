"""The operations for people and their tools: looking, stopping, cancelling."""

import os
from itertools import islice

from xmsg import __version__
from xmsg.api import arguments, views
from xmsg.api.calls import Call
from xmsg.bus.bus import Bus
from xmsg.bus.callers import Caller
from xmsg.core.addresses import Address, Kind, Party
from xmsg.core.errors import Code, Json, Refusal
from xmsg.core.messages import Message


async def whoami(call: Call, _: arguments.Nothing) -> Json:
    bus, caller = call.bus, await call.caller()
    view = views.recipient(bus, bus.directory.locate(caller.party))
    return {name: view[name] for name in ("address", "kind", "harness", "title", "cwd", "branch")}


async def show(call: Call, wanted: arguments.OneMessage) -> Json:
    bus, caller = call.bus, await call.caller()
    message = await bus.context.store.database.once_stored(lambda: bus.records.get(wanted.message_id))
    if not bus.records.is_visible(caller, message):
        raise Refusal(Code.DENIED, f"{message.id} is neither to you nor from you.", "Only the person sees all mail.")
    return {**views.record(bus, message), "text": await bus.records.text(message)}


async def log(call: Call, wanted: arguments.Log) -> Json:
    bus, caller = call.bus, await call.caller()
    stored, queue = bus.context.store.messages, caller.address.queue

    def read() -> list[Message]:
        if wanted.waiting:
            return list(islice(stored.open_in(queue), wanted.limit))
        return stored.latest(wanted.limit, "" if caller.is_user else queue)

    messages = await bus.context.store.database.once_stored(read)
    records = [views.record(bus, message) for message in messages]
    if wanted.text:
        for message, record in zip(messages, records, strict=True):
            record["text"] = await bus.records.text(message)
    chains = {message.chain.chain for message in messages if message.chain}
    standings = filter(None, map(bus.context.store.chains.standing, chains))
    return {"messages": records, "chains": {one.chain: one.number for one in standings}}


async def cancel(call: Call, wanted: arguments.OneMessage) -> Json:
    caller = await call.caller()
    return views.record(call.bus, await call.bus.controls.cancel(caller, call.bus.records.get(wanted.message_id)))


async def stop(call: Call, wanted: arguments.Stop) -> Json:
    try:
        caller = await call.caller()
    except Refusal:  # the brake must work for whoever reaches for it
        caller = Caller(Party(Address("someone"), Kind.MAILBOX))
    await call.bus.controls.stop(caller, wanted.text)
    return switches(call.bus)


async def resume(call: Call, _: arguments.Nothing) -> Json:
    await call.bus.controls.resume(await call.caller())
    return switches(call.bus)


async def status(call: Call, _: arguments.Nothing) -> Json:
    bus = call.bus
    await bus.adapters.refresh()
    return {
        "version": __version__,
        "pid": os.getpid(),
        "socket": bus.context.socket,
        "database": str(bus.context.store.database.file),
        **switches(bus),
        "faults": {name: fault for name, fault in bus.adapters.faults.items() if fault},
        "sessions": [
            {
                **views.watched_recipient(bus, bus.directory.locate(session.party)),
                "has_tools": bus.relays.has_tools(session),
                "held": bus.records.holds(session.address),
            }
            for session in bus.sessions
        ],
    }


def switches(bus: Bus) -> Json:
    settings, stopped_by = bus.context.settings, bus.ledger.stopped_by
    return {
        "node": settings.node,
        "enabled": settings.enabled,
        "stopped": bool(stopped_by),
        "stopped_by": stopped_by or None,
        "passes": settings.passes,
        "settings_fault": bus.context.settings_fault or None,
    }
