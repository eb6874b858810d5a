"""Runs xmsg at the far end of a command such as `ssh desk`, and finds the cause when that fails.

The command is given `sh` to run, and `sh` is given one line on its standard input. So nothing has to be quoted for
`ssh`, which passes its arguments to a shell, and left unquoted for `docker exec`, which does not.
"""

import asyncio
import json
import os
import re
import shlex
import signal
from collections.abc import AsyncIterator, Mapping
from contextlib import asynccontextmanager, suppress
from subprocess import DEVNULL, PIPE
from typing import NamedTuple, TypeVar

from xmsg.client.pipe import OPENING
from xmsg.core.errors import Code, Refusal, quoted
from xmsg.core.escaping import plain_title
from xmsg.federation.frames import Frame
from xmsg.federation.links import Away, read_answer
from xmsg.federation.links.pipe import Cut, Ended, Pipe
from xmsg.federation.peers import Command

F = TypeVar("F", bound=Frame)

_TIME_TO_OPEN = 40.0  # seconds; the daemon there may have to start
_TIME_TO_END = 2.0
_KEPT_OUTPUT = 4096  # bytes

# A shell that `ssh` starts has read no profile, so the folders that installers use may not be on its PATH.
_FOLDERS = "$HOME/.local/bin:$HOME/.nix-profile/bin:/etc/profiles/per-user/$USER/bin:/opt/homebrew/bin:/usr/local/bin"
_MISSING = Refusal(
    Code.NOT_FOUND,
    "xmsg is not installed, or is not on the PATH.",
    "Install it there, or end the command with `env PATH=FOLDER:/usr/bin:/bin`.",
)
_SCRIPT = (
    f'PATH="$PATH:{_FOLDERS}"; command -v xmsg >/dev/null && exec xmsg peer pipe; '
    f"echo; echo {shlex.quote(OPENING + json.dumps(_MISSING.frame()))}; exit\n"
)
_OPENING_LINE = re.compile(rb"^%s(.*)\n" % OPENING.encode(), re.MULTILINE)

# Nobody is there to answer a prompt. The rest keep out what ~/.ssh/config sets up for a login, as scp does.
_SSH_OPTIONS = (
    *("BatchMode=yes", "ConnectTimeout=15", "RequestTTY=no", "RemoteCommand=none", "PermitLocalCommand=no"),
    *("ControlMaster=no", "ClearAllForwardings=yes", "ForwardAgent=no", "ForwardX11=no"),
)
_PROMPT = re.compile(rb"(password|passphrase|verification code|\(yes/no)[^\n]*[:?] *\Z", re.IGNORECASE)
_WANTS_A_SECRET = re.compile(r"permission denied \(|password is required|to read the password", re.IGNORECASE)
_USE_A_KEY = "Make it work with no prompt. For ssh, `ssh-add` a key that it takes, and run `xmsg peer add --via` again."


class FarEnd(NamedTuple):
    pipe: Pipe
    banner: str  # what came on standard output before xmsg began, and was skipped


@asynccontextmanager
async def reached(command: Command) -> AsyncIterator[FarEnd]:
    """The command runs as long as the block. If it fails, or the block raises Cut, a Refusal gives the cause."""
    run = _Run(command.line, await _start(command))
    try:
        yield await run.opened()
    except Cut as cut:
        raise await run.explain(cut) from None
    finally:
        await run.end()


