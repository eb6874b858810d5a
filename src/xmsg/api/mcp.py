"""`mcp`: the rest of the connection is one MCP session, which the SDK serves and `xmsg mcp` relays for a harness."""

import asyncio
import gc
import importlib
import logging
import time
from collections.abc import AsyncIterator
from contextlib import closing, suppress
from dataclasses import replace
from functools import cache
from typing import TYPE_CHECKING

from pydantic import BaseModel
from pydantic_core import from_json

from xmsg.api import arguments
from xmsg.api.calls import Call, Calls
from xmsg.api.connection import to_json
from xmsg.api.operations import perform
from xmsg.bus.bus import McpConnection
from xmsg.bus.ports import Observer
from xmsg.client import tools
from xmsg.client.relay import KEY_FIELD, SPENT_FIELD
from xmsg.client.text import waiting_for
from xmsg.core.errors import Code, Json, Refusal, StorageError
from xmsg.core.messages import Via

if TYPE_CHECKING:
    from xmsg.api.sdk import ToolCall

log = logging.getLogger(__name__)

_TOOLS_CHANGED = {"jsonrpc": "2.0", "method": "notifications/tools/list_changed"}
_FIRST_PROGRESS, _NEXT_PROGRESS = 1, 10  # seconds. Claude Code ends a call that is silent for 30 minutes


async def mcp(call: Call, wanted: arguments.Mcp) -> None:
    if call.name:
        with suppress(Refusal, StorageError):  # the first tool call will say what is wrong with the name
            await replace(call, over_mcp=True).caller()  # joins, so that others can write to it at once
    connected = call.bus.mcp_connected(call.evidence.ancestry, wanted.resumed)
    with connected as mcp_connection, closing(Calls(call.bus, call.connection)) as calls:
        try:
            await asyncio.to_thread(_import_sdk)  # which takes a second, and must not stall the hooks
        except ImportError as error:
            remedy = "Run `xmsg shutdown`, and try again. If that does not help, install xmsg anew."
            raise Refusal(Code.UNAVAILABLE, f"The daemon cannot load the mcp SDK: {error}.", remedy) from error
        await call.connection.send({"status": "ok", "socket": call.bus.health().socket})
        await _Session(call, calls, mcp_connection, wanted.reply_only).run()


@cache
def _import_sdk() -> None:
    BaseModel.model_config["defer_build"] = True  # a third of its time goes to models that xmsg never uses
    try:
        importlib.import_module("xmsg.api.sdk")
    finally:
        BaseModel.model_config.pop("defer_build", None)  # several threads may have waited for the one import
    gc.freeze()  # or every full collection would walk through its thousands of classes, with all calls waiting


