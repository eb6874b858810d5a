"""The answers with which an MCP session opens, as the daemon would give them, for when it is not there in time."""

from __future__ import annotations

from xmsg import __version__
from xmsg.client import switches, tools

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

_REVISIONS = ("2024-11-05", "2025-06-18", "2025-11-25")  # those that every supported `mcp` SDK speaks, oldest first


def result(request: dict[str, Any], *, reply_only: bool) -> dict[str, Any]:
    """For `initialize` or `tools/list`."""
    if request["method"] == "tools/list":
        return {"tools": tools.offered(enabled=switches.is_on("enabled"), reply_only=reply_only)}
    asked = params.get("protocolVersion") if isinstance(params := request.get("params"), dict) else None
    return {
        "protocolVersion": asked if asked in _REVISIONS else _REVISIONS[-1],
        "capabilities": {"tools": {"listChanged": True}},
        "serverInfo": {"name": "xmsg", "version": __version__},
        "instructions": tools.INSTRUCTIONS,
    }
