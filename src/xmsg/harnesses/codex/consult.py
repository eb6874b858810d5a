"""Codex as a consultant.

Its sandbox confines only the shell. A command that the person's rules allow runs outside it, and so do MCP servers,
hooks and `notify`. Servers can be switched off only by name.
"""

import json
import tomllib
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from xmsg.core.errors import quoted
from xmsg.harnesses.consult.description import CONVERSATION, Command, Description, Output, Report, Setup, count, unsafe
from xmsg.harnesses.records import string

# As settings, since `--disable` refuses a feature that this version does not have.
_OFF = ("hooks", "plugins", "apps", "memories", "computer_use", "browser_use", "skill_mcp_dependency_install")
_SETTINGS = (
    'approval_policy="never"',
    "notify=[]",
    "analytics.enabled=false",  # it can linger for seconds to send them
    *(f"features.{feature}=false" for feature in _OFF),
)


async def _command(setup: Setup) -> Command:
    servers = ",".join(f"{json.dumps(name, ensure_ascii=False)}={{enabled=false}}" for name in await _servers(setup))
    effort = setup.launch.effort and f"model_reasoning_effort={json.dumps(setup.launch.effort)}"
    argv = [
        "codex", "exec", "--json", "--sandbox", "read-only", "--ignore-rules", "--skip-git-repo-check",
        *_configured(*_SETTINGS, f"mcp_servers={{{servers}}}"),
        *setup.option("--model", setup.launch.model), *setup.option("-c", effort),
    ]  # fmt: skip
    return Command(argv, ["resume", CONVERSATION], ["-"])


async def _servers(setup: Setup) -> list[str]:
    """Only Codex knows all of its layers of settings. Its list holds the servers' keys, so it is never quoted."""
    listed = await setup.launch.launcher.execute(["codex", *_configured(*_SETTINGS), "mcp", "list", "--json"])
    if not listed.status:
        with suppress(ValueError, TypeError, KeyError):
            start = f"\n{listed.text}".index("\n[")  # warnings come first
            return [server["name"] for server in json.JSONDecoder().raw_decode(listed.text, start)[0]]
    error = next((line for line in listed.text.splitlines() if line.startswith("Error")), "")
    why = "it did not list its MCP servers" + (f" ({quoted(error, 200)})" if error else "")
    raise unsafe("Codex", why, f"Run `codex mcp list` in {setup.launch.cwd}, and correct what it reports.")


def _configured(*settings: str) -> list[str]:
    return [word for setting in settings for word in ("-c", setting)]


def _read(output: Output) -> Report:
    report = Report()
    for row in output.rows():
        match row.get("type"):
            case "thread.started":
                report.conversation = string(row, "thread_id")
            case "item.completed" if string(row, "item", "type") == "agent_message":
                report.answer = string(row, "item", "text")
            case "error":  # also each retry, which is all that is known if the deadline comes first
                report.error = string(row, "message")
            case "turn.failed":
                error = string(row, "error", "message")
                report.is_unfinished = "max_output_tokens" in error and bool(report.answer)
                report.error = "" if report.is_unfinished else error
            case "turn.completed":
                report.error = ""
                report.input_tokens = count(row, "usage", "input_tokens")
                report.output_tokens = count(row, "usage", "output_tokens")
    return report


def _knows(home: Path, folders: Sequence[Path]) -> bool:
    with suppress(OSError, ValueError):
        settings = tomllib.loads((home / "config.toml").read_text(encoding="utf-8-sig"))
        return any(string(settings, "projects", str(folder), "trust_level") == "trusted" for folder in folders)
    return False


CONSULTANT = Description(
    harness="codex",
    command=_command,
    read=_read,
    knows=_knows,
    login="run `codex login`, or set its provider's key",
    has_sandbox=True,
    instructions=("AGENTS.md",),
    counts_all_turns=True,
)
