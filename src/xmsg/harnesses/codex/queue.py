"""Codex's own queue, which starts a turn only on an idle thread. `turn/start` would cut into a busy one.

The queue is on disk and outlives its thread, and Codex runs an item as often as it is added. So an offer may be made
again only once it has been taken out.
"""

from xmsg.bus.ports import Rendered, Unreachable
from xmsg.harnesses.codex import mentions, rpc
from xmsg.harnesses.codex.rollout import CLIENT_PREFIX
from xmsg.harnesses.records import dig


async def add(server: rpc.Server, thread: str, cwd: str, rendered: Rendered) -> None:
    content = [{"type": "text", "text": await mentions.disarm_for(server, cwd, rendered.text)}]
    client = CLIENT_PREFIX + rendered.message_id
    await server.call("thread/queue/add", threadId=thread, clientUserMessageId=client, input=content)


async def remove(server: rpc.Server, thread: str, message_id: str) -> bool:
    """Whether the message was still there. Raises Unreachable if that cannot be told."""
    removed, cursor = False, None
    while True:
        page = await server.call("thread/queue/list", threadId=thread, cursor=cursor)
        items = dig(page, "data")
        if not isinstance(items, list) or not all(dig(item, "clientUserMessageId") for item in items):
            raise Unreachable("Codex lists its queue in a format that this version of xmsg does not know")
        for item in items:
            if item["clientUserMessageId"] == CLIENT_PREFIX + message_id:
                answer = await server.call("thread/queue/delete", threadId=thread, queuedSubmissionId=item.get("id"))
                removed |= dig(answer, "deleted") is True
        if not (cursor := page.get("nextCursor")):
            return removed
