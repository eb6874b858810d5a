"""`mcp`: the rest of the connection is one MCP session, which `xmsg mcp` relays for a harness.

The SDK runs the session, but tool calls are taken out before they reach it: its queues and checks would cost half as
much again as the call itself.
"""

import asyncio
import gc
import importlib
import logging
from collections.abc import AsyncIterator
from contextlib import closing, suppress
from dataclasses import replace
from functools import cache

from pydantic import BaseModel
from pydantic_core import from_json

from xmsg.api import arguments
from xmsg.api.calls import Call, Calls
from xmsg.api.connection import to_json
from xmsg.api.operations import perform
from xmsg.bus.bus import McpConnection
from xmsg.bus.ports import Observer
from xmsg.client import tools
from xmsg.client.relay import KEY_FIELD
from xmsg.core.errors import Code, Json, Refusal, StorageError, quoted
from xmsg.core.messages import Via

log = logging.getLogger(__name__)

_TOOLS_CHANGED = {"jsonrpc": "2.0", "method": "notifications/tools/list_changed"}
_INVALID_PARAMS = -32602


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
        await call.connection.send({"status": "ok", "socket": call.bus.context.socket})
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
    """Also the SDK's `Lines`."""

    def __init__(self, opening: Call, calls: Calls, mcp: McpConnection, reply_only: bool) -> None:
        self._opening, self._bus, self._connection = opening, opening.bus, opening.connection
        self._calls, self._mcp, self._reply_only = calls, mcp, reply_only
        self._adapter: str | None = None
        self._switched = asyncio.Event()
        self._tasks = asyncio.TaskGroup()
        self._running: dict[str | int, asyncio.Task[None]] = {}  # the tool calls, by their request's id

    async def run(self) -> None:
        from xmsg.api import sdk

        try:
            async with self._tasks:
                announcer = self._tasks.create_task(self._announce_switch())
                await sdk.serve(self, tools.INSTRUCTIONS, self._list_tools)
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
                case {"method": "tools/call", "id": str() | int() as request_id}:
                    self._running[request_id] = self._tasks.create_task(self._answer(request_id, frame.get("params")))
                    await asyncio.sleep(0)  # a client with many lines in the buffer must not keep the others waiting
                case {"method": "notifications/cancelled", "params": {"requestId": str() | int() as request_id}}:
                    if task := self._running.pop(request_id, None):
                        task.cancel()
                case {"jsonrpc": _}:
                    yield line.decode()

    async def write(self, text: str) -> None:
        await self._connection.write(text)

    async def flush(self) -> None:
        pass

    def switches_changed(self) -> None:
        self._switched.set()

    async def _announce_switch(self) -> None:
        with self._bus.observed_by(self):
            while True:
                was_enabled = self._bus.context.settings.enabled
                await self._switched.wait()
                self._switched.clear()
                if self._bus.context.settings.enabled != was_enabled:
                    await self._connection.send(_TOOLS_CHANGED)

    def _list_tools(self) -> list[Json]:
        self._bus.tools_listed(self._mcp)
        return tools.offered(enabled=self._bus.context.settings.enabled, reply_only=self._reply_only)

    async def _answer(self, request_id: str | int, params: object) -> None:
        call = None
        try:
            name, fields, meta = _tool_call(params)
        except ValueError as error:
            answer = f'"error":{to_json({"code": _INVALID_PARAMS, "message": str(error)})}'
        else:
            call = self._call(meta, as_agent=str(fields.pop("as_agent", None) or ""))
            answer = f'"result":{await self._result(call, name, fields)}'
            self._adapter = call.adapter
        self._running.pop(request_id, None)
        with suppress(ConnectionError):  # the other calls end by themselves
            await self._connection.write(f'{{"jsonrpc":"2.0","id":{to_json(request_id)},{answer}}}\n')
            if call:
                self._calls.written(call)

    def _call(self, meta: Json, as_agent: str) -> Call:
        return Call(
            bus=self._bus,
            connection=self._connection,
            evidence=self._opening.evidence._replace(meta=meta, as_agent=as_agent, adapter=self._adapter),
            name=self._opening.name,
            over_mcp=True,
            via=Via.TOOL,
            key=str(meta.get(KEY_FIELD, "")),
        )

    async def _result(self, call: Call, name: str, fields: Json) -> str:
        """As JSON. It holds the same object twice, as text and as structure, and that is encoded only once."""
        try:
            self._bus.check_switch()
            if self._reply_only and name not in tools.REPLY_ONLY:
                raise Refusal(Code.DENIED, "This session may only answer messages.", "Use `reply`, or ask your user.")
            with self._calls.running(call):
                text, is_error = to_json(await perform(call, name, fields) or {}), "false"
        except Refusal as refusal:
            text, is_error = to_json(refusal.frame()), "true"
        return (
            f'{{"content":[{{"type":"text","text":{to_json(text)}}}],"structuredContent":{text},"isError":{is_error}}}'
        )


def _tool_call(params: object) -> tuple[str, Json, Json]:
    """The name, the arguments and `_meta`. Raises ValueError."""
    given = params if isinstance(params, dict) else {}
    name, fields, meta = str(given.get("name", "")), given.get("arguments") or {}, given.get("_meta") or {}
    if name not in tools.TOOLS:
        raise ValueError(f"There is no tool {quoted(name)}. Use {', '.join(tools.TOOLS)}.")
    if not (isinstance(fields, dict) and isinstance(meta, dict)):
        raise ValueError("`arguments` and `_meta` must be objects.")
    return name, fields, meta
