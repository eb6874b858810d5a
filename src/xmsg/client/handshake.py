"""The answers with which an MCP session opens, as the daemon would give them, for when it is not there in time."""

from __future__ import annotations

from xmsg import __version__
from xmsg.client import switches, tools

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

_REVISIONS = ("2024-11-05", "2025-06-18", "2025-11-25")  # those that every supported `mcp` SDK speaks, oldest first

# Revision 2026-07-28 has no handshake, and its clients take a result without these fields for a failure.
STAND_IN = {
    "jsonrpc": "2.0",
    "method": "initialize",
    "params": {"protocolVersion": _REVISIONS[-1], "capabilities": {}, "clientInfo": {"name": "xmsg", "version": ""}},
}
IN_EVERY_LATER_RESULT = {"resultType": "complete", "ttlMs": 0, "cacheScope": "private"}


def result(request: dict[str, Any], *, reply_only: bool) -> dict[str, Any]:
    """For `initialize`, `ping` or `tools/list`."""
    if request["method"] == "ping":
        return {}
    if request["method"] == "tools/list":
        return {"tools": tools.offered(enabled=switches.is_on("enabled"), reply_only=reply_only)}
    asked = params.get("protocolVersion") if isinstance(params := request.get("params"), dict) else None
    return {
        "protocolVersion": asked if asked in _REVISIONS else _REVISIONS[-1],
        "capabilities": {"tools": {"listChanged": True}},
        "serverInfo": {"name": "xmsg", "version": __version__},
        "instructions": tools.INSTRUCTIONS,
    }
