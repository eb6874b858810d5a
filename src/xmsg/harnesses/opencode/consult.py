"""opencode as a consultant.

Its plan agent keeps the person's permissions, and its patterns for shell commands let git run any program. So it runs
as an agent of xmsg's own, which has only the tools that read. An unknown agent would run with full rights.
It imports the plugins of the folder it runs in even with OPENCODE_DISABLE_PROJECT_CONFIG. It needs `consult.mjs`, and
no option loads only that plugin, so it gets mirrors of its folders that lack the person's.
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
from xmsg.harnesses.consult.mirror import mirror
from xmsg.harnesses.records import parse_row, string

_AGENT = "xmsg-consultant"
_SETTINGS = "OPENCODE_CONFIG_CONTENT"
_FILES = ("opencode.json", "opencode.jsonc", "config.json")
_CODE = ("plugin", "plugins", "tool", "tools")  # folders
_PACKAGES = ("node_modules", "package.json", "package-lock.json")
_PLUGIN_KEYS = ("plugin", "plugins")
# With this lock file it does not first wait for npm to install its types for plugins.
_NOTHING_TO_INSTALL = {"packages": {"": {"dependencies": {"@opencode-ai/plugin": "*"}}}}


async def _command(setup: Setup) -> Command:
    given = parse_row(setup.launch.env.get(_SETTINGS, "").encode(errors="replace")) or {}
    own = [*(json_in(setup.home / name) for name in _FILES), given]
    # Each in full, since version 2 passes over an entry that only switches one off.
    servers = {name: {**table(one, "mcp", name), "enabled": False} for one in own for name in table(one, "mcp")}
    settings = {key: value for key, value in given.items() if key not in _PLUGIN_KEYS} | {
        "agent": {_AGENT: {"mode": "primary", "permission": _permissions(own)}},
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
    return Command(argv, ["--session", CONVERSATION], env={**env, **_with_our_plugin_alone(setup), **setup.readable})


def _with_our_plugin_alone(setup: Setup) -> dict[str, str]:
    """Make the mirrors, and return the variables that lead to them."""
    fixed = Path.home() / ".opencode"  # no variable moves this one
    has_code = any(any(fixed.glob(f"{name}/*")) for name in _CODE)
    if has_code or any(json_in(fixed / name).get(key) for name in _FILES for key in _PLUGIN_KEYS):
        raise unsafe("opencode", f"it would run the plugins or tools in {fixed}", "Move them to ~/.config/opencode.")

    def stand_in(folder: Path, name: str, settings: Sequence[str] = _FILES) -> Path:
        place = mirror(folder, setup.scratch / name, omitted=_CODE + _PACKAGES, settings=settings, keys=_PLUGIN_KEYS)
        (place / "node_modules").mkdir()
        (place / "package-lock.json").write_text(json.dumps(_NOTHING_TO_INSTALL))
        return place

    env = setup.launch.env
    last = stand_in(Path(env.get("XDG_CONFIG_HOME") or Path.home() / ".config", "opencode"), "config/opencode")
    variables = {"XDG_CONFIG_HOME": str(last.parent)}
    if env.get("OPENCODE_CONFIG_DIR"):
        last = stand_in(setup.home, "chosen")
        variables["OPENCODE_CONFIG_DIR"] = str(last)
    if env.get("OPENCODE_CONFIG"):
        file = setup.launch.cwd / env["OPENCODE_CONFIG"]
        variables["OPENCODE_CONFIG"] = str(stand_in(file.parent, "beside", [file.name]) / file.name)
    (last / "plugins").mkdir()
    ours = json.dumps(str(Path(__file__).with_suffix(".mjs")))
    (last / "plugins/xmsg-consultant.js").write_text(f"export {{ default }} from {ours}\n")
    return variables


async def _options_of_version(setup: Setup) -> list[str]:
    model, effort = setup.launch.model, setup.launch.effort
    printed = (await setup.launch.launcher.execute(["opencode", "--version"])).text.strip()
    version = re.search(r"(\d+)\.\d+\.\d+", printed)
    if not version or version[1] not in ("1", "2"):
        raise unsafe("opencode", f"xmsg knows the restrictions of versions 1 and 2, and this is {quoted(printed)}")
    if version[1] == "1":
        return [*setup.option("--model", model), *setup.option("--variant", effort)]
    if effort and not model:
        raise Refusal(Code.BAD_REQUEST, "opencode 2 takes an effort only with a model.", "Give `model` too.")
    # Its shared service would not have this run's settings, and so not the agent.
    return ["--standalone", *setup.option("--model", f"{model}#{effort}" if effort else model)]


def _permissions(own: Sequence[Json]) -> Json:
    """The last rule that matches decides. What the person keeps from being read stays so."""
    unread = {name: "deny" for one in own for name, rule in table(one, "permission", "read").items() if rule == "deny"}
    return {
        "*": "deny",
        "read": {"*": "allow", "*.env": "deny", "*.env.*": "deny", "*.env.example": "allow", **unread},
        "grep": "allow",
        "glob": "allow",
        "external_directory": "ask",  # which nobody can answer, so without `consult.mjs` it reads nothing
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
