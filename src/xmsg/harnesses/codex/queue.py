"""Codex's own queue, which starts a turn only on an idle thread. Urgent mail steers a running turn instead.

The queue is on disk and outlives its thread, and Codex runs an item as often as it is added. So an offer may be made
again only once it has been taken out.
"""

from contextlib import suppress

from xmsg.bus.ports import Rendered, Unreachable
from xmsg.core.errors import Json
from xmsg.harnesses.codex import mentions, rpc
from xmsg.harnesses.codex.rollout import CLIENT_PREFIX
from xmsg.harnesses.records import dig

_CAPACITY = 100  # items. One page holds them all, which matters: a cursor is an offset, and items come and go


async def add(server: rpc.Server, thread: str, cwd: str, rendered: Rendered, turn: str = "") -> None:
    """If `turn` is given and still takes input, the message joins it. Codex then holds it only in memory."""
    content = [{"type": "text", "text": item} for item in await mentions.split_for(server, cwd, rendered.text)]
    message = {"threadId": thread, "clientUserMessageId": CLIENT_PREFIX + rendered.message_id, "input": content}
    if turn:
        with suppress(rpc.Rejected):
            await server.call("turn/steer", expectedTurnId=turn, **message)
            return
    await server.call("thread/queue/add", **message)


async def remove(server: rpc.Server, thread: str, message_id: str) -> bool:
    """Whether the message was still there. Raises Unreachable if that cannot be told."""
    removed = False
    for item in await _items(server, thread):
        if item["clientUserMessageId"] == CLIENT_PREFIX + message_id:
            answer = await server.call("thread/queue/delete", threadId=thread, queuedSubmissionId=item.get("id"))
            removed |= dig(answer, "deleted") is True
    return removed


async def _items(server: rpc.Server, thread: str) -> list[Json]:
    found, cursor = [], None
    while True:
        page = await server.call("thread/queue/list", threadId=thread, cursor=cursor, limit=_CAPACITY)
        items = dig(page, "data")
        if not (isinstance(items, list) and all(isinstance(dig(one, "clientUserMessageId"), str) for one in items)):
            raise Unreachable("Codex lists its queue in a format that this version of xmsg does not know")
        found += items
        if not (cursor := page.get("nextCursor")):
            return found
