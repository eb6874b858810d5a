"""Codex as a consultant.

A permission profile confines what its shell and its other tools read. A command that the person's rules allow runs
outside that, and so do MCP servers, hooks and `notify`. Servers and skills can be switched off only by name.
"""

import tomllib
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from xmsg.bus.ports import Unreachable
from xmsg.harnesses.codex import installed, mentions
from xmsg.harnesses.codex.grants import options, profile, toml
from xmsg.harnesses.consult import reach
from xmsg.harnesses.consult.description import CONVERSATION, Command, Description, Output, Report, Setup, count, unsafe
from xmsg.harnesses.records import string

# As settings, since `--disable` refuses a feature that this version does not have.
_OFF = (
    *("hooks", "plugins", "apps", "memories", "computer_use", "browser_use", "skill_mcp_dependency_install"),
    *("shell_snapshot", "use_legacy_landlock"),
)
_SETTINGS = {
    "approval_policy": toml("never"),
    "notify": "[]",
    "analytics.enabled": "false",  # it can linger for seconds to send them
    "skills.include_instructions": "false",  # it could not read the person's
    "project_doc_max_bytes": "0",  # xmsg gives it AGENTS.md, which only some versions read in an untrusted folder
    "allow_login_shell": "false",  # /etc/profile would replace the caller's PATH
    **{f"features.{feature}": "false" for feature in _OFF},
}
_BUNDLED = ("codex-path", "codex-resources")  # beside the folder of its program; the first has `rg`
# The person's may hold keys, and git gives up on a file that it is not let into.
_GIT_SETTINGS = "[safe]\ndirectory = *\n[core]\nexcludesFile = /dev/null\nattributesFile = /dev/null\n"


async def _command(setup: Setup) -> Command:
    cwd = setup.launch.cwd.resolve()
    untrusted = ",".join(f'{toml(str(folder))}={{trust_level="untrusted"}}' for folder in (cwd, *cwd.parents))
    settings = _SETTINGS | {"projects": f"{{{untrusted}}}"}  # a trusted folder's settings could widen the profile
    codex = await _find_codex(setup, settings)

    git_settings = setup.file("gitconfig", _GIT_SETTINGS)
    bundled = filter(Path.exists, (codex.program.parent.with_name(name) for name in _BUNDLED))
    readable = [":minimal", *reach.readable(setup), codex.program, *bundled, git_settings]
    servers = ",".join(f"{toml(name)}={{enabled=false}}" for name in codex.servers)
    settings |= profile("xmsg-consultant", dict.fromkeys(map(str, readable), "read"))
    settings |= {"mcp_servers": f"{{{servers}}}", "shell_environment_policy.set.GIT_CONFIG_GLOBAL": toml(git_settings)}
    if setup.launch.effort:
        settings["model_reasoning_effort"] = toml(setup.launch.effort)

    # npm's launcher only starts the program, and slowly. Any other may prepare something that Codex needs.
    is_from_npm = Path(setup.launch.launcher.resolve(["codex"])[0]).resolve().name == "codex.js"
    argv = [
        str(codex.program) if is_from_npm else "codex", "exec", "--json", "--ignore-rules", "--skip-git-repo-check",
        *options(settings), *setup.option("--model", setup.launch.model),
    ]  # fmt: skip
    return Command(argv, ["resume", CONVERSATION], ["-"])


async def _find_codex(setup: Setup, settings: dict[str, str]) -> installed.Installed:
    try:
        codex = await installed.find(setup.launch.launcher, setup.home, options(settings))
    except (Unreachable, OSError) as error:
        raise unsafe("Codex", str(error), "Run `codex doctor`, and correct what it reports.") from error
    if not codex.takes_any_profile:  # it would use another, with only a warning
        raise unsafe("Codex", "an administrator allows only certain permission profiles")
    return codex


def _without_skills(prompt: str) -> list[str]:
    """`$name` would call up a skill, and a prompt on standard input cannot be cut as mail is."""
    mentioned = {"name": mentions.names_in(prompt), "path": mentions.paths_in(prompt)}
    rules = ",".join(f"{{{key}={toml(one)},enabled=false}}" for key, found in mentioned.items() for one in found)
    return options({"skills.config": f"[{rules}]"}) if rules else []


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
    counts_all_turns=True,
    options_for=_without_skills,
)
