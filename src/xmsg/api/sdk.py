"""The `mcp` SDK, whichever major is installed: nixpkgs ships 1.x and PyPI 2.x. Nothing else imports it."""

import logging
from collections.abc import AsyncIterator, Awaitable, Callable, Collection
from typing import Any, Protocol

from mcp import types
from mcp.server import lowlevel, stdio
from mcp.shared import exceptions

from xmsg import __version__
from xmsg.core.errors import Json, quoted

# The two majors' signatures differ, so no one set of annotations fits both.
_Server: Any = lowlevel.Server
_stdio_server: Any = stdio.stdio_server
_exceptions: Any = exceptions
_IS_V1 = hasattr(_Server, "call_tool")

logging.getLogger("mcp").setLevel(logging.CRITICAL)  # it logs whole requests, and logs never hold text


class Lines(Protocol):
    """What the SDK needs of its standard input and output."""

    def __aiter__(self) -> AsyncIterator[str]: ...

    async def write(self, text: str) -> None: ...

    async def flush(self) -> None: ...


async def serve(
    lines: Lines,
    instructions: str,
    names: Collection[str],
    list_tools: Callable[[], list[Json]],
    call_tool: Callable[[str, Json, Json], Awaitable[Json]],
) -> None:
    """Run one MCP session. `call_tool` takes the name, the arguments and `_meta`, and returns the wire's result."""

    async def on_list_tools(*_: object) -> types.ListToolsResult:
        return types.ListToolsResult.model_validate({"tools": list_tools()})

    async def call(params: Any, meta: Json) -> types.CallToolResult:
        if params.name not in names:
            raise _invalid_params(f"There is no tool {quoted(params.name)}. Use {', '.join(names)}.")
        return types.CallToolResult.model_validate(await call_tool(params.name, params.arguments or {}, meta))

    if _IS_V1:
        server = _Server("xmsg", version=__version__, instructions=instructions)
        wrap: Any = types.ServerResult

        # Not the decorators, which would list the tools again and check each call against them with jsonschema.
        async def list_v1(_: object) -> object:
            return wrap(await on_list_tools())

        async def call_v1(request: Any) -> object:
            meta = request.params.meta
            return wrap(await call(request.params, meta.model_dump(by_alias=True) if meta else {}))

        server.request_handlers |= {types.ListToolsRequest: list_v1, types.CallToolRequest: call_v1}
    else:

        async def call_v2(context: Any, params: Any) -> types.CallToolResult:
            return await call(params, dict(context.meta or {}))

        server = _Server(
            "xmsg", version=__version__, instructions=instructions, on_list_tools=on_list_tools, on_call_tool=call_v2
        )
        getattr(server, "middleware", []).clear()  # tracing, which nothing here collects
    options = server.create_initialization_options(lowlevel.NotificationOptions(tools_changed=True))
    async with _stdio_server(lines, lines) as (incoming, outgoing):
        await server.run(incoming, outgoing, options)


def _invalid_params(message: str) -> Exception:
    data = types.ErrorData(code=types.INVALID_PARAMS, message=message)
    error: Exception = _exceptions.McpError(data) if _IS_V1 else _exceptions.MCPError(data.code, data.message)
    return error
