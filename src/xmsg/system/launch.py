"""Running a command as a caller would: in its folder, with its environment, and as no part of the daemon."""

import asyncio
import os
import re
import shlex
import shutil
import signal
import subprocess
import tempfile
from collections.abc import Awaitable, Callable, Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import IO, NamedTuple

from xmsg.core.errors import Code, Refusal, quoted
from xmsg.core.messages import Process
from xmsg.system import processes

Env = Mapping[str, str | None]  # changes to an environment; None unsets a variable

TIMEOUT = 45.0  # seconds for a harness to come up; Codex's first start copies 400 MB
POLL_INTERVAL = 0.15
# What describes the caller's own unit or terminal, and would mislead a program that inherited it.
_NOT_INHERITED = re.compile(
    r"INVOCATION_ID|JOURNAL_STREAM|LISTEN_(PID|FDS|FDNAMES)|NOTIFY_SOCKET|SYSTEMD_EXEC_PID|TMUX|TMUX_PANE|COLUMNS|LINES"
)
# Stopping a unit ends all that is in its control group, however well detached. A scope is a group of its own.
_OWN_SCOPE = ("systemd-run", "--user", "--scope", "--quiet", "--collect", "--")
# Its input is a pipe from the daemon, whose end ends the whole process group.
_TIED = 'exec 3<&0 </dev/null; { read -r _ <&3; kill 0; } & "$@" 3<&-; status=$?; kill $!; exit $status'
# A shell in the background, which reads its command from the daemon. The log may hold a link that opens a harness.
_IN_BACKGROUND = 'exec 3<&0; (umask 077; : >"$0"); "$@" <&3 >>"$0" 2>&1 3<&- & echo $!'


class Output(NamedTuple):
    status: int
    text: str  # stdout and stderr together


class Launcher(NamedTuple):
    cwd: Path
    env: Mapping[str, str]  # the caller's, whole

    def environ(self, changes: Env | None = None) -> dict[str, str]:
        """The environment of a program that is run from here."""
        inherited = {name: value for name, value in self.env.items() if not _NOT_INHERITED.fullmatch(name)}
        changed = {**inherited, "PWD": str(self.cwd), **(changes or {})}
        return {name: value for name, value in changed.items() if value is not None}

    @property
    def has_tmux(self) -> bool:
        return self.which("tmux") is not None

    def which(self, program: str) -> str | None:
        return shutil.which(os.path.expanduser(program), path=self.env.get("PATH", os.defpath))

    def resolve(self, argv: Sequence[str]) -> list[str]:
        """The command with its program's full path. Raises Refusal."""
        if not (program := self.which(argv[0])):
            raise Refusal(
                Code.UNAVAILABLE,
                f"There is no program {quoted(argv[0])} on the caller's PATH.",
                "Install it, or name the command in the setting start.command.<harness>.",
            )
        return [os.path.abspath(program), *argv[1:]]

    async def run(self, argv: Sequence[str], env: Env | None = None) -> Output:
        """Run a command that soon returns. Whatever it leaves running is no part of the daemon. Raises Refusal."""
        return await self.execute(await self._own_shell(), env, stdin=self._script(argv))

    async def run_in_background(
        self, argv: Sequence[str], env: Env, log: Path, note: Callable[[Process], Awaitable[None]]
    ) -> Process:
        """Start a command that outlives the daemon. It begins only once `note` has its process. Raises Refusal."""
        script = os.fsencode(self._script(argv))
        shell = ["/bin/sh", "-c", _IN_BACKGROUND, str(log), *await self._own_shell()]
        read_end, write_end = os.pipe()
        with os.fdopen(read_end, "rb") as given, os.fdopen(write_end, "wb") as gate, tempfile.TemporaryFile() as output:
            await self._to_its_end(shell, env, TIMEOUT, (given, output, output))
            pid = _text(output).strip()
            if not (pid.isdecimal() and (process := processes.find(int(pid)))):
                raise failure(argv[0], pid)
            await note(process)
            gate.write(script)
        return process

    async def execute(self, argv: Sequence[str], env: Env | None = None, *, stdin: str = "") -> Output:
        """Run a command that soon returns, and leaves nothing running. Raises Refusal."""
        # Files, since a pipe would stay open in whatever `run` leaves running.
        with tempfile.TemporaryFile() as given, tempfile.TemporaryFile() as output:
            given.write(os.fsencode(stdin))
            given.seek(0)
            status = await self._to_its_end(argv, env, TIMEOUT, (given, output, output))
            return Output(status, _text(output))

    async def run_tied(self, argv: Sequence[str], env: Env, seconds: float) -> Output:
        """Run a long command that must not outlive the daemon. The text is its output, or if it fails its errors."""
        with tempfile.TemporaryFile() as output, tempfile.TemporaryFile() as errors:
            tied = ["/bin/sh", "-c", _TIED, "sh", *self.resolve(argv)]
            status = await self._to_its_end(tied, env, seconds, (subprocess.PIPE, output, errors))
            return Output(status, _text(errors if status else output))

    async def _to_its_end(
        self, argv: Sequence[str], env: Env | None, seconds: float, streams: Sequence[IO[bytes] | int]
    ) -> int:
        """Past `seconds`, or if this is cancelled, it is ended with its children."""
        stdin, stdout, stderr = streams
        try:
            child = await asyncio.create_subprocess_exec(
                *self.resolve(argv), stdin=stdin, stdout=stdout, stderr=stderr,
                cwd=self.cwd, env=self.environ(env), start_new_session=True,
            )  # fmt: skip
        except (OSError, ValueError) as error:
            raise failure("The command", str(error)) from error
        try:
            return await asyncio.wait_for(child.wait(), seconds)
        except TimeoutError:
            raise failure("The command", f"it did not return within {seconds:.0f} s") from None
        finally:
            if child.returncode is None:
                with suppress(ProcessLookupError):
                    os.killpg(child.pid, signal.SIGKILL)
                await child.wait()

    async def _own_shell(self) -> list[str]:
        """It takes `_script` on stdin, because systemd-run expands `$` in its arguments."""
        scoped = [*_OWN_SCOPE, "/bin/sh"]
        has_scopes = self.which(_OWN_SCOPE[0]) and (await self.execute(scoped)).status == 0
        return scoped if has_scopes else ["/bin/sh"]

    def _script(self, argv: Sequence[str]) -> str:
        return f"exec {shlex.join(self.resolve(argv))} </dev/null"


def _text(file: IO[bytes]) -> str:
    file.seek(0)
    return os.fsdecode(file.read())


def failure(program: str, output: str) -> Refusal:
    """The refusal for a program that did not start, with the end of its output."""
    words = " ".join(output.split())[-400:]
    return Refusal(
        Code.UNAVAILABLE,
        f"{program} did not start: {quoted(words, 400) if words else 'it ended without a word'}.",
        "Run it yourself in that folder to see what it needs, or check the setting start.command.<harness>.",
    )
