"""The `mcp` SDK, whichever major is installed: nixpkgs ships 1.x and PyPI 2.x. Nothing else imports it."""

import logging
from collections.abc import AsyncIterator
from typing import Any, NamedTuple, Protocol

from mcp import types
from mcp.server import lowlevel, stdio

from xmsg import __version__
from xmsg.client import tools
from xmsg.core.errors import Json, quoted

# The two majors' signatures differ, so no one set of annotations fits both.
_Server: Any = lowlevel.Server
_stdio_server: Any = stdio.stdio_server
_IS_V1 = hasattr(_Server, "call_tool")


logging.getLogger("mcp").setLevel(logging.CRITICAL)  # it logs whole requests, and logs never hold text


class ToolCall(NamedTuple):
    id: str | int
    name: str
    arguments: Json
    meta: Json
    session: Any  # the SDK's

    async def report_progress(self, seconds: float, words: str) -> None:
        """Does nothing unless the client asked for progress."""
        token = self.meta.get("progressToken", self.meta.get("progress_token"))  # 2.x renames it
        if token is not None:
            await self.session.send_progress_notification(token, seconds, message=words, related_request_id=self.id)


class Session(Protocol):
    """What the SDK needs: its standard input and output, and the tools."""

    def __aiter__(self) -> AsyncIterator[str]: ...

    async def write(self, text: str) -> None: ...

    async def flush(self) -> None: ...

    def list_tools(self) -> list[Json]: ...

    async def call_tool(self, request: ToolCall) -> Json: ...


async def serve(session: Session) -> None:
    """Run one MCP session, until its input ends."""

    async def on_list_tools(*_: object) -> types.ListToolsResult:
        return types.ListToolsResult.model_validate({"tools": session.list_tools()})

    async def on_call_tool(context: Any, params: Any) -> types.CallToolResult | types.ErrorData:
        if params.name not in tools.TOOLS:
            message = f"There is no tool {quoted(params.name)}. Use {', '.join(tools.TOOLS)}."
            return types.ErrorData(code=types.INVALID_PARAMS, message=message)
        meta = dict(context.meta or {})
        request = ToolCall(context.request_id, params.name, params.arguments or {}, meta, context.session)
        return types.CallToolResult.model_validate(await session.call_tool(request))

    about = {"version": __version__, "instructions": tools.INSTRUCTIONS}
    if _IS_V1:
        server = _Server("xmsg", **about)
        server.list_tools()(on_list_tools)
        # Not its `call_tool` decorator, which lists the tools for each call and turns errors into results.
        server.request_handlers[types.CallToolRequest] = lambda call: on_call_tool(server.request_context, call.params)
    else:
        server = _Server("xmsg", **about, on_list_tools=on_list_tools, on_call_tool=on_call_tool)
        server.middleware = []  # by default it makes a tracing span for each call, and xmsg exports none
    options = server.create_initialization_options(lowlevel.NotificationOptions(tools_changed=True))
    async with _stdio_server(session, session) as (incoming, outgoing):
        await server.run(incoming, outgoing, options)
