"""Gemini CLI as a consultant. Its plan mode lets some commands write, so a policy leaves only the tools that read."""

import re
from collections.abc import Mapping, Sequence
from pathlib import Path

from xmsg.harnesses.consult.description import (
    CONVERSATION,
    Command,
    Description,
    Output,
    Report,
    Setup,
    count,
    json_in,
    unsafe,
)
from xmsg.harnesses.records import string

_SYSTEM_POLICIES = (Path("/etc/gemini-cli/policies"), Path("/Library/Application Support/GeminiCli/policies"))
_POLICY = """\
[[rule]]
toolName = "*"
decision = "deny"
priority = 900

[[rule]]
toolName = ["read_file", "read_many_files", "list_directory", "glob", "grep_search"]
decision = "allow"
priority = 950
"""
MAIL_COMMAND = "xmsg-mail"
_SIGN = re.compile(r"(?<!\\)@")


async def _command(setup: Setup) -> Command:
    if folder := next((folder for folder in _SYSTEM_POLICIES if any(folder.glob("*.toml"))), None):
        raise unsafe("Gemini CLI", f"it would ignore xmsg's policy, because {folder} has one")
    argv = [
        "gemini", "--output-format", "stream-json", "--approval-mode", "default", "--skip-trust",
        "--admin-policy", setup.file("policy.toml", _POLICY), "--allowed-mcp-server-names", "none",
        "--extensions", "none", "--include-directories", str(setup.top), "--include-directories", str(setup.changes),
        *setup.option("--model", setup.launch.model),
    ]  # fmt: skip
    # It reads the folder's settings, or not, before it sees `--skip-trust`. A second process would see the trust first.
    env = {"GEMINI_CLI_TRUST_WORKSPACE": "false", "GEMINI_CLI_NO_RELAUNCH": "true", "GEMINI_SANDBOX": "false"}
    return Command(argv, ["--resume", CONVERSATION], env=env)


def _read(output: Output) -> Report:
    report = Report()
    for row in output.rows():
        match row.get("type"):
            case "init":
                report.conversation = string(row, "session_id")
            case "tool_use":
                report.answer = ""
            case "message" if row.get("role") == "assistant":
                report.answer += string(row, "content")
            case "result":
                report.error = "" if row.get("status") == "success" else string(row, "error", "message") or "an error"
                report.input_tokens = count(row, "stats", "input_tokens")
                report.output_tokens = count(row, "stats", "output_tokens")
    return report


def _disarm(prompt: str, account: Mapping[str, str | None], cwd: Path) -> str:
    """After any `@` it would attach a file with a similar name, but not in what follows a custom command."""
    command = f".gemini/commands/{MAIL_COMMAND}.toml"
    home = Path(account.get("GEMINI_CLI_HOME") or Path.home())
    is_shadowed = cwd != home and (cwd / command).exists()  # by the folder's own, which must not run
    if (home / command).is_file() and not is_shadowed:
        return f"/{MAIL_COMMAND} {prompt}"
    return "Below, a backslash has been put before each at sign. Read it as absent.\n\n" + _SIGN.sub(r"\\@", prompt)


def _knows(home: Path, folders: Sequence[Path]) -> bool:
    trust = json_in(home / ".gemini/trustedFolders.json")
    return any(trust.get(str(folder)) in ("TRUST_FOLDER", "TRUST_PARENT") for folder in folders)


CONSULTANT = Description(
    harness="gemini",
    command=_command,
    read=_read,
    knows=_knows,
    login="run `gemini`, and sign in there",
    instructions=("GEMINI.md",),
    takes_effort=False,
    disarm=_disarm,
)
