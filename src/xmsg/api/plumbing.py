"""The operations for hooks, plugins and listeners."""

from xmsg.api import arguments, views
from xmsg.api.calls import Call
from xmsg.api.messaging import take_mail
from xmsg.bus.bus import Submission
from xmsg.bus.ports import SubagentEvent
from xmsg.client import tools
from xmsg.core.errors import Code, Json, Refusal
from xmsg.core.targets import Target


async def listen(call: Call, wanted: arguments.Listen) -> Json:
    """`inbox` for a mailbox, whoever runs it. Acking in the same call makes one round trip a message."""
    caller = call.acting_as(call.bus.mailbox(wanted.name))
    lease = await call.open_lease(caller)
    call.bus.ack(caller, wanted.ack)
    call.bus.stored_first(lease)
    return await take_mail(call, lease, wanted.wait)


async def ack(call: Call, wanted: arguments.Ack) -> Json:
    caller = call.bus.mailbox(wanted.name) if wanted.name else await call.caller()
    call.bus.ack(caller, wanted.message_ids)
    await call.bus.stored()
    return {}


async def subagent(call: Call, wanted: arguments.Subagent) -> Json:
    bus, caller = call.bus, await call.caller()
    if not (session := caller.session):
        raise Refusal(Code.UNKNOWN_CALLER, "Only a session has subagents.", "Make this call from within the session.")
    if wanted.event == "send":
        target = Target(str(session.address._replace(child=wanted.agent_id)))
        submission = Submission(caller, wanted.text, key=call.key, addressed=str(target))
        return views.sent(bus, await bus.send(submission, [target]))
    child = bus.subagent(session, SubagentEvent(wanted.event), wanted.agent_id, wanted.name, wanted.agent_type)
    await bus.stored()
    return {"address": bus.full_address(child.address)}


async def list_tools(call: Call, wanted: arguments.Tools) -> Json:
    offered = tools.offered(enabled=call.bus.settings.enabled, reply_only=wanted.reply_only)
    return {"tools": offered, "instructions": tools.INSTRUCTIONS}


async def hook(call: Call, wanted: arguments.Hook) -> Json:
    output = await call.bus.adapter(wanted.harness).hook(call.evidence, wanted.event, wanted.payload)
    await call.bus.stored()
    return {"output": output}


async def register(call: Call, wanted: arguments.Register) -> Json:
    return await call.bus.adapter(wanted.harness).register(call.evidence, wanted.model_extra or {})


async def attach(call: Call, wanted: arguments.Attach) -> None:
    await call.bus.adapter(wanted.adapter).attach(call.evidence, wanted.model_extra or {}, call.connection)
