"""The typing procedure: paste the first line, see it echoed, paste the rest, see that nothing follows it, press Enter.

If the agent exits meanwhile, a shell reads whatever is left. So a line break is sent only once the agent has read all
that came before it: a shell can get one piece at most, and no piece has a line break after its text. That
piece is then erased.
"""

import fcntl
import re
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from enum import StrEnum
from pathlib import Path
from typing import Any, NamedTuple

import psutil

from xmsg.harnesses.terminal.keyboard import PASTE_END, PASTE_START, READY, Keyboard
from xmsg.harnesses.terminal.sight import Sight
from xmsg.system import terminals

ENTER, BACKSPACE, CTRL_U = b"\r", b"\x7f", b"\x15"

_FIRST_LINE = re.compile(r"\s*+[^\n]{0,150}")  # agents show a longer paste as a placeholder
# Whole UTF-8 characters, few enough for the smallest input queue: macOS's 1024 bytes.
_PIECE = re.compile(rb"(?=.)\n{0,100}[^\n]{0,900}(?![\x80-\xbf])", re.DOTALL)
_DECORATION = re.compile(r"[\s\u2500-\u259f]")  # what an editor adds when it wraps a line in a box
_UNFINISHED = re.compile(r"(?:\\|(?<!\S)@\S*)\Z")

_IGNORED = "its prompt did not take pasted text, so it may have a dialog or a draft"
_NO_PASTE = "it does not take bracketed paste, so each line would be a prompt of its own"
_PROBE = "^%"  # no answer to any question

_ECHO_TIMEOUT = 5.0
_READ_TIMEOUT = 30.0
_SETTLE, _SETTLE_TIMEOUT = 0.25, 5.0  # an Enter right behind a paste is taken for part of it


class Stage(StrEnum):
    VOID = "void"  # not typed, and will not be
    ISSUED = "issued"
    TYPING = "typing"  # with the lock free: cut off, and part of it may be in the prompt
    IGNORED = "ignored"  # its first line did not show, and was taken out again
    NO_COMMAND = "no-command"  # the agent does not know the order's command
    NO_PASTE = "no-paste"  # the agent takes pasted text for keys
    ENTERED = "entered"


class Ticket(NamedTuple):
    """A typed message leaves no record, so each session has a file that says how far its latest message got.

    The daemon issues the ticket, and the typist holds a lock on it while it types. So whoever gets the lock knows that
    nobody is typing, and a ticket taken back under the lock is never typed, whichever process dies when.
    """

    file: Path
    message_id: str

    @contextmanager
    def locked(self, *, wait: bool = False) -> Iterator[None]:
        """Raises BlockingIOError if somebody is typing."""
        self.file.parent.mkdir(0o700, exist_ok=True)
        with self.file.open("ab") as handle:
            fcntl.flock(handle, fcntl.LOCK_EX | (0 if wait else fcntl.LOCK_NB))
            yield

    def read(self) -> Stage:
        with suppress(FileNotFoundError, ValueError):
            message_id, stage = self.file.read_text().split()
            if message_id == self.message_id:
                return Stage(stage)
        return Stage.VOID

    def write(self, stage: Stage) -> None:
        """Call with the lock held. One write of a fixed size, so that it is whole and works on a full disk."""
        with self.file.open("r+b", buffering=0) as handle:
            handle.write(f"{self.message_id} {stage}".ljust(64).encode())


class Order(NamedTuple):
    """What to type, and where."""

    text: str
    line: str | None = None  # the empty prompt, as the daemon saw it. None if the screen cannot be read
    # If the agent would act on parts of a prompt, `text` follows a command that passes it on untouched:
    command: str = ""
    sign: str = ""  # what the agent shows once it has recognised the command
    without_command: str = ""  # why mail waits if it does not, and the remedy

    @classmethod
    def of(cls, fields: Mapping[str, Any]) -> "Order":
        return cls(**{name: fields[name] for name in cls._fields if name in fields})

    def why_not(self, stage: Stage) -> str:
        """Why the typist gave up before the message, leaving the prompt as it was. Empty if it did not."""
        return {Stage.IGNORED: _IGNORED, Stage.NO_PASTE: _NO_PASTE, Stage.NO_COMMAND: self.without_command}.get(
            stage, ""
        )


