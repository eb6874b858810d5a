"""`mcp`: the rest of the connection is one MCP session, which `xmsg mcp` relays for a harness."""

import asyncio
import gc
import importlib
import json
import logging
import re
from collections.abc import AsyncIterator
from contextlib import closing, suppress
from dataclasses import replace
from functools import cache

from xmsg.api import arguments, tools
from xmsg.api.calls import Call, Calls
from xmsg.api.operations import perform
from xmsg.bus.bus import Bus, McpConnection
from xmsg.bus.ports import Observer
from xmsg.client.relay import CANCELLED_FIELD, KEY_FIELD
from xmsg.core.errors import Code, Json, Refusal, StorageError
from xmsg.core.escaping import well_formed
from xmsg.core.messages import Via

log = logging.getLogger(__name__)

_CANCELLED = re.compile(rb'{"%b":"(\w+)"}' % CANCELLED_FIELD.encode())
_USED = "mcp_used"
_TOOLS_CHANGED = {"jsonrpc": "2.0", "method": "notifications/tools/list_changed"}


async def mcp(call: Call, wanted: arguments.Mcp) -> None:
    if call.name:
        with suppress(Refusal, StorageError):  # the first tool call will say what is wrong with the name
            await replace(call, over_mcp=True).caller()  # joins, so that others can write to it at once
    connected = call.bus.mcp_connected(call.evidence.ancestry, wanted.resumed)
    with connected as mcp_connection, closing(Calls(call.bus, call.connection)) as calls:
        await _load_sdk(call.bus)
        await call.connection.send({"status": "ok", "socket": call.bus.context.socket})
        await _Session(call, calls, mcp_connection, wanted.reply_only).run()


async def load_sdk_if_used(bus: Bus) -> None:
    """Codex's first turn waits only a second for its tools, so a daemon that has ever served MCP gets ready early."""
    with suppress(Refusal, StorageError):
        if bus.context.store.fact(_USED):
            await _load_sdk(bus)


async def _load_sdk(bus: Bus) -> None:
    """The import takes a second and 40 MB. A thread keeps it from stalling the hooks."""
    with suppress(StorageError):
        if not bus.context.store.fact(_USED):
            bus.context.store.set_fact(_USED, "yes")
    try:
        await asyncio.to_thread(_import_sdk)
    except ImportError as error:
        remedy = "Run `xmsg shutdown`, and try again. If that does not help, install xmsg anew."
        raise Refusal(Code.UNAVAILABLE, f"The daemon cannot load the mcp SDK: {error}.", remedy) from error


@cache
def _import_sdk() -> None:
    importlib.import_module("xmsg.api.sdk")
    gc.freeze()  # or every full collection would walk through its thousands of classes, with all calls waiting


class _Session(Observer):
    """Also the SDK's `Lines`."""

    def __init__(self, opening: Call, calls: Calls, mcp: McpConnection, reply_only: bool) -> None:
        self._opening, self._bus, self._connection = opening, opening.bus, opening.connection
        self._calls, self._mcp, self._reply_only = calls, mcp, reply_only
        self._switched = asyncio.Event()

    async def run(self) -> None:
        from xmsg.api import sdk

        try:
            async with asyncio.TaskGroup() as tasks:
                announcer = tasks.create_task(self._announce_switch())
                await sdk.serve(self, tools.INSTRUCTIONS, tools.TOOLS, self._list_tools, self._call_tool)
                announcer.cancel()
        except* Exception as errors:  # whatever a client did to its own session, the others go on
            if not self._connection.is_gone:
                log.warning("an MCP session ended with %s", type(errors.exceptions[0]).__name__)

    async def __aiter__(self) -> AsyncIterator[str]:
        while line := await self._connection.read_line():
            if cancelled := _CANCELLED.match(line):
                self._calls.cancelled(cancelled[1].decode())
            else:
                yield line.decode(errors="replace")

    async def write(self, text: str) -> None:
        await self._connection.write(text)
        self._calls.written(text)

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
        return tools.offered(self._bus, reply_only=self._reply_only)

    async def _call_tool(self, name: str, fields: Json, meta: Json) -> Json:
        evidence = replace(self._opening.evidence, meta=meta, as_agent=str(fields.pop("as_agent", None) or ""))
        call = replace(self._opening, evidence=evidence, over_mcp=True, via=Via.TOOL, key=str(meta.get(KEY_FIELD, "")))
        try:
            self._check(name)
            with self._calls.running(call):
                return _result(await perform(call, name, fields) or {})
        except Refusal as refusal:
            return {**_result(refusal.frame()), "isError": True}

    def _check(self, name: str) -> None:
        self._bus.check_switch()
        if self._reply_only and name not in tools.REPLY_ONLY:
            raise Refusal(Code.DENIED, "This session may only answer messages.", "Use `reply`, or ask your user.")


def _result(fields: Json) -> Json:
    text = well_formed(json.dumps(fields, ensure_ascii=False, separators=(",", ":")))
    return {"content": [{"type": "text", "text": text}], "structuredContent": json.loads(text)}
