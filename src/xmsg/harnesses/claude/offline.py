"""The one hook that must work with no daemon: it writes who is calling into a call of an xmsg tool.

The relay would start the daemon for that very call, and without this a subagent would pass for its parent. The hook's
process imports this module, so it uses the standard library alone.
"""

import json

# Home Manager hands the server over in a plugin, whose name differs between its releases.
_PREFIXES = ("mcp__xmsg__", "mcp__plugin_hm_xmsg__", "mcp__plugin_claude-code-home-manager_xmsg__")


def stamp(payload: dict[str, object]) -> dict[str, object]:
    """The output of PreToolUse. `updatedInput` replaces the input, so it must hold all of it."""
    tool, arguments = str(payload.get("tool_name")), payload.get("tool_input")
    caller = payload.get("agent_id") or payload.get("session_id")
    is_ours = payload.get("hook_event_name") == "PreToolUse" and tool.startswith(_PREFIXES)
    if not (is_ours and isinstance(arguments, dict) and isinstance(caller, str)):
        return {}
    return {"hookSpecificOutput": {"hookEventName": "PreToolUse", "updatedInput": {**arguments, "as_agent": caller}}}


def answer(payload: bytes) -> bytes:
    return json.dumps(stamp(json.loads(payload))).encode()