class _Session(Observer):
    """Also the SDK's `Session`."""

    def __init__(self, opening: Call, calls: Calls, mcp: McpConnection, reply_only: bool) -> None:
        self._opening, self._bus, self._connection = opening, opening.bus, opening.connection
        self._calls, self._mcp, self._reply_only = calls, mcp, reply_only
        self._adapter: str | None = None
        self._switched = asyncio.Event()
        self._tasks = asyncio.TaskGroup()
        self._unanswered: dict[str | int, Call] = {}  # by their request's id, until the answer has been written
        self._cancelled: set[str | int] = set()  # before they began, which the 1.x SDK overlooks

    async def run(self) -> None:
        from xmsg.api import sdk

        try:
            async with self._tasks:
                announcer = self._tasks.create_task(self._announce_switch())
                await sdk.serve(self)
                announcer.cancel()
        except* Exception as errors:  # whatever a client did to its own session, the others go on
            if not self._connection.is_gone:
                log.warning("an MCP session ended with %s", type(errors.exceptions[0]).__name__)

    async def __aiter__(self) -> AsyncIterator[str]:
        while line := await self._connection.read_line():
            try:
                frame = from_json(line)
            except ValueError:  # the relay has answered what is not JSON
                continue
            match frame:
                case {"method": "notifications/cancelled", "params": {"requestId": str() | int() as request_id}}:
                    self._give_up(request_id)
            yield line.decode()

    def _give_up(self, request_id: str | int) -> None:
        """The SDK ends the call. If that has taken mail already, the mail goes back."""
        if call := self._unanswered.pop(request_id, None):
            self._calls.given_up(call)
        else:
            self._cancelled.add(request_id)

    async def write(self, text: str) -> None:
        await self._connection.write(text)
        if self._unanswered and (call := self._unanswered.pop(from_json(text).get("id"), None)):
            self._calls.written(call)

    async def flush(self) -> None:
        pass

    def switches_changed(self) -> None:
        self._switched.set()

    async def _announce_switch(self) -> None:
        with self._bus.observed_by(self):
            while True:
                was_enabled = self._bus.settings.enabled
                await self._switched.wait()
                self._switched.clear()
                if self._bus.settings.enabled != was_enabled:
                    await self._connection.send(_TOOLS_CHANGED)

    def list_tools(self) -> list[Json]:
        self._bus.tools_listed(self._mcp)
        return tools.offered(enabled=self._bus.settings.enabled, reply_only=self._reply_only)

    async def call_tool(self, request: "ToolCall") -> Json:
        """The work has a task of its own, so that a send or a start is not cut in half when the client hangs up."""
        if request.id in self._cancelled:
            return {"content": [], "isError": True}
        fields = dict(request.arguments)
        call = self._call(request.meta, as_agent=str(fields.pop("as_agent", None) or ""))
        self._unanswered[request.id] = call
        work = self._tasks.create_task(self._result(call, request.name, fields))
        try:
            await _report_progress(request, call, work)
        finally:
            if not self._connection.is_gone:
                work.cancel()
        self._adapter = call.adapter
        return work.result()

    def _call(self, meta: Json, as_agent: str) -> Call:
        spent = meta.get(SPENT_FIELD)
        return Call(
            bus=self._bus,
            connection=self._connection,
            evidence=self._opening.evidence._replace(meta=meta, as_agent=as_agent, adapter=self._adapter),
            name=self._opening.name,
            over_mcp=True,
            via=Via.TOOL,
            key=str(meta.get(KEY_FIELD, "")),
            spent=spent if isinstance(spent, int | float) else 0,
        )

    async def _result(self, call: Call, name: str, fields: Json) -> Json:
        began = time.monotonic() - call.spent
        try:
            self._bus.check_switch()
            if self._reply_only and name not in tools.REPLY_ONLY:
                raise Refusal(Code.DENIED, "This session may only answer messages.", "Use `reply`, or ask your user.")
            with self._calls.running(call):
                value, is_error = call.presented(await perform(call, name, fields) or {}), False
        except Refusal as refusal:
            value, is_error = refusal.frame(), True
        # A path that is no UTF-8 leaves half a surrogate pair, which the SDK could not write.
        text = to_json(value).encode(errors="replace").decode()
        result = {"content": [{"type": "text", "text": text}], "structuredContent": from_json(text)}
        if call.lease and (offer := call.lease.offer).adapter:
            altered = self._bus.adapter(offer.adapter).altered_in_result(offer, call.evidence, time.monotonic() - began)
            if altered:  # a harness would make a text of its own from `structuredContent`, without the escapes
                result = {"content": [{"type": "text", "text": _with_json_escapes(text, altered)}]}
        return result | {"isError": is_error}


def _with_json_escapes(text: str, characters: str) -> str:
    """The same JSON without these characters, which must be none of JSON's own."""
    return text.translate({ord(character): f"\\u{ord(character):04x}" for character in characters})


async def _report_progress(request: "ToolCall", call: Call, work: asyncio.Task[Json]) -> None:
    """Until the work is done."""
    seconds, pause = call.spent, _FIRST_PROGRESS
    while True:
        await asyncio.wait([work], timeout=pause)
        if work.done():
            return
        seconds += pause
        pause = _NEXT_PROGRESS
        await request.report_progress(seconds, waiting_for(call.awaited or "xmsg", seconds))
