"""The one hook that must work with no daemon, which runs before a call of xmsg.

It writes who is calling into the call: the relay would start the daemon for that very call, and without this a subagent
would pass for its parent. And it has the person asked before `start`. The hook's process imports this module, so it
uses the standard library alone.
"""

import json

# Home Manager hands the server over in a plugin, whose name differs between its releases.
_PREFIXES = ("mcp__xmsg__", "mcp__plugin_hm_xmsg__", "mcp__plugin_claude-code-home-manager_xmsg__")
START_TOOLS = tuple(f"{prefix}start" for prefix in _PREFIXES)
_UNASKING_MODES = ("auto", "bypassPermissions", "plan")  # plan mode can take after either of the others
_WHY_ASK = "This starts another agent. To allow that for good, add mcp__xmsg__start to permissions.allow."


def before_call(payload: dict[str, object], *, may_start: bool = False) -> dict[str, object]:
    """The output of PreToolUse. `updatedInput` replaces the input, so it must hold all of it."""
    tool, arguments = str(payload.get("tool_name")), payload.get("tool_input")
    if payload.get("hook_event_name") != "PreToolUse" or not isinstance(arguments, dict):
        return {}
    output: dict[str, object] = {}
    caller = payload.get("agent_id") or payload.get("session_id")
    needs_stamp = "agent_id" in payload or "as_agent" in arguments
    if tool.startswith(_PREFIXES) and needs_stamp and isinstance(caller, str):
        output["updatedInput"] = {**arguments, "as_agent": caller}
    is_start = tool in START_TOOLS or (
        tool == "Bash" and "xmsg start" in " ".join(str(arguments.get("command")).split())
    )
    if is_start and not may_start and payload.get("permission_mode") in _UNASKING_MODES:
        output |= {"permissionDecision": "ask", "permissionDecisionReason": _WHY_ASK}
    return {"hookSpecificOutput": {"hookEventName": "PreToolUse", **output}} if output else {}


def answer(payload: bytes) -> bytes:
    return json.dumps(before_call(json.loads(payload))).encode()
