"""Every operation that a client can ask for."""

import logging
from collections.abc import Awaitable, Callable, Mapping
from typing import Any, NamedTuple

from xmsg.api import arguments, attention, events, history, messaging, oversight, plumbing, workers
from xmsg.api.calls import Call
from xmsg.core.errors import Code, Json, Refusal, StorageError, quoted

log = logging.getLogger(__name__)


class Operation(NamedTuple):
    arguments: type[arguments.Arguments]
    run: Callable[[Call, Any], Awaitable[Json | None]]  # None from a stream, which has used the connection up


OPERATIONS: dict[str, Operation] = {
    "list": Operation(arguments.List, messaging.list_recipients),
    "send": Operation(arguments.Send, messaging.send),
    "reply": Operation(arguments.Reply, messaging.reply),
    "replies": Operation(arguments.Replies, messaging.replies),
    "inbox": Operation(arguments.Inbox, messaging.inbox),
    "start": Operation(arguments.Start, workers.start),
    "close": Operation(arguments.Close, workers.close),
    "peek": Operation(arguments.OneTarget, workers.peek),
    "name": Operation(arguments.Name, workers.name),
    "allow": Operation(arguments.Allow, workers.allow),
    "allow_pair": Operation(arguments.OneMessage, attention.allow_pair),
    "revoke": Operation(arguments.OneTarget, workers.revoke),
    "whoami": Operation(arguments.Nothing, oversight.whoami),
    "show": Operation(arguments.OneMessage, history.show),
    "log": Operation(arguments.Log, history.log),
    "needs": Operation(arguments.Nothing, attention.needs),
    "dismiss": Operation(arguments.Dismiss, attention.dismiss),
    "cancel": Operation(arguments.OneMessage, oversight.cancel),
    "stop": Operation(arguments.Stop, oversight.stop),
    "resume": Operation(arguments.Nothing, oversight.resume),
    "status": Operation(arguments.Nothing, oversight.status),
    "events": Operation(arguments.Nothing, events.events),
    "listen": Operation(arguments.Listen, plumbing.listen),
    "ack": Operation(arguments.Ack, plumbing.ack),
    "subagent": Operation(arguments.Subagent, plumbing.subagent),
    "hook": Operation(arguments.Hook, plumbing.hook),
    "register": Operation(arguments.Register, plumbing.register),
    "attach": Operation(arguments.Attach, plumbing.attach),
    "tools": Operation(arguments.Tools, plumbing.list_tools),
}


async def perform(
    call: Call, action: str, fields: Mapping[str, Any], operations: Mapping[str, Operation] = OPERATIONS
) -> Json | None:
    """Raises Refusal, also for a fault of xmsg's own, or ConnectionError."""
    if not (operation := operations.get(action)):
        raise Refusal(
            Code.BAD_REQUEST, f"There is no action {quoted(action)}.", f"Use one of: {', '.join(operations)}."
        )
    try:
        return await operation.run(call, arguments.read(operation.arguments, fields))
    except (Refusal, ConnectionError):
        raise
    except StorageError as error:
        raise error.refusal from error
    except Exception as error:
        is_foreseen = isinstance(error, OSError | MemoryError)
        log.error("%s failed: %r", action, error if is_foreseen else type(error), exc_info=not is_foreseen)
        detail = f"`{action}` failed in the daemon: {error if isinstance(error, OSError) else type(error).__name__}."
        raise Refusal(Code.UNAVAILABLE, detail, "Try again. If it fails again, see the daemon's log.") from error