class _Run:
    def __init__(self, line: str, process: asyncio.subprocess.Process) -> None:
        assert process.stdin
        assert process.stdout
        assert process.stderr
        self._name, self._process = f"`{line}`", process
        self._input, self._output = process.stdin, process.stdout
        self._pipe = Pipe(process.stdout, process.stdin)
        self._printed, self._complaints = b"", b""  # the end of its standard output before the opening, and of stderr
        self._has_opened = False
        self._listening = asyncio.create_task(self._keep_complaints(process.stderr))

    async def opened(self) -> FarEnd:
        """Raises Cut, or the far end's Refusal."""
        self._input.write(_SCRIPT.encode())
        try:
            async with asyncio.timeout(_TIME_TO_OPEN):
                while not (opening := _OPENING_LINE.search(self._printed)):
                    if self._prompt() or not (data := await self._output.read(_KEPT_OUTPUT)):
                        raise Ended
                    self._printed = self._printed[-_KEPT_OUTPUT:] + data
        except TimeoutError:
            raise Cut(f"xmsg did not start within {_TIME_TO_OPEN:g} s") from None
        read_far_answer(opening[1], Frame)
        banner = _last_words(self._printed[: opening.start()])
        self._has_opened, self._printed, self._complaints = True, b"", b""
        return FarEnd(self._pipe, banner)

    async def explain(self, cut: Cut) -> Refusal:
        if prompt := self._prompt():
            return _failure(f"{self._name} asks {quoted(prompt)}, and nobody is there to answer.", _USE_A_KEY)
        if isinstance(cut, Ended):  # its status and its last words are still on their way
            with suppress(TimeoutError):
                async with asyncio.timeout(_TIME_TO_END):
                    await self._process.wait()
                    await asyncio.wait([self._listening])
        words = _last_words(self._printed + b"\n" + self._complaints)
        said = f" It said: {words}" if words else ""
        if self._has_opened:
            return _failure(f"The link over {self._name} ended: {cut}.{said}", "It is being started again.")
        if _WANTS_A_SECRET.search(words):
            return _failure(f"{self._name} needs a password, or a key that it does not have.{said}", _USE_A_KEY)
        if self._process.returncode == 0:
            remedy = "It must run the command that follows it, with its standard input, as `docker exec -i NAME` does."
            return _failure(f"{self._name} ended without starting xmsg.{said}", remedy)
        fault = f"ended with status {self._process.returncode}" if self._process.returncode else f"is stuck: {cut}"
        remedy = "Try it yourself, followed by `xmsg --version`. Both ends need a release that has `peer add --via`."
        return _failure(f"{self._name} {fault}.{said}", remedy)

    async def end(self) -> None:
        self._pipe.close()
        self._kill()
        try:
            with suppress(TimeoutError):
                async with asyncio.timeout(_TIME_TO_END):
                    while await self._output.read(_KEPT_OUTPUT):  # asyncio closes a pipe only once it is read out
                        pass
                    await self._process.wait()
        finally:
            self._listening.cancel()

    async def _keep_complaints(self, stderr: asyncio.StreamReader) -> None:
        while data := await stderr.read(_KEPT_OUTPUT):
            self._complaints = self._complaints[-_KEPT_OUTPUT:] + data
            if self._prompt():
                self._kill()

    def _prompt(self) -> str:
        """The question at which the command is waiting, if it is."""
        last_lines = [said.rpartition(b"\n")[2] for said in (self._printed, self._complaints)]
        return "" if self._has_opened else _last_words(next(filter(_PROMPT.search, last_lines), b""))

    def _kill(self) -> None:
        with suppress(OSError):  # it has ended, or is another user's and ends with its input
            os.killpg(self._process.pid, signal.SIGKILL)


def read_far_answer(line: bytes, shape: type[F]) -> F:
    """Raises Cut, or a Refusal that says where it comes from."""
    try:
        return read_answer(line, shape)
    except Away as malformed:
        raise Cut(f"it said {quoted(line[:200].decode(errors='replace'))}, which is not xmsg's") from malformed
    except Refusal as refusal:
        raise Refusal(refusal.code, f"At the far end: {refusal.detail}", refusal.remedy) from None


async def _start(command: Command) -> asyncio.subprocess.Process:
    """In a session of its own, so that it has no terminal to ask at, and all that it starts can be ended."""
    program, *arguments = shlex.split(command.line)
    if os.path.basename(program) == "ssh":
        arguments = [*(f"-o{option}" for option in _SSH_OPTIONS), *arguments]
    environment = await _environment(command.variables)
    folder = command.variables.get("PWD", "")
    try:
        return await asyncio.create_subprocess_exec(
            os.path.expanduser(program), *arguments, "sh", stdin=PIPE, stdout=PIPE, stderr=PIPE, env=environment,
            cwd=folder if os.path.isdir(folder) else os.path.expanduser("~"), start_new_session=True,
        )  # fmt: skip
    except (OSError, ValueError) as error:
        cause = error.strerror if isinstance(error, OSError) else error
        raise _failure(f"Cannot run {quoted(program)}: {cause}.", "Install it, or give its full path.") from None


async def _environment(remembered: Mapping[str, str]) -> dict[str, str]:
    """The daemon's own, with the variables of the shell in which the peer was added."""
    environment = {**os.environ, **remembered, "SSH_ASKPASS_REQUIRE": "never"}
    environment["PATH"] = os.pathsep.join(filter(None, (remembered.get("PATH"), os.environ.get("PATH", os.defpath))))
    async for socket in _agent_sockets(remembered):
        if os.path.exists(socket):
            return environment | {"SSH_AUTH_SOCK": socket}
    return environment


async def _agent_sockets(remembered: Mapping[str, str]) -> AsyncIterator[str]:
    """Where the ssh agent may be, best first. It moves with each login, and a service starts before it is announced."""
    yield remembered.get("SSH_AUTH_SOCK", "")
    yield os.environ.get("SSH_AUTH_SOCK", "")
    if runtime := os.environ.get("XDG_RUNTIME_DIR"):
        yield os.path.join(runtime, "ssh-agent")  # NixOS's and Home Manager's, which only shells are told of
    yield await _announced_to_systemd("SSH_AUTH_SOCK")


async def _announced_to_systemd(variable: str) -> str:
    try:
        systemctl = await asyncio.create_subprocess_exec(
            "systemctl", "--user", "show-environment", stdin=DEVNULL, stdout=PIPE, stderr=DEVNULL
        )
    except OSError:
        return ""
    listing, _ = await systemctl.communicate()
    found = re.search(rf"^{variable}=(.*)$", os.fsdecode(listing), re.MULTILINE)
    return found[1] if found else ""


def _last_words(output: bytes) -> str:
    return plain_title(" ".join(output.decode(errors="replace").split())[-300:], 300)


def _failure(detail: str, remedy: str) -> Refusal:
    return Refusal(Code.UNAVAILABLE, detail, remedy)
