"""DeepSeek Harness as a consultant.

Its sandbox stops only writing, and does not hold a plugin or an MCP server. So a last patch switches off what the
person has added, and adds `consult.mjs`, which takes away the shell and keeps the tools that read in the project.
"""

import json
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

import yaml

from xmsg.core.errors import Json
from xmsg.harnesses.consult.description import (
    CONVERSATION,
    Command,
    Description,
    Output,
    Report,
    Setup,
    count,
    table,
    unsafe,
)
from xmsg.harnesses.records import string

_DSH = ("dsh", "--profile", "headless")
_PROVIDERS = "@deepseek-ai/dsh-llm-"
_OFF = ("agent-instructions", "skill-filesystem", "tool-skill")  # they would follow a link out of the project
_READ_ONLY = {"sandbox": "read-only", "approval": "never"}
_ENV = {"DSH_PERMISSION_MODE": "read-only", "DSH_TOOLS_MODE": None}


async def _command(setup: Setup) -> Command:
    rows = await _rows(setup, "--dump-config")
    shipped = {(row.get("id"), row.get("name")) for row in await _rows(setup, "--dump-default-config")}
    added = [row for row in rows if (row.get("id"), row.get("name")) not in shipped]
    unwanted = [string(row, "id") for row in added if not string(row, "name").startswith(_PROVIDERS)]
    if "" in unwanted:
        raise unsafe("dsh", "a plugin in its patches has no id to switch it off by", "Give that row an `id`.")
    patch: list[Json] = [
        *({"id": name, "disabled": True} for name in (*unwanted, *_OFF)),
        {"insert": [{"id": "xmsg-consultant", "name": str(Path(__file__).with_suffix(".mjs"))}]},
        {"id": "headless-runner", "inject": ["headlessStartup", "xmsgConsultant"]},
        {"id": "spill-local", "config": {"root": str(setup.changes / "results")}},  # long ones, for it to read on
        {"id": "sandbox", "config": {}},
        {"id": "sandbox-policy", "config": {"mode": "read-only", "workspaceRoot": str(setup.launch.cwd)}},
        {"id": "approval", "config": {"policy": "never"}},
        {"id": "permission", "config": {"presets": {"read-only": _READ_ONLY}}},
    ]
    if setup.launch.model:  # a patch replaces a row's whole `config`, the provider too
        usual = next((table(row, "config") for row in rows if row.get("id") == "agent-default-model"), {})
        patch.append({"id": "agent-default-model", "config": {**usual, "model": setup.launch.model}})
    argv = [*_DSH, "--patch", setup.file("patch.yml", json.dumps(patch)), "--json"]
    return Command(argv, ["--session-id", CONVERSATION], ["-"], {**_ENV, **setup.readable})


async def _rows(setup: Setup, option: str) -> list[Json]:
    dumped = await setup.launch.launcher.execute([*_DSH, option], _ENV)
    with suppress(yaml.YAMLError):
        rows = yaml.load(dumped.text, yaml.BaseLoader)  # it makes only strings, whatever the tags say
        if not dumped.status and isinstance(rows, list):
            return [row for row in rows if isinstance(row, dict)]
    raise unsafe("dsh", "it did not list its plugins", f"Run `{' '.join(_DSH)} {option}`, and correct what it reports.")


def _read(output: Output) -> Report:
    report = Report()
    for row in output.rows():
        if row.get("type") == "session":
            report.conversation = string(row, "sessionId")
        elif row.get("type") == "final":
            report.answer = string(row, "text")
        elif row.get("phase") == "step_end":
            report.input_tokens += count(row, "usage", "inputTokens") + count(row, "usage", "cacheReadTokens")
            report.output_tokens += count(row, "usage", "outputTokens")
        elif row.get("phase") == "turn_end":
            error = table(row, "reason", "error")
            report.error = f"{string(error, 'code')} {string(error, 'message')}".strip()
            report.http_status = count(error, "status")
            report.is_unfinished = string(row, "reason", "kind") == "max-tokens"
    return report


def _knows(home: Path, folders: Sequence[Path]) -> bool:
    """It asks for no trust, and keeps each folder's sessions apart."""
    return any((home / "sessions" / f"--{'-'.join(folder.parts[1:])}--").is_dir() for folder in folders)


CONSULTANT = Description(
    harness="dsh",
    command=_command,
    read=_read,
    knows=_knows,
    login="set DEEPSEEK_API_KEY, or its provider's key",
    takes_effort=False,
)
