"""What the hooks must do even with no daemon. Their process imports this module, so it uses only the standard library.

Before a call of xmsg, they write who is calling into the call: the relay would start the daemon for that very call, and
without this a subagent would pass for its parent. And they have the person asked before `start`. Before a prompt,
they do what `vetting.py` says.
"""

import json
import os

from xmsg.harnesses.claude import vetting

# Home Manager hands the server over in a plugin, whose name differs between its releases.
_PREFIXES = ("mcp__xmsg__", "mcp__plugin_hm_xmsg__", "mcp__plugin_claude-code-home-manager_xmsg__")
START_TOOLS = tuple(f"{prefix}start" for prefix in _PREFIXES)
START_COMMAND = "xmsg start"  # install.toml looks for the same words
_SHELL_TOOLS = ("Bash", "Monitor")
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
    # In the other modes Claude Code asks about the tool. But a rule such as `Bash(xmsg *)` can allow the command.
    is_unasked_tool = tool in START_TOOLS and payload.get("permission_mode") in _UNASKING_MODES
    is_start_command = tool in _SHELL_TOOLS and START_COMMAND in str(arguments.get("command"))
    if (is_unasked_tool or is_start_command) and not may_start:
        output |= {"permissionDecision": "ask", "permissionDecisionReason": _WHY_ASK}
    return {"hookSpecificOutput": {"hookEventName": "PreToolUse", **output}} if output else {}


def answer(payload: bytes) -> bytes:
    fields = json.loads(payload)
    objection = vetting.objection(os.environ.get("CLAUDE_CODE_MESSAGING_SOCKET", ""), fields)
    return json.dumps(vetting.blocking(objection) if objection else before_call(fields)).encode()
