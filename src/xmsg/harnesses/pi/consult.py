"""pi as a consultant. It has no sandbox, so it gets only the tools that read, and one extension that confines them.

It would follow a link out of the project to load instructions, so it gets those from xmsg.
"""

from collections.abc import Sequence
from pathlib import Path

from xmsg.harnesses.consult.description import CONVERSATION, Command, Description, Output, Report, Setup, count, json_in
from xmsg.harnesses.records import dig, string, text_of
from xmsg.harnesses.start import check_effort


async def _command(setup: Setup) -> Command:
    await check_effort(setup.launch, ["pi"])
    argv = [
        "pi", "--print", "--mode", "json", "--tools", "read,grep,find,ls",
        "--no-mcp", "--no-extensions", "--extension", str(Path(__file__).with_suffix(".mjs")),
        "--no-context-files", "--no-skills", "--no-approve",
        *setup.option("--model", setup.launch.model), *setup.option("--thinking", setup.launch.effort),
    ]  # fmt: skip
    return Command(argv, ["--session", CONVERSATION], env=setup.readable)


def _read(output: Output) -> Report:
    """It exits with 0 after an error too."""
    report = Report()
    for row in output.rows():
        if row.get("type") == "session":
            report.conversation = string(row, "id")
        elif row.get("type") == "message_end" and string(row, "message", "role") == "assistant":
            message, stop = row["message"], string(row, "message", "stopReason")
            report.answer = (report.answer if report.is_unfinished else "") + text_of(dig(message, "content"))
            report.error = (string(message, "errorMessage") or stop) if stop in ("error", "aborted") else ""
            report.is_unfinished = stop == "length"
            report.input_tokens += sum(count(message, "usage", name) for name in ("input", "cacheRead", "cacheWrite"))
            report.output_tokens += count(message, "usage", "output")
    return report


def _knows(home: Path, folders: Sequence[Path]) -> bool:
    trust = json_in(home / "trust.json")
    return any(
        trust.get(str(folder)) is True or (home / "sessions" / f"--{'-'.join(folder.parts[1:])}--").is_dir()
        for folder in folders
    )


CONSULTANT = Description(
    harness="pi",
    command=_command,
    read=_read,
    knows=_knows,
    login="run `pi`, and `/login` there",
)
