"""The `mcp` SDK, whichever major is installed: nixpkgs ships 1.x and PyPI 2.x. Nothing else imports it."""

import logging
from collections.abc import AsyncIterator, Callable
from typing import Any, Protocol

from mcp import types
from mcp.server import lowlevel, stdio

from xmsg import __version__
from xmsg.core.errors import Json

# The two majors' signatures differ, so no one set of annotations fits both.
_Server: Any = lowlevel.Server
_stdio_server: Any = stdio.stdio_server
_IS_V1 = hasattr(_Server, "call_tool")

logging.getLogger("mcp").setLevel(logging.CRITICAL)  # it logs whole requests, and logs never hold text


class Lines(Protocol):
    """What the SDK needs of its standard input and output."""

    def __aiter__(self) -> AsyncIterator[str]: ...

    async def write(self, text: str) -> None: ...

    async def flush(self) -> None: ...


async def serve(lines: Lines, instructions: str, list_tools: Callable[[], list[Json]]) -> None:
    """Run one MCP session, all but its tool calls."""

    async def on_list_tools(*_: object) -> types.ListToolsResult:
        return types.ListToolsResult.model_validate({"tools": list_tools()})

    if _IS_V1:
        server = _Server("xmsg", version=__version__, instructions=instructions)
        server.list_tools()(on_list_tools)
    else:
        server = _Server("xmsg", version=__version__, instructions=instructions, on_list_tools=on_list_tools)
    options = server.create_initialization_options(lowlevel.NotificationOptions(tools_changed=True))
    async with _stdio_server(lines, lines) as (incoming, outgoing):
        await server.run(incoming, outgoing, options)
