"""opencode as a consultant.

Its plan agent keeps the person's permissions, and its patterns for shell commands let git run any program. So it runs
as an agent of xmsg's own, which has only the tools that read. An unknown agent would run with full rights.
It imports the plugins of the folder it runs in even with `--pure` and OPENCODE_DISABLE_PROJECT_CONFIG.
"""

import json
import re
from collections.abc import Sequence
from pathlib import Path

from xmsg.core.errors import Code, Json, Refusal, quoted
from xmsg.harnesses.consult.description import (
    CONVERSATION,
    Command,
    Description,
    Output,
    Report,
    Setup,
    count,
    json_in,
    table,
    unsafe,
)
from xmsg.harnesses.records import parse_row, string

_AGENT = "xmsg-consultant"
_SETTINGS = "OPENCODE_CONFIG_CONTENT"


async def _command(setup: Setup) -> Command:
    given = parse_row(setup.launch.env.get(_SETTINGS, "").encode(errors="replace")) or {}
    own = [*(json_in(setup.home / name) for name in ("opencode.json", "opencode.jsonc")), given]
    # Each in full, since version 2 passes over an entry that only switches one off.
    servers = {name: {**table(one, "mcp", name), "enabled": False} for one in own for name in table(one, "mcp")}
    settings = given | {
        "agent": {_AGENT: {"mode": "primary", "permission": _permissions(setup, own)}},
        "mcp": servers,
        "snapshot": False,
        "lsp": False,
        "formatter": False,
        "share": "disabled",
    }
    argv = [
        "opencode", "run", "--format", "json", "--agent", _AGENT, "--title", "xmsg consultant",
        *await _options_of_version(setup),
    ]  # fmt: skip
    env = {_SETTINGS: json.dumps(settings), "OPENCODE_DISABLE_PROJECT_CONFIG": "1"}
    return Command(argv, ["--session", CONVERSATION], env=env)


async def _options_of_version(setup: Setup) -> list[str]:
    model, effort = setup.launch.model, setup.launch.effort
    printed = (await setup.launch.launcher.execute(["opencode", "--version"])).text.strip()
    version = re.search(r"(\d+)\.\d+\.\d+", printed)
    if not version or version[1] not in ("1", "2"):
        raise unsafe("opencode", f"xmsg knows the restrictions of versions 1 and 2, and this is {quoted(printed)}")
    if version[1] == "1":
        return ["--pure", *setup.option("--model", model), *setup.option("--variant", effort)]
    if effort and not model:
        raise Refusal(Code.BAD_REQUEST, "opencode 2 takes an effort only with a model.", "Give `model` too.")
    # Its shared service would not have this run's settings, and so not the agent.
    return ["--standalone", *setup.option("--model", f"{model}#{effort}" if effort else model)]


def _permissions(setup: Setup, own: Sequence[Json]) -> Json:
    """The last rule that matches decides. What the person keeps from being read stays so."""
    unread = {name: "deny" for one in own for name, rule in table(one, "permission", "read").items() if rule == "deny"}
    return {
        "*": "deny",
        "read": {"*": "allow", "*.env": "deny", "*.env.*": "deny", "*.env.example": "allow", **unread},
        "grep": "allow",
        "glob": "allow",
        "external_directory": {"*": "deny", f"{setup.top}/*": "allow", f"{setup.changes}/*": "allow"},
    }


def _read(output: Output) -> Report:
    """Version 2 prints a step's start late, also after its error, and goes on by itself after the output limit."""
    report, step = Report(), ""
    for row in output.rows():
        report.conversation = string(row, "sessionID") or report.conversation
        match row.get("type"):
            case "text":
                if step != string(row, "part", "messageID") and not report.is_unfinished:
                    report.answer = ""
                step = string(row, "part", "messageID")
                report.answer += string(row, "part", "text")
                report.error, report.http_status = "", 0
            case "step_finish":
                tokens = table(row, "part", "tokens")
                report.is_unfinished = string(row, "part", "reason") == "length"
                if string(row, "part", "reason") == "tool-calls":
                    report.answer = ""
                report.input_tokens += count(tokens, "input") + count(tokens, "cache", "read")
                report.output_tokens += count(tokens, "output") + count(tokens, "reasoning")
            case "error":
                error = table(row, "error", "data") or table(row, "error")
                report.error = string(error, "message") or string(row, "error", "name") or "an error"
                report.http_status = count(error, "statusCode") or count(error, "status")
    return report


def _knows(home: Path, folders: Sequence[Path]) -> bool:
    """It asks for no trust, but leaves the project's id in each repository where it has run."""
    return any((folder / ".git/opencode").is_file() for folder in folders)


CONSULTANT = Description(
    harness="opencode",
    command=_command,
    read=_read,
    knows=_knows,
    login="run `opencode auth login`",
    runs_outside=True,
)