class _Lost(Exception):
    """The agent has stopped reading its terminal, or its prompt no longer holds only the message."""


def takes_enter(prompt: str) -> bool:
    """False if an agent may take Enter after this for a new line, or for the choice of a file name."""
    return not _UNFINISHED.search(prompt[-1000:])


def deliver(keyboard: Keyboard, ticket: Ticket, order: Order) -> Stage:
    """Type one prompt, unless its ticket has been used or taken back. Returns how far it got."""
    with ticket.locked(wait=True):
        if ticket.read() is Stage.ISSUED and keyboard.listening() == READY:
            shells = keyboard.shells()
            try:
                sight = keyboard.sight()
                if not sight or order.line in (None, sight.line):
                    _type(keyboard, ticket, order, sight)
            except (_Lost, OSError):
                _abandon(keyboard, shells)
        return ticket.read()


def _type(keyboard: Keyboard, ticket: Ticket, order: Order, prompt: Sight | None) -> None:
    keyboard.watch()
    ticket.write(Stage.TYPING)
    text = rest = _prepared(order.text)
    if order.command:
        if not _open_command(keyboard, order):
            ticket.write(Stage.NO_COMMAND)
            return
    elif prompt and keyboard.needs_paste_probe() and (failure := _probe(keyboard, prompt)):
        ticket.write(failure)
        return
    else:
        first = _FIRST_LINE.findall(text)[0]
        _paste(keyboard, first)
        is_echoed = _is_echoed(keyboard, first, ticket.message_id)
        if not is_echoed or _is_in_shell_mode(keyboard, first) or _is_before_draft(keyboard, prompt):
            _erase(keyboard, first)  # in case it was taken after all, or will be
            ticket.write(Stage.VOID if keyboard.is_wanted() else Stage.IGNORED)
            return
        rest = text[len(first) :]
    if rest:
        _paste(keyboard, rest)
    _settle(keyboard)
    if not _until(lambda: _ends_prompt(keyboard, text), _SETTLE_TIMEOUT):
        raise _Lost
    _catch_up(keyboard)
    ticket.write(Stage.ENTERED)  # first, so that a typist who dies here errs on the side of not typing twice
    try:
        keyboard.press(ENTER)
    except OSError:
        ticket.write(Stage.TYPING)


def _prepared(text: str) -> str:
    text = text.replace("\r\n", "\n")
    return text if takes_enter(text) else text + " "


def _open_command(keyboard: Keyboard, order: Order) -> bool:
    """Type the command, and leave it only if the agent knows it. An unknown one would be an ordinary prompt."""
    _paste(keyboard, order.command)
    _settle(keyboard)
    # Not after a dot or a colon: where two commands share a name, each gets a prefix and the plain name is unknown.
    sign = re.compile(rf"(?<![.:]){re.escape(_DECORATION.sub('', order.sign))}")
    if _until(lambda: bool(sign.search(_DECORATION.sub("", keyboard.shown() or ""))), _ECHO_TIMEOUT):
        return True
    _erase(keyboard, order.command)
    return False


def _probe(keyboard: Keyboard, prompt: Sight) -> Stage | None:
    """None if the agent takes bracketed paste. Within one, Backspace is no more a key than a line break is."""

    def typed() -> str:
        now = keyboard.sight()
        return now.before.removeprefix(prompt.before) if now else ""

    _paste(keyboard, _PROBE + BACKSPACE.decode())
    _until(lambda: _PROBE[0] in typed(), _ECHO_TIMEOUT)
    _settle(keyboard)
    shown = typed()
    if _PROBE[0] in shown and _PROBE not in shown:
        _erase(keyboard, shown)  # which may include the brackets
        return Stage.NO_PASTE
    _erase(keyboard, _PROBE)
    if _PROBE[0] in typed():  # it had kept the Backspace as a character
        _erase(keyboard, BACKSPACE.decode())
    return None if _PROBE in shown and _until(lambda: not typed(), _SETTLE_TIMEOUT) else Stage.IGNORED


