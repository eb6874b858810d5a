"""Notes, which go past Codex's queue, straight into the history of a thread that a server holds.

A prompt that the person has queued begins 20 ms after a turn ends, so a note that waits for the end comes too late.
But one that is added to a running turn costs a model request, with one exception: a message in the form of a
subagent's, added while the final answer is being written. Only a client that has joined the thread hears that begin.
"""

from collections.abc import Collection
from contextlib import suppress
from typing import Any

from xmsg.core.errors import Json
from xmsg.harnesses.codex import rpc
from xmsg.harnesses.records import dig, string, text_of


async def add(server: rpc.Server, thread: str, text: str, *, is_in_turn: bool) -> None:
    as_subagent = {"type": "agent_message", "author": "/root/xmsg", "recipient": "/root"}
    item = as_subagent if is_in_turn else {"type": "message", "role": "user"}
    content = [{"type": "input_text", "text": text}]
    await server.call("thread/inject_items", threadId=thread, items=[{**item, "content": content}])


def text_in(row: Json) -> str:
    """Of a rollout's row that may be a note."""
    match row.get("type"), row.get("payload"):
        case "response_item", ({"role": "user"} | {"type": "agent_message"}) as item:
            return text_of(dig(item, "content"))
    return ""


class FinalAnswers:
    """Which threads are writing their final answer, as heard on one connection."""

    def __init__(self, server: rpc.Server) -> None:
        self.joined: set[str] = set()
        self.under_way: set[str] = set()
        self._server = server
        self._commentaries: dict[str, str] = {}  # by thread, the last item known to be no final answer

    async def follow(self, threads: Collection[str]) -> None:
        """Only these, since a thread that has a client stays loaded."""
        for thread in self.joined.difference(threads):
            await self._call("thread/unsubscribe", threadId=thread)
            self.joined.discard(thread)
            self.under_way.discard(thread)
            self._commentaries.pop(thread, None)
        for thread in set(threads) - self.joined:
            self.joined.add(thread)
            await self._call("thread/resume", threadId=thread, excludeTurns=True)

    def hear(self, message: Json) -> bool:
        """Whether this notification is the first sign of a final answer."""
        thread = string(message, "params", "threadId")
        if thread not in self.joined:
            return False
        match message.get("method"), message.get("params"):
            case "item/started", {"item": {"phase": "commentary" | "partial_answer", "id": str(item)}}:
                self._commentaries[thread] = item
            case "item/started", {"item": {"type": "agentMessage"}}:
                return self._begins(thread)
            case "item/agentMessage/delta", {"itemId": item} if item != self._commentaries.get(thread):
                return self._begins(thread)  # it had begun before xmsg joined
            case "item/completed" | "turn/completed", _:
                self.under_way.discard(thread)
        return False

    def _begins(self, thread: str) -> bool:
        is_news = thread not in self.under_way
        self.under_way.add(thread)
        return is_news

    async def _call(self, method: str, **params: Any) -> None:
        with suppress(rpc.Rejected):  # the note then waits until the thread is idle
            await self._server.call(method, **params)
