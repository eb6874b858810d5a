"""The operations for people and their tools: looking, stopping, cancelling."""

import os

from xmsg import __version__
from xmsg.api import arguments, attention, views
from xmsg.api.calls import Call
from xmsg.api.history import reader
from xmsg.bus.bus import Bus, Caller, located
from xmsg.core.addresses import Address, Kind, Party
from xmsg.core.errors import Json, Refusal, StorageError
from xmsg.system import build


async def whoami(call: Call, _: arguments.Nothing) -> Json:
    bus, caller = call.bus, await reader(call)
    view = views.recipient(bus, *located([bus.describe(caller.party)]))
    return {name: view[name] for name in ("address", "kind", "harness", "title", "cwd", "branch")}


async def cancel(call: Call, wanted: arguments.OneMessage) -> Json:
    caller = await reader(call)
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
        "socket": bus.health().socket,
        "database": str(bus.health().database),
        **switches(bus),
        "needs": attention.listed(bus),
        "faults": bus.health().faults,
        "harness_pids": sorted(bus.harness_pids()),
        "sessions": [
            {**views.watched_recipient(bus, recipient), "has_tools": has_tools, "held": holds, "one_shot": one_shot}
            for recipient, has_tools, holds, one_shot in bus.sessions()
        ],
    }


def switches(bus: Bus) -> Json:
    settings, stopped_by = bus.settings, bus.stopped_by
    return {
        "node": settings.node,
        "enabled": settings.enabled,
        "stopped": bool(stopped_by),
        "stopped_by": stopped_by or None,
        "passes": settings.passes,
        "settings_fault": bus.health().settings_fault or None,
    }