def _erase(keyboard: Keyboard, text: str) -> None:
    _press(keyboard, BACKSPACE * len(text))
    _settle(keyboard)


def _paste(keyboard: Keyboard, text: str) -> None:
    _press(keyboard, PASTE_START, *_PIECE.findall(text.encode(errors="replace")), PASTE_END)


def _press(keyboard: Keyboard, *pieces: bytes) -> None:
    for piece in pieces:
        _catch_up(keyboard)
        keyboard.press(piece)


def _catch_up(keyboard: Keyboard) -> None:
    """Wait until all input has been read. That the agent still listens afterwards shows that it was the reader."""
    _until(lambda: not keyboard.has_unread() or keyboard.listening() != READY, _READ_TIMEOUT)
    if keyboard.has_unread() or keyboard.listening() != READY:
        raise _Lost


def _is_echoed(keyboard: Keyboard, line: str, message_id: str) -> bool:
    # Either half will do, since a side bar can come between them where the line wraps.
    sign = _DECORATION.sub("", message_id if message_id in line else line)[-12:]
    halves = (sign[:6], sign[-6:])

    def echoed() -> bool:
        _catch_up(keyboard)
        shown = keyboard.shown()
        return shown is None or any(half in _DECORATION.sub("", shown) for half in halves)

    return _until(lambda: echoed() or keyboard.is_wanted(), _ECHO_TIMEOUT) and echoed()


def _is_in_shell_mode(keyboard: Keyboard, line: str) -> bool:
    """Agents show "!" as their prompt while they would run what is entered as a command."""
    start = _DECORATION.sub("", line)[:5]
    return bool(start) and f"!{start}" in _DECORATION.sub("", keyboard.shown() or "")


def _is_before_draft(keyboard: Keyboard, prompt: Sight | None) -> bool:
    """What stood after the cursor was a hint if typing made it go."""
    if not (prompt and prompt.after):
        return False
    _settle(keyboard)
    return bool((now := keyboard.sight()) and now.after and prompt.after.startswith(now.after[:8]))


def _ends_prompt(keyboard: Keyboard, text: str) -> bool:
    """False if the person has typed on, as they can in tmux, or if a question has come up."""
    sight, last = keyboard.sight(), text.rstrip()[-1:]
    if not (sight and sight.before and last.isascii()):
        return True
    return sight.before.endswith((last, "]"))  # agents show a long paste as "[Pasted text]"


def _settle(keyboard: Keyboard) -> None:
    """Wait until the agent is done with its input. Silence does not prove that: it may be waiting for a CPU."""

    def at_rest() -> bool:
        return time.monotonic() - keyboard.last_output() >= _SETTLE and not keyboard.is_computing()

    _catch_up(keyboard)
    _until(lambda: not keyboard.is_computing(), _SETTLE_TIMEOUT)
    time.sleep(_SETTLE)  # for the timers that it has set
    _until(at_rest, _SETTLE_TIMEOUT)


def _abandon(keyboard: Keyboard, shells: list[psutil.Process]) -> None:
    """Whoever reads now must not take the person's next keys for part of the paste, or add them to its last piece."""
    keyboard.discard_unread()
    with suppress(OSError):
        if keyboard.listening() == READY:
            keyboard.press(PASTE_END)
        elif any(terminals.is_foreground(shell.pid) for shell in shells):
            keyboard.press(PASTE_END + BACKSPACE + CTRL_U)  # Backspace leaves the question that a Tab may have raised


def _until(check: Callable[[], bool], timeout: float) -> bool:
    deadline, pause = time.monotonic() + timeout, 0.0005
    while not check():
        if time.monotonic() > deadline:
            return False
        time.sleep(pause := min(pause * 2, 0.05))
    return True
