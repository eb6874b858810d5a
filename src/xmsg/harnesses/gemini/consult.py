"""Gemini CLI as a consultant. Its plan mode lets some commands write, so a policy leaves only the tools that read.

It needs settings, a hook and a command that no option gives, so it gets a home of its own with the person's account.
"""

import json
import secrets
import shlex
from collections.abc import Mapping, Sequence
from pathlib import Path

from dotenv import dotenv_values

from xmsg.core.errors import Json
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
from xmsg.harnesses.gemini import record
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
_LINKED = ("oauth_creds.json", "gemini-credentials.json", "google_accounts.json", "installation_id", "GEMINI.md")
_KEPT_SETTINGS = ("model", "modelConfigs", "billing", "privacy", "admin")
_ENV = {
    "GEMINI_CLI_TRUST_WORKSPACE": "false",  # `--skip-trust` would let the folder's .env set any variable
    "GEMINI_CLI_NO_RELAUNCH": "true",
    "GEMINI_SANDBOX": "false",
    "GEMINI_CLI_IDE_WORKSPACE_PATH": None,  # more folders to read
    "GEMINI_WRITE_SYSTEM_MD": None,
}
_FOLDER, _FINISH_REASONS = "home/.gemini", "finish-reasons"  # in the scratch folder


async def _command(setup: Setup) -> Command:
    if folder := next((folder for folder in _SYSTEM_POLICIES if any(folder.glob("*.toml"))), None):
        raise unsafe("Gemini CLI", f"it would ignore xmsg's policy, because {folder} has one")
    argv = [
        "gemini", "--output-format", "stream-json", "--approval-mode", "default",
        "--admin-policy", setup.file("policy.toml", _POLICY), "--allowed-mcp-server-names", "none",
        "--include-directories", str(setup.top), "--include-directories", str(setup.changes),
        *setup.option("--model", setup.launch.model),
    ]  # fmt: skip
    env = {**_own_variables(setup), **_ENV, "GEMINI_CLI_HOME": str(_make_home(setup))}
    return Command(argv, ["--resume", CONVERSATION], env=env)


def _own_variables(setup: Setup) -> Mapping[str, str | None]:
    """Those of the person's .env, which Gemini reads only in a folder that it trusts."""
    file = next(filter(Path.is_file, (setup.home / ".gemini/.env", setup.home / ".env")), None)
    values = dotenv_values(file, interpolate=False, encoding="utf-8-sig") if file else {}
    return {name: value for name, value in values.items() if name not in setup.launch.env}


def _make_home(setup: Setup) -> Path:
    theirs, ours = setup.home / ".gemini", setup.scratch / _FOLDER
    (ours / "commands").mkdir(parents=True)
    for name in _LINKED:
        if (theirs / name).exists():
            (ours / name).symlink_to(theirs / name)
    # Its conversation must outlast the scratch folder. And it may read all of `tmp`, where the person's own are.
    (conversations := setup.scratch.parent / "gemini").mkdir(exist_ok=True)
    (ours / "tmp").symlink_to(conversations)
    setup.file(f"{_FOLDER}/settings.json", json.dumps(_settings(json_in(theirs / "settings.json"))))
    _add_hook(setup)
    return ours.parent


def _add_hook(setup: Setup) -> None:
    """Only a hook is told why the model stopped, and only an extension's runs in a folder that is not trusted."""
    extension = f"{_FOLDER}/extensions/xmsg"
    command = f"""grep -o '"finishReason":"[A-Z_]*"' >>{shlex.quote(str(setup.scratch / _FINISH_REASONS))}; true"""
    hooks = {"AfterModel": [{"hooks": [{"type": "command", "command": command}]}]}
    (setup.scratch / extension / "hooks").mkdir(parents=True)
    setup.file(f"{extension}/gemini-extension.json", json.dumps({"name": "xmsg", "version": "1.0.0"}))
    setup.file(f"{extension}/hooks/hooks.json", json.dumps({"hooks": hooks}))


def _settings(own: Json) -> Json:
    return {
        **{key: own[key] for key in _KEPT_SETTINGS if key in own},
        "context": {"fileFiltering": table(own, "context", "fileFiltering")},
        # With this on, it would refuse to run in a folder that it does not trust.
        "security": {"auth": table(own, "security", "auth"), "folderTrust": {"enabled": False}},
    }


def _disarm(prompt: str, scratch: Path) -> str:
    """After any `@` it would attach a file with a similar name, but not in what follows a custom command."""
    name = f"xmsg-{secrets.token_hex(8)}"  # if the folder had a command of the same name, neither would run
    (scratch / _FOLDER / f"commands/{name}.toml").write_text('prompt = "[xmsg]"')
    return f"/{name} {prompt}"


def _read(output: Output) -> Report:
    report = Report(is_unfinished=_was_cut(output.scratch / _FINISH_REASONS))
    trouble = ""
    for row in output.rows():
        match row.get("type"):
            case "init":
                report.conversation = string(row, "session_id")
            case "tool_use":
                report.answer = ""
            case "message" if row.get("role") == "assistant":
                report.answer += string(row, "content")
            case "error":  # after some, such as a loop or its limit on turns, the result still says "success"
                trouble = string(row, "message")
                report.is_unfinished = True
            case "result":
                if row.get("status") != "success":
                    report.error = string(row, "error", "message") or trouble or "an error"
                report.input_tokens = count(row, "stats", "input_tokens")
                report.output_tokens = count(row, "stats", "output_tokens")
    # The stream does not take back the words of an attempt that broke off. The record has only the last.
    records = (output.scratch / _FOLDER).glob(f"tmp/*/chats/session-*-{report.conversation[:8]}.jsonl")
    for response in filter(None, map(record.last_response, records)):
        if report.answer.rstrip().endswith(response):
            report.answer = response
    return report


def _was_cut(finish_reasons: Path) -> bool:
    reasons = finish_reasons.read_text().split() if finish_reasons.exists() else []
    return bool(reasons) and not reasons[-1].endswith('"STOP"')


def _knows(home: Path, folders: Sequence[Path]) -> bool:
    trust = json_in(home / ".gemini/trustedFolders.json")
    return any(trust.get(str(folder)) in ("TRUST_FOLDER", "TRUST_PARENT") for folder in folders)


CONSULTANT = Description(
    harness="gemini",
    command=_command,
    read=_read,
    knows=_knows,
    login="run `gemini`, and sign in there",
    takes_effort=False,
    disarm=_disarm,
)
