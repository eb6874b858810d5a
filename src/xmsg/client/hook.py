"""`xmsg register HARNESS --hook`: forwards a hook's JSON unread, and prints the answer.

It runs on the harness's every matching event, so it imports next to nothing, not even `json`. Whatever happens, it
exits 0, and waits for less than a second: a hook that fails or hangs would hold up the person's session.
"""

import _signal  # type: ignore[import-not-found]  # `signal` would import `enum`
import os

from xmsg.client import sockets

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable

_WHOLE_RUN, _DAEMON_TIMEOUT = 0.8, 0.5  # seconds
_LONGEST_PAYLOAD = 7 * 1024 * 1024
_OUTPUT = b'{"status":"ok","output":'


def run(harness: str, event: str, without_daemon: "Callable[[bytes], bytes]") -> None:
    """Never returns. `without_daemon` makes the output for a payload that no daemon answered."""
    _signal.signal(_signal.SIGALRM, _stop_waiting)
    _signal.setitimer(_signal.ITIMER_REAL, _WHOLE_RUN)
    output = b"{}"
    try:
        with open(0, "rb") as stdin:
            payload = stdin.read(_LONGEST_PAYLOAD)
        answer = _ask(harness, event, payload)
        _signal.setitimer(_signal.ITIMER_REAL, 0)  # the rest waits for nothing, and a guard must give its verdict
        output = answer or without_daemon(payload)
    finally:
        _finish(output)


def _stop_waiting(*_: object) -> None:
    raise TimeoutError


def _finish(output: bytes) -> None:
    try:
        with open(1, "wb") as stdout:
            stdout.write(output + b"\n")
    finally:
        os._exit(0)


def _ask(harness: str, event: str, payload: bytes) -> bytes:
    if not f"{harness}{event}".replace("-", "_").isidentifier():
        return b""
    # In JSON a raw line end can only be white space.
    one_line = payload.removeprefix(b"\xef\xbb\xbf").replace(b"\n", b" ")
    frame = b'{"payload":%b,"action":"hook","harness":"%b","event":"%b"}\n' % (
        one_line,
        harness.encode(),
        event.encode(),
    )
    answer = b""
    try:
        connection = sockets.find_daemon(_DAEMON_TIMEOUT)
        connection.sendall(frame)
        while not answer.endswith(b"\n") and (more := connection.recv(1 << 18)):
            answer += more
    except OSError:
        return b""
    return answer[len(_OUTPUT) : -2] if answer.startswith(_OUTPUT) and answer.endswith(b"}\n") else b""
