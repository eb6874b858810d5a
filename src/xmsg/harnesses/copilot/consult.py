"""Copilot CLI as a consultant.

Its plan mode still runs what the person has approved, so it gets only the tools that read. If it runs in a folder that
the person trusts, it starts that folder's hooks and MCP servers, and no option stops that. Nor does any
stop the person's own hooks and plugins, so it gets a mirror of its folder that lacks them.
"""

from collections.abc import Sequence
from pathlib import Path

from xmsg.harnesses.consult.description import (
    CONVERSATION,
    Command,
    Description,
    Output,
    Report,
    Setup,
    count,
    items,
    json_in,
    table,
)
from xmsg.harnesses.consult.mirror import mirror
from xmsg.harnesses.records import string

_USAGE = "usage.json"
# What runs programs, or lets it read in other folders.
_OMITTED = ("hooks", "extensions", "installed-plugins", "mcp-config.json", "lsp-config.json", "permissions-config.json")
_SETTINGS = ("settings.json", "config.json")
_OMITTED_KEYS = ("hooks", "installedPlugins", "enabledPlugins", "trustedFolders")


async def _command(setup: Setup) -> Command:
    (setup.home / "session-state").mkdir(parents=True, exist_ok=True)  # so that the conversation outlasts the mirror
    home = mirror(setup.home, setup.scratch / "copilot", omitted=_OMITTED, settings=_SETTINGS, keys=_OMITTED_KEYS)
    argv = [
        "copilot", "--output-format", "json", "--available-tools=view,grep,glob", "--no-ask-user", "--no-auto-update",
        "--no-experimental", "--disable-builtin-mcps", "--add-dir", str(setup.top), "--add-dir", str(setup.changes),
        "--disallow-temp-dir", "--usage-output-file", str(setup.scratch / _USAGE),
        *setup.option("--model", setup.launch.model), *setup.option("--reasoning-effort", setup.launch.effort),
    ]  # fmt: skip
    return Command(argv, ["--session-id", CONVERSATION], env={"COPILOT_ALLOW_ALL": None, "COPILOT_HOME": str(home)})


def _read(output: Output) -> Report:
    """It goes on by itself after the output limit, and gives the part before that only as it was streamed."""
    report, streamed = Report(), ""
    for row in output.rows():
        match row.get("type"):
            case "model.call_start":  # also a retry, which streams its words again
                streamed = ""
            case "assistant.message_delta":
                streamed += string(row, "data", "deltaContent")
            case "assistant.turn_end":
                report.answer += streamed
                streamed = ""
            case "assistant.message":
                streamed = ""
                calls_tools = items(row, "data", "toolRequests")
                report.answer = "" if calls_tools else report.answer + string(row, "data", "content")
                report.error, report.http_status = "", 0
            case "session.error":
                report.error = string(row, "data", "message") or "an error"
                report.http_status = count(row, "data", "statusCode")
            case "result":
                report.conversation = string(row, "sessionId")
    for model in table(json_in(output.scratch / _USAGE), "modelMetrics").values():
        report.input_tokens += count(model, "usage", "inputTokens")
        report.output_tokens += count(model, "usage", "outputTokens")
    return report


def _knows(home: Path, folders: Sequence[Path]) -> bool:
    trusted = items(json_in(home / "config.json"), "trustedFolders")
    return any(str(folder) in trusted for folder in folders)


CONSULTANT = Description(
    harness="copilot",
    command=_command,
    read=_read,
    knows=_knows,
    login="run `copilot login`",
    runs_outside=True,
    counts_all_turns=True,
)
