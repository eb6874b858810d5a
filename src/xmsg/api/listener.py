"""Becoming the one daemon of a state folder, and getting its socket."""

import os
import signal
import socket
import stat
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from xmsg import paths
from xmsg.client import sockets
from xmsg.core.errors import Code, Refusal
from xmsg.system import files, locks

_FIRST_PASSED_FD = 3  # sd_listen_fds(3)
_LOCK_TIMEOUT = 3.0  # seconds for a daemon that is on its way out
_REPLACE_TIMEOUT = 20.0


@contextmanager
def listening(*, replace: bool = False) -> Iterator[tuple[socket.socket, str]]:
    """The listening socket and its path, under the state folder's lock. Raises Refusal.

    With `replace` it ends whichever daemon has the lock. It is then ahead of any that a client would start instead.
    """
    with ExitStack() as stack:
        try:
            passed = _passed_by_systemd()
            Path(paths.state_dir()).mkdir(0o700, parents=True, exist_ok=True)
            stack.callback(os.close, _lock(is_activated=bool(passed), replace=replace))
            path = passed.getsockname() if passed else paths.socket_file()
            listener = stack.enter_context(passed or _bind(path))
            if not passed:
                stack.callback(_unlink_if_same, path, files.identity(path))
            if paths.recorded_socket_file() != path:  # else a full disk would keep the daemon from starting
                Path(paths.socket_record_file()).write_bytes(os.fsencode(path))
        except OSError as error:
            remedy = "Make that folder writable, or choose others with XMSG_STATE_DIR and XMSG_SOCKET."
            raise Refusal(Code.UNAVAILABLE, f"The daemon cannot start: {error}.", remedy) from error
        yield listener, path


def _passed_by_systemd() -> socket.socket | None:
    pid, count = os.environ.pop("LISTEN_PID", ""), os.environ.pop("LISTEN_FDS", "0")
    if pid != str(os.getpid()) or count == "0":
        return None
    os.set_inheritable(_FIRST_PASSED_FD, False)
    return socket.socket(fileno=_FIRST_PASSED_FD)


def _lock(*, is_activated: bool, replace: bool) -> int:
    """Under systemd, the socket that answers is our own, and a daemon whose socket was replaced is about to exit."""
    lock, ended = Path(paths.lock_file()), None
    deadline = time.monotonic() + (_REPLACE_TIMEOUT if replace else _LOCK_TIMEOUT)
    while (handle := locks.take(lock)) is None:
        path = paths.recorded_socket_file() or paths.socket_file()
        if time.monotonic() > deadline or (not (is_activated or replace) and _answers(path)):
            raise _already_running(path)
        if replace and (holder := locks.holders([lock]).get(lock)) and holder != ended:
            with suppress(ProcessLookupError):
                os.kill(ended := holder, signal.SIGTERM)
        time.sleep(0.05)
    return handle


def _bind(path: str) -> socket.socket:
    folder = Path(path).parent
    folder.mkdir(0o700, parents=True, exist_ok=True)
    if not os.environ.get("XMSG_SOCKET"):  # a folder that the user chose may have other uses
        folder.chmod(0o700)
    if _answers(path):  # a daemon with another state folder
        raise _already_running(path)
    with suppress(FileNotFoundError):
        if not stat.S_ISSOCK(os.lstat(path).st_mode):
            raise Refusal(Code.CONFLICT, f"{path} exists, and is no socket.", "Move it, or set XMSG_SOCKET.")
        os.unlink(path)
    listener = socket.socket(socket.AF_UNIX)
    sockets.with_short_path(path, listener.bind)
    os.chmod(path, 0o600)
    listener.listen(socket.SOMAXCONN)
    return listener


def _answers(path: str) -> bool:
    try:
        sockets.connect(path, timeout=1).close()
    except (FileNotFoundError, ConnectionRefusedError):
        return False
    except OSError:
        return os.path.exists(path) and stat.S_ISSOCK(os.stat(path).st_mode)
    return True


def _unlink_if_same(path: str, ours: tuple[int, int] | None) -> None:
    if files.identity(path) == ours:
        with suppress(OSError):
            os.unlink(path)


def _already_running(path: str) -> Refusal:
    return Refusal(Code.CONFLICT, f"A daemon is already running, on {path}.", "Use that one, or run `xmsg shutdown`.")
