"""Reading what was said."""

from datetime import datetime

from xmsg.api import arguments, views
from xmsg.api.calls import Call
from xmsg.bus.bus import Bus, Caller, Entry, Query
from xmsg.core.addresses import NAME, RESERVED_NAMES, Address, Kind, Party
from xmsg.core.errors import Json


async def reader(call: Call) -> Caller:
    """The caller of a call that only reads: a `from` that names no mailbox does not make one."""
    name = call.name.strip().lower()
    if call.over_mcp or not NAME.fullmatch(name) or name in RESERVED_NAMES or call.bus.lookup(Address(name)):
        return await call.caller()
    caller = await call.bus.identify(call.evidence)
    return caller if caller.session else caller._replace(party=Party(Address(name), Kind.MAILBOX))


async def show(call: Call, wanted: arguments.OneMessage) -> Json:
    bus, caller = call.bus, await reader(call)
    entry = await bus.read(caller, await bus.show(caller, wanted.message_id))
    cost = await bus.cost(entry.message)
    more = views.optional(obstacle=views.obstacle(bus.obstacle(entry.message)), cost=cost and cost._asdict())
    return _view(bus, entry, has_words=True) | more


async def log(call: Call, wanted: arguments.Log) -> Json:
    bus, caller = call.bus, await reader(call)
    target = wanted.party and bus.read_target(wanted.party)
    party = await bus.party(caller, target) if target else None
    since = wanted.since.timestamp() if isinstance(wanted.since, datetime) else 0
    if isinstance(wanted.since, float):
        since = bus.now() - wanted.since
    query = Query(wanted.limit, party, since, wanted.thread, wanted.before, wanted.grep, wanted.text)
    page = await (bus.waiting if wanted.waiting else bus.history)(caller, query)
    chains = {entry.message.chain.chain for entry in page.entries if entry.message.chain}
    standings = filter(None, map(bus.standing, chains))
    return {
        "messages": [_view(bus, entry, has_words=wanted.text) for entry in page.entries],
        "chains": {one.chain: one.number for one in standings},
        **views.optional(older=page.older, unreadable=page.unreadable, **{"with": party and bus.full_address(party)}),
    }


def _view(bus: Bus, entry: Entry, *, has_words: bool) -> Json:
    record = views.record(bus, entry.message)
    if has_words:
        record["text"] = entry.text
        if entry.message.answer:
            record["answer"] = entry.answer
    return record
