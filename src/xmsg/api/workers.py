"""The operations with which a lead, or the person, runs other sessions."""

from xmsg.api import arguments, messaging, views
from xmsg.api.calls import Call
from xmsg.bus.bus import Caller, StartOptions, Submission
from xmsg.core.addresses import Recipient
from xmsg.core.errors import Code, Json, Refusal, quoted
from xmsg.core.messages import MESSAGE_ID


async def start(call: Call, wanted: arguments.Start) -> Json:
    bus, caller = call.bus, await call.caller()
    asker, parked, text = caller, None, wanted.text
    if MESSAGE_ID.fullmatch(wanted.resume):
        if wanted.text:
            detail = "A task that is asked again takes no new text."
            raise Refusal(Code.BAD_REQUEST, detail, "Leave `text` out, or give the session's address as `resume`.")
        asker, parked, text = await bus.again(caller, wanted.resume)
    elif wanted.resume:
        parked = await _local(call, caller, wanted.resume)
    options = StartOptions(
        harness=wanted.harness,
        cwd=wanted.cwd,
        title=wanted.title,
        worktree=wanted.worktree.strip(),
        model=wanted.model.strip(),
        effort=wanted.effort.strip(),
        access=wanted.access,
        resume=parked,
        caller=caller,
        evidence=call.evidence,
    )
    addressed = repr((wanted.harness, wanted.resume, wanted.cwd or caller.cwd, wanted.worktree))
    opened = await bus.start(Submission(asker, text, key=call.key, addressed=addressed), options)
    result = await messaging.with_answers(call, caller, opened.sent, wanted.wait)
    amiss = views.optional(blocked=opened.blocked, left_behind=[*opened.left_behind], faults=[*opened.faults])
    return {**result, **_place(call, opened.session), "attach": opened.attach, **amiss}


async def close(call: Call, wanted: arguments.Close) -> Json:
    caller = await call.caller()
    target = await _local(call, caller, wanted.target)
    closed = await call.bus.close(caller, target.party, remove=wanted.remove, path=call.evidence.env.get("PATH", ""))
    own = [request for request in closed.requests if request.sender.address == caller.address]
    result = await messaging.answers(call, caller, own, 0) if own else {"messages": [], "replies": []}
    worktree = views.optional(uncommitted=[*closed.uncommitted], removed=wanted.remove)
    return {**result, **_place(call, closed.session), **worktree}


async def peek(call: Call, wanted: arguments.OneTarget) -> Json:
    caller = await call.caller()
    target = await _local(call, caller, wanted.target)
    standing = call.bus.describe(target.party)  # a name finds a worker at a trust dialog among the parked
    seen = await call.bus.peek(caller, target.party, call.evidence.env.get("PATH", ""))
    found = views.optional(
        reason=standing.reason,
        pending=seen.pending,
        screen=seen.screen,
        tmux=seen.terminal and seen.terminal._asdict(),
        attach=seen.attach,
    )
    return {**_place(call, target), "session_status": standing.status, **found}


async def name(call: Call, wanted: arguments.Name) -> Json:
    session = await _local(call, await call.caller(), wanted.target)
    call.bus.give_name(session.party, wanted.name.strip())
    await call.bus.stored()
    return {"address": call.bus.full_address(session.address), "name": views.name_of(call.bus, session)}


async def allow(call: Call, wanted: arguments.Allow) -> Json:
    bus, caller = call.bus, await call.caller()
    passes = wanted.passes or bus.settings.passes
    allowed = await bus.allow(caller, await _local(call, caller, wanted.target), passes)
    told = [bus.full_address(address) for address in allowed.told]
    return {"passes": passes, "told": told, **views.optional(next_prompt=allowed.is_for_next_prompt)}


async def revoke(call: Call, wanted: arguments.OneTarget) -> Json:
    bus, caller = call.bus, await call.caller()
    member = (await _local(call, caller, wanted.target)).address
    partners = await bus.revoke(caller, member)
    return {"address": bus.full_address(member), "partners": [bus.full_address(one) for one in partners]}


async def _local(call: Call, caller: Caller, text: str) -> Recipient:
    bus = call.bus
    target = bus.read_target(text)
    if target.node:
        raise Refusal(Code.DENIED, f"{quoted(text)} is on another node.", f"Do that on {target.node}.")
    await bus.refresh()
    return bus.resolve_session(caller, target.word)


def _place(call: Call, session: Recipient) -> Json:
    return {
        "address": call.bus.full_address(session.address),
        "cwd": session.cwd or None,
        "branch": session.branch or None,
    }
