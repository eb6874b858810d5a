"""The operations for people and their tools: looking, stopping, cancelling."""

import os

from xmsg import __version__
from xmsg.api import arguments, views
from xmsg.api.calls import Call
from xmsg.bus.bus import Bus, Caller, located
from xmsg.core.addresses import Address, Kind, Party
from xmsg.core.errors import Json, Refusal, StorageError
from xmsg.system import build


async def whoami(call: Call, _: arguments.Nothing) -> Json:
    bus, caller = call.bus, await call.caller()
    view = views.recipient(bus, *located([bus.describe(caller.party)]))
    return {name: view[name] for name in ("address", "kind", "harness", "title", "cwd", "branch")}


async def show(call: Call, wanted: arguments.OneMessage) -> Json:
    bus, caller = call.bus, await call.caller()
    message = await bus.show(caller, wanted.message_id)
    return {**views.record(bus, message), "text": await bus.text(message)}


async def log(call: Call, wanted: arguments.Log) -> Json:
    bus, caller = call.bus, await call.caller()
    messages = await bus.log(caller, wanted.limit, waiting=wanted.waiting)
    records = [views.record(bus, message) for message in messages]
    if wanted.text:
        for message, record in zip(messages, records, strict=True):
            record["text"] = await bus.text(message)
    chains = {message.chain.chain for message in messages if message.chain}
    standings = filter(None, map(bus.context.store.chains.standing, chains))
    return {"messages": records, "chains": {one.chain: one.number for one in standings}}


async def cancel(call: Call, wanted: arguments.OneMessage) -> Json:
    caller = await call.caller()
    return views.record(call.bus, await call.bus.cancel(caller, call.bus.message(wanted.message_id)))


async def stop(call: Call, wanted: arguments.Stop) -> Json:
    try:
        caller = await call.caller()
    except (Refusal, StorageError):  # the brake must work for whoever reaches for it
        caller = Caller(Party(Address("someone"), Kind.MAILBOX))
    await call.bus.stop(caller, wanted.text)
    return switches(call.bus)


async def resume(call: Call, _: arguments.Nothing) -> Json:
    await call.bus.resume(await call.caller())
    return switches(call.bus)


async def status(call: Call, _: arguments.Nothing) -> Json:
    bus = call.bus
    await bus.refresh()
    return {
        "version": __version__,
        "build": build.identity(),
        "pid": os.getpid(),
        "socket": bus.context.socket,
        "database": str(bus.context.store.database.file),
        **switches(bus),
        "faults": {name: fault for name, fault in bus.faults.items() if fault},
        "sessions": [
            {**views.watched_recipient(bus, recipient), "has_tools": has_tools, "held": holds, "one_shot": one_shot}
            for recipient, has_tools, holds, one_shot in bus.sessions()
        ],
    }


def switches(bus: Bus) -> Json:
    settings, stopped_by = bus.context.settings, bus.stopped_by
    return {
        "node": settings.node,
        "enabled": settings.enabled,
        "stopped": bool(stopped_by),
        "stopped_by": stopped_by or None,
        "passes": settings.passes,
        "settings_fault": bus.context.settings_fault or None,
    }
