"""The environment that a caller hands down to a session which it starts.

It holds the caller's keys. So it is looked up only for a launch, and is kept out of command lines, logs and the store.
"""

import os
import re
from collections.abc import Mapping
from pathlib import Path

from xmsg.bus.directory import Caller
from xmsg.bus.ports import Evidence
from xmsg.core.errors import Code, Refusal, quoted
from xmsg.system import processes

# What harnesses tell the programs that they run about the session. A new session would take these for its own.
_OF_THE_SESSION = re.compile(
    r"""(?!XDG_)\w+_(SESSION_IDS?|THREAD_ID|CONVERSATION_ID|MESSAGING_SOCKET|MESSAGING_TOKEN)
      | AI_AGENT | XMSG_REPLY_ONLY
      | CLAUDECODE | CLAUDE_(PID|EFFORT|ENV_FILE|JOB_DIR|PROJECT_DIR|PLUGIN_ROOT|PLUGIN_DATA|BG_\w+)
      | CLAUDE_CODE_(ENTRYPOINT|EXECPATH|SSE_PORT|CHILD_(SESSION|NOTES_DIR)|SESSION_(KIND|NAME|LOG|ATTENDED))
      | CLAUDE_CODE_(STARTER_READS_FOLDER_SETTINGS|PERSONS_COREDUMP_FILTER)
      | CODEX_(CI|SANDBOX|SANDBOX_NETWORK_DISABLED|PERMISSION_PROFILE|TOOL_CALL_ID|INTERNAL_ORIGINATOR_OVERRIDE)
      | AGENT | OPENCODE | OPENCODE_(PID|RUN_ID|PROCESS_ROLE)
      | PI_(CODING_AGENT|SESSION_FILE|PROVIDER|MODEL|REASONING_LEVEL)
      | COPILOT_(CLI|LOADER_PID|CLI_RESOLVED_DIST_DIR|CLI_BINARY_VERSION) | GEMINI_CLI
      | ANTIGRAVITY_(AGENT|LS_ADDRESS|CSRF_TOKEN)""",
    re.VERBOSE,
)


def of_caller(evidence: Evidence, caller: Caller) -> dict[str, str]:
    """All of the caller's variables, less those that name its session. Raises Refusal."""
    home = str(Path.home())
    env = {"HOME": home, "PATH": os.defpath, **_whole(evidence, caller), **evidence.env}
    if os.path.realpath(env["HOME"].replace("\0", "")) != os.path.realpath(home):
        detail = f"The caller's HOME is {quoted(env['HOME'], 300)}, where this daemon would not find the new session."
        raise Refusal(Code.BAD_REQUEST, detail, f"Run it with HOME={home}.")
    return {name: value for name, value in env.items() if _is_handed_down(name, value)}


def _whole(evidence: Evidence, caller: Caller) -> Mapping[str, str]:
    """A command says what it has. A tool cannot, since harnesses strip what their MCP servers and plugins get."""
    if evidence.environ is not None:
        return evidence.environ
    process = caller.session.info.process if caller.session else next(iter(evidence.ancestry), None)
    if process and (found := processes.environment(process)):
        return found
    raise Refusal(
        Code.UNAVAILABLE,
        "The daemon cannot read the caller's environment, which the new session needs.",
        "Run `xmsg start` in a shell instead. On the socket, give `context.environ`.",
    )


def _is_handed_down(name: str, value: str) -> bool:
    is_variable = bool(name) and "=" not in name and "\0" not in name + value
    return is_variable and not _OF_THE_SESSION.fullmatch(name)
