"""One consultant's folder, in which the daemon and its keeper meet. Either may be killed at any moment.

consultant.json     who it is, and its messages in order
MESSAGE.offered     the message's text. The keeper renames it to MESSAGE.taken, and runs scratch/MESSAGE.sh
MESSAGE.end         how that ended, from the keeper
MESSAGE.json        what the harness said, which the daemon has read from its output
empty/              where the harness runs, if that cannot be the project. It files its conversation under this
scratch/            the keeper's pid, its command, and all that a run reads and prints. It goes with the keeper
"""

import os
import shlex
import shutil
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import Self

from pydantic import BaseModel

from xmsg.core.addresses import NAME
from xmsg.core.escaping import well_formed
from xmsg.core.messages import Process
from xmsg.core.outcomes import Failure
from xmsg.harnesses.consult import briefing, catalog, failures, git
from xmsg.harnesses.consult.description import CONVERSATION, Output, Report
from xmsg.system import processes

_LAST_WORDS = 600  # bytes of standard error


class Stored(BaseModel):
    def save(self, file: Path) -> None:
        draft = file.with_suffix(".draft")
        draft.write_text(self.model_dump_json(), encoding="utf-8")
        draft.replace(file)

    @classmethod
    def load(cls, file: Path) -> Self | None:
        with suppress(FileNotFoundError, ValueError):  # a power cut can leave it empty
            return cls.model_validate_json(file.read_bytes())
        return None


class Facts(Stored):
    harness: str
    is_vouched_for: bool  # False for a program from `consult.command`
    cwd: Path
    top: Path | None  # of its checkout, if it is in one
    title: str
    account: dict[str, str | None]  # the variable that chooses the harness's folder, where its conversation is
    model: str = ""
    effort: str = ""
    messages: list[str] = []


class Keeper(Stored):
    process: Process
    argv: list[str]
    resuming: list[str]
    ending: list[str]


class Result(Stored):
    answer: str
    conversation: str  # the harness's own id, once that is sure to be resumable
    failure: Failure | None
    is_unfinished: bool
    seconds: float
    input_tokens: int
    output_tokens: int


