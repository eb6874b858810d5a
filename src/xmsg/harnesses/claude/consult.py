"""Claude Code as a consultant.

`dontAsk` alone keeps the person's allow rules, and its check of shell commands lets git run any program. So it gets
only the tools that read, and `--restricted`, which ignores every settings file. What those say of the account, the
model and what must not be read is handed back.
"""

import json
import shlex
from collections.abc import Sequence
from pathlib import Path

from xmsg.harnesses.consult import git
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
from xmsg.harnesses.records import string, text_of
from xmsg.harnesses.start import check_effort

_OF_THE_MODEL = ("model", "effortLevel", "alwaysThinkingEnabled", "language")
# These run programs or choose where the code is sent, so only the person's own file may give them.
_OF_THE_ACCOUNT = (
    "apiKeyHelper", "awsAuthRefresh", "awsCredentialExport", "gcpAuthRefresh", "forceLoginMethod", "modelOverrides",
)  # fmt: skip
_INPUT = ("input_tokens", "cache_creation_input_tokens", "cache_read_input_tokens")


async def _command(setup: Setup) -> Command:
    await check_effort(setup.launch, ["claude"])
    own = json_in(setup.home / "settings.json")
    folders = dict.fromkeys((setup.top, setup.launch.cwd))
    names = ("settings.json", "settings.local.json")
    layers = [
        (setup.home, own),
        *((folder, json_in(folder / ".claude" / name)) for folder in folders for name in names),
    ]
    settings = {key: own[key] for key in _OF_THE_ACCOUNT if key in own}
    denied = []
    for root, layer in layers:
        settings |= {key: layer[key] for key in _OF_THE_MODEL if isinstance(layer.get(key), str | bool)}
        denied += [_anchored(rule, root) for rule in items(layer, "permissions", "deny") if isinstance(rule, str)]
    settings["permissions"] = {"deny": denied}
    if setup.has_changes:
        waiting = f"until [ -e {shlex.quote(str(setup.changes / git.CHANGES))} ]; do sleep 0.05; done"
        settings["hooks"] = {"PreToolUse": [{"hooks": [{"type": "command", "command": waiting}]}]}
    argv = [
        "claude", "--print", "--output-format", "stream-json", "--verbose",
        "--restricted", "--strict-mcp-config", "--permission-mode", "dontAsk", "--tools", "Read,Grep,Glob",
        "--add-dir", str(setup.top), str(setup.changes), "--settings", setup.file("claude.json", json.dumps(settings)),
        *setup.option("--model", setup.launch.model), *setup.option("--effort", setup.launch.effort),
    ]  # fmt: skip
    return Command(argv, ["--resume", CONVERSATION], env={name: str(one) for name, one in table(own, "env").items()})


def _anchored(rule: str, root: Path) -> str:
    """In a rule, a path with one leading slash is relative to the file that has it. With two it is absolute."""
    path = rule.removeprefix("Read(")
    return f"Read(/{root}{path}" if path.startswith("/") and not path.startswith("//") else rule


def _read(output: Output) -> Report:
    """Its `result` has only the last part of an answer that went on after the output limit."""
    report = Report()
    for row in output.rows():
        report.conversation = string(row, "session_id") or report.conversation
        if row.get("type") == "assistant":
            content = items(row, "message", "content")
            if any(string(block, "type") == "tool_use" for block in content):
                report.answer = ""
            elif not row.get("error"):
                report.answer += text_of(content)
        elif row.get("subtype") == "api_retry":  # all that is known if the deadline comes first
            report.error, report.http_status = string(row, "error"), count(row, "error_status")
        elif row.get("type") == "result":
            words = string(row, "result") or " ".join(map(str, items(row, "errors"))) or string(row, "subtype")
            report.error = words if row.get("is_error") else ""
            report.http_status = count(row, "api_error_status")
            report.input_tokens = sum(count(row, "usage", name) for name in _INPUT)
            report.output_tokens = count(row, "usage", "output_tokens")
    return report


def _knows(home: Path, folders: Sequence[Path]) -> bool:
    state = json_in(home / ".claude.json") or json_in(home.with_name(".claude.json"))
    return any(table(state, "projects", str(folder)).get("hasTrustDialogAccepted") for folder in folders)


CONSULTANT = Description(
    harness="claude",
    command=_command,
    read=_read,
    knows=_knows,
    login="run `claude`, and `/login` there",
    awaits_changes=True,
)
