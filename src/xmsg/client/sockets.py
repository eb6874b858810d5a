"""Reaching agent.sock. It uses `_socket`, because importing `socket` would take longer than the call."""

import _socket
import os

from xmsg import paths

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable

_LONGEST_PATH = 103  # bytes; macOS's limit, and under Linux's


def with_short_path(path: str, use: "Callable[[str], None]") -> None:
    """Bind or connect, by a short way round if `path` is too long for a socket's address."""
    if len(os.fsencode(path)) <= _LONGEST_PATH:
        return use(path)
    folder, name = os.path.split(path)
    if os.path.isdir("/proc/self/fd"):
        handle = os.open(folder, os.O_RDONLY)
        try:
            return use(f"/proc/self/fd/{handle}/{name}")
        finally:
            os.close(handle)
    import tempfile

    with tempfile.TemporaryDirectory(dir="/tmp") as short:
        os.symlink(folder, f"{short}/to")
        return use(f"{short}/to/{name}")


def connect(path: str, timeout: float | None = None) -> _socket.socket:
    connection = _socket.socket(_socket.AF_UNIX)
    try:
        connection.settimeout(timeout)
        with_short_path(path, connection.connect)
    except OSError:
        connection.close()
        raise
    return connection


def find_daemon(timeout: float | None = None) -> _socket.socket:
    """Connect where this environment says, or else where the daemon said. Raises OSError."""
    try:
        return connect(paths.socket_file(), timeout)
    except (FileNotFoundError, ConnectionRefusedError):
        if os.environ.get("XMSG_SOCKET") or not (recorded := paths.recorded_socket_file()):
            raise
    return connect(recorded, timeout)