class Consultant:
    def __init__(self, folder: Path, facts: Facts) -> None:
        self.folder = folder
        self.facts = facts
        self.name = folder.name
        self.scratch = folder / "scratch"
        self.description = catalog.shipped()[facts.harness] if facts.is_vouched_for else catalog.ANY_PROGRAM
        self.keeper = Keeper.load(self.scratch / "keeper.json")

    @property
    def is_live(self) -> bool:
        return bool(self.keeper and processes.is_alive(self.keeper.process))

    @property
    def running(self) -> str:
        """The message that its keeper has taken, and not finished."""
        last = self.facts.messages[-1] if self.facts.messages else ""
        is_this_keepers = (self.scratch / f"{last}.sh").exists()
        return last if is_this_keepers and self.has_taken(last) and not self.has_ended(last) else ""

    def has_taken(self, message: str) -> bool:
        return self._file(message, "taken").exists()

    def has_ended(self, message: str) -> bool:
        return self._file(message, "end").exists()

    def text(self, message: str) -> str:
        return self._file(message, "taken").read_bytes().decode(errors="replace")

    def save(self) -> None:
        self.facts.save(self.folder / "consultant.json")

    def kept_by(self, keeper: Keeper) -> None:
        self.keeper = keeper
        keeper.save(self.scratch / "keeper.json")

    def offer(self, message: str, text: str) -> None:
        """Lay out a run. The keeper does not look until it is told to."""
        earlier = [one for one in self.facts.messages if one != message and self.has_taken(one)]
        conversation = next((result.conversation for result in self._results(earlier) if result.conversation), "")
        parts = [] if conversation else [self._opening(earlier)]
        if self.description.runs_outside:
            (self.folder / "empty").mkdir(exist_ok=True)
            parts.append(briefing.elsewhere(self.facts.cwd))
        if self._needs_changes:
            for earlier_changes in self._changes.parent.iterdir():
                shutil.rmtree(earlier_changes)
            parts.append(briefing.changes(self._changes))
        prompt = "\n\n".join((*parts, text))
        if self.description.disarm:
            prompt = self.description.disarm(prompt, self.scratch)
        self._scratch(message, "in").write_bytes(prompt.encode(errors="replace"))
        options = self.description.options_for(prompt) if self.description.options_for else ()
        self._scratch(message, "sh").write_bytes(os.fsencode(self._script(message, conversation, options)))
        self.facts.messages = [*earlier, message]
        self.save()
        (draft := self._scratch(message, "offered")).write_bytes(text.encode(errors="replace"))
        draft.replace(self._file(message, "offered"))

    def withdraw(self, message: str) -> None:
        self._file(message, "offered").unlink(missing_ok=True)

    def result(self, message: str) -> Result | None:
        """None until its run has ended."""
        if result := Result.load(self._file(message, "json")):
            return result
        if not self.has_ended(message):
            return None
        result = self._read_output(message)
        result.save(self._file(message, "json"))
        return result

    def tidy(self) -> None:
        """Once its keeper has gone. The output holds whatever the model read, so only the results stay."""
        self._results(self.facts.messages)
        for message in self.facts.messages:
            self.withdraw(message)
        shutil.rmtree(self.scratch, ignore_errors=True)
        self.keeper = None

    @property
    def _changes(self) -> Path:
        return self.scratch / "git" / git.CHANGES

    @property
    def _needs_changes(self) -> bool:
        return bool(self.facts.top) and self.facts.is_vouched_for and not self.description.has_sandbox

    def _opening(self, earlier: list[str]) -> str:
        opening = briefing.opening(self.facts.cwd, self.facts.top or self.facts.cwd, self.description.instructions)
        exchanges = [(self.text(one), result.answer if (result := self.result(one)) else "") for one in earlier]
        return f"{opening}\n\n{briefing.history(exchanges)}".strip()

    def _script(self, message: str, conversation: str, options: Sequence[str]) -> str:
        assert self.keeper
        resuming = [conversation if word == CONVERSATION else word for word in self.keeper.resuming]
        command = shlex.join([*self.keeper.argv, *options, *(resuming if conversation else ()), *self.keeper.ending])
        prompt, out, err = (shlex.quote(str(self._scratch(message, stream))) for stream in ("in", "out", "err"))
        enter = f"cd {shlex.quote(str(self.folder / 'empty'))} && " if self.description.runs_outside else ""
        if not self._needs_changes:
            return f"{enter}exec {command} <{prompt} >{out} 2>{err}\n"
        # The harness starts while git works. Unless it waits by itself, its input ends only when the files are whole.
        changes = git.script_for_changes(self._changes)
        if self.description.awaits_changes:
            aside = f"$(command -v nice) /bin/sh -c {shlex.quote(changes)} &"
            return f"{aside}\n{git.HIDE}; {enter}exec {command} <{prompt} >{out} 2>{err}\n"
        return f"trap : TERM\n{{\ncat {prompt}\n{changes}\n}} | ({git.HIDE}; {enter}exec {command}) >{out} 2>{err}\n"

    def _read_output(self, message: str) -> Result:
        ending = self._file(message, "end").read_text() or "1 0 closed"  # a power cut can leave it empty
        status, seconds, cause = ending.split(" ")
        stdout = self._scratch(message, "out")
        report = self.description.read(Output(stdout, self.scratch)) if stdout.exists() else Report()
        if int(status) and not (report.error or cause or report.is_unfinished):
            report.error = self._last_words(message) or f"it exited with {status}"
        failure = failures.failure(report, cause, float(seconds), self.description.login)
        earlier = self._results(self.facts.messages[: self.facts.messages.index(message)])
        if self.description.counts_all_turns and any(one.conversation for one in earlier):
            report.input_tokens = max(0, report.input_tokens - sum(one.input_tokens for one in earlier))
            report.output_tokens = max(0, report.output_tokens - sum(one.output_tokens for one in earlier))
        return Result(
            answer="" if failure else well_formed(report.answer),
            conversation=report.conversation if not failure and NAME.fullmatch(report.conversation) else "",
            failure=failure and failure._replace(detail=well_formed(failure.detail)),
            is_unfinished=report.is_unfinished,
            seconds=float(seconds),
            input_tokens=report.input_tokens,
            output_tokens=report.output_tokens,
        )

    def _last_words(self, message: str) -> str:
        with suppress(OSError), self._scratch(message, "err").open("rb") as stderr:
            stderr.seek(max(0, stderr.seek(0, os.SEEK_END) - _LAST_WORDS))
            lines = stderr.read().decode(errors="replace").strip().splitlines()
            errors = [line for line in lines if not line.lower().startswith("warn")]
            return " ".join((errors or lines)[-3:])
        return ""

    def _results(self, messages: list[str]) -> list[Result]:
        return [result for result in map(self.result, messages) if result]

    def _file(self, message: str, stage: str) -> Path:
        return self.folder / f"{message}.{stage}"

    def _scratch(self, message: str, kind: str) -> Path:
        return self.scratch / f"{message}.{kind}"
