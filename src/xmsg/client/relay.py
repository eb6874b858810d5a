"""`xmsg mcp`: carries MCP between a harness's pipes and the daemon, where the SDK runs once for all sessions.

It understands only enough to hide a restart of the daemon. It repeats the handshake on each new connection, and makes
each call in flight again under the same idempotency key. It also restarts a daemon that died, so that mail moves on.
"""

from __future__ import annotations

import json
import os
import select
import time
from contextlib import suppress

from xmsg import paths
from xmsg.client.connection import Connection
from xmsg.client.context import surroundings
from xmsg.client.errors import NoDaemon, Refused, in_doubt, no_daemon, refused

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

    Frame = dict[str, Any]

KEY_FIELD = "xmsg/idempotencyKey"  # in each call's `_meta`
CANCELLED_FIELD = "xmsg/cancelled"  # the only field of a frame that names a cancelled call's key

_LONGEST_LINE = 7 * 1024 * 1024  # under the daemon's limit, with room for what is added here
_RETRY, _IDLE_RETRY = 0.1, 0.5  # seconds between tries to connect, with and without a request waiting
_DAEMON_TIMEOUT = 10.0  # for how long a request waits for a daemon
_RESTART_GAP = 3.0
_DEEPEST = 100
_LONGEST_WAIT = 110
_HANDSHAKE_ID = "xmsg/handshake"
# One revision of MCP requires batches, which the SDK does not take. Its clients are offered the one before.
_WITH_BATCHES, _BEFORE_BATCHES = "2025-03-26", "2024-11-05"
_PARSE_ERROR, _INVALID_REQUEST, _NO_SUCH_METHOD, _INTERNAL_ERROR = -32700, -32600, -32601, -32603


class Relay:
    def __init__(self, name: str, reply_only: bool) -> None:
        self._opening = {"action": "mcp", "from": name, "reply_only": reply_only, "context": surroundings()}
        self._daemon: Connection | None = None
        self._handshake: Frame | None = None  # the harness's `initialize`, once it has been answered
        self._pending: dict[str | int, tuple[Frame, float]] = {}  # requests, and when they came
        self._missed_since = 0.0
        self._running_file = ""  # the last daemon's, until it has been acted on
        self._input = bytearray()
        self._is_skipping = False

    def run(self) -> None:
        """Until the harness closes its end, or dies."""
        while True:
            retry = _RETRY if self._pending else _IDLE_RETRY
            watched = [0, self._daemon.fileno()] if self._daemon else [0]
            ready = select.select(watched, [], [], None if self._daemon else retry)[0]
            if 0 in ready:
                if not (data := os.read(0, 1 << 18)):
                    return
                self._read_harness(data)
            elif ready:
                self._read_daemon()
            if not self._daemon:
                self._connect()

    def _read_harness(self, data: bytes) -> None:
        *ends, rest = data.split(b"\n")
        for end in ends:
            line, self._input = self._input + end, bytearray()
            if not self._is_skipping and line.strip():
                self._from_harness(line)
            self._is_skipping = False
        if not self._is_skipping:
            self._input += rest
        if len(self._input) > _LONGEST_LINE:
            _fail(None, _INVALID_REQUEST, "too_large: the request is too long. Put the text in a file; send its path.")
            self._input, self._is_skipping = bytearray(), True

    def _from_harness(self, line: bytearray) -> None:
        try:
            frame = json.loads(line)
        except (ValueError, RecursionError):
            return _fail(None, _PARSE_ERROR, "The line is not JSON.")
        except MemoryError:
            return _fail(None, _INVALID_REQUEST, "too_large: the request does not fit in memory.")
        request_id = frame.get("id") if isinstance(frame, dict) else None
        if not isinstance(frame, dict) or not isinstance(request_id, str | int | None):
            return _fail(None, _INVALID_REQUEST, "The line is no JSON-RPC message.")
        method, params = frame.get("method"), frame.get("params")
        if method == "server/discover":  # the harness falls back to `initialize`, which both SDK majors speak
            return _fail(request_id, _NO_SUCH_METHOD, "Use initialize.")
        if isinstance(params, dict) and method == "initialize" and params.get("protocolVersion") == _WITH_BATCHES:
            params["protocolVersion"] = _BEFORE_BATCHES
        if isinstance(params, dict) and method == "tools/call":
            meta = params.get("_meta")
            params["_meta"] = {**(meta if isinstance(meta, dict) else {}), KEY_FIELD: os.urandom(12).hex()}
        if isinstance(params, dict) and method == "notifications/cancelled":
            self._cancel(params.get("requestId"))
        if objection := _objection(frame):
            return _refuse(frame, objection) if request_id is not None and method else None
        if request_id is not None and method:
            if not self._pending:
                self._missed_since = time.monotonic()
            self._pending[request_id] = frame, time.monotonic()
        return self._to_daemon(frame)

    def _cancel(self, request_id: object) -> None:
        """The SDK drops the answer of a cancelled call without a word, and any mail in it must go back."""
        if isinstance(request_id, str | int) and (cancelled := self._pending.pop(request_id, None)):
            request, _ = cancelled
            if request["method"] == "tools/call" and isinstance(request.get("params"), dict):
                self._to_daemon({CANCELLED_FIELD: request["params"]["_meta"][KEY_FIELD]})

    def _to_daemon(self, frame: Frame) -> None:
        try:
            if self._daemon:
                self._daemon.send(frame)
        except OSError:
            self._hang_up()

    def _read_daemon(self) -> None:
        assert self._daemon
        try:
            self._daemon.fill()
        except OSError as error:  # a daemon that hangs up on every `initialize` is as good as none
            return self._hang_up() if self._handshake else self._give_up_if_late(error)
        while line := self._daemon.buffered_line():
            frame = json.loads(line)
            if "method" in frame:
                _write(line)
            elif answered := self._pending.pop(frame.get("id"), None):  # else it was cancelled, or is the handshake
                if answered[0]["method"] == "initialize":
                    self._handshake = answered[0]
                _write(line)
        return None

    def _hang_up(self) -> None:
        if self._daemon:
            self._daemon.close()
        self._daemon, self._missed_since = None, time.monotonic()

    def _connect(self) -> None:
        try:
            self._daemon = daemon = Connection.open(autostart=bool(self._pending) or self._is_to_restart())
            daemon.send({**self._opening, "resumed": bool(self._handshake)})
            if (answer := daemon.receive())["status"] != "ok":
                raise NoDaemon(answer)
            self._running_file = paths.running_file(answer["socket"]) if "socket" in answer else ""
            if self._handshake:
                daemon.send({**self._handshake, "id": _HANDSHAKE_ID})
                daemon.receive()
                daemon.send({"jsonrpc": "2.0", "method": "notifications/initialized"})
            for frame, since in self._pending.values():
                daemon.send(_with_less_wait(frame, time.monotonic() - since))
        except (OSError, NoDaemon) as error:
            self._give_up_if_late(error)

    def _is_to_restart(self) -> bool:
        """Not if the daemon was ended on purpose, and once for each that died.

        The file's time is that of the last start or try. So relays take turns, and a daemon that keeps dying is slowed.
        """
        with suppress(OSError):
            if abs(time.time() - os.stat(self._running_file).st_mtime) > _RESTART_GAP:
                file, self._running_file = self._running_file, ""
                os.utime(file)
                return True
        return False

    def _give_up_if_late(self, error: Exception) -> None:
        since = self._missed_since
        self._hang_up()
        self._missed_since = since
        if time.monotonic() - since > _DAEMON_TIMEOUT:
            why = error if isinstance(error, Refused) else no_daemon("The daemon hung up.", "Run `xmsg doctor`.")
            for frame, came in self._pending.values():
                _refuse(frame, in_doubt(why) if came < since else why)  # it went to the daemon that hung up
            self._pending.clear()


def _objection(frame: Frame) -> Refused | None:
    """To what the daemon or the SDK would drop unanswered, which the relay would then send again for ever."""
    if not _is_shallow(frame, _DEEPEST):
        return refused("bad_request", "The request is nested too deeply.", "Send plain arguments.")
    try:
        json.dumps(frame, ensure_ascii=False).encode()
    except UnicodeError:
        return refused("bad_request", "The request holds half a surrogate pair.", "Send whole characters.")
    if len(json.dumps(frame)) > _LONGEST_LINE:
        return refused("too_large", "The request is too long.", "Put the text in a file, and send its path.")
    return None


def _is_shallow(value: object, depth: int) -> bool:
    inner = value.values() if isinstance(value, dict) else value if isinstance(value, list) else ()
    return all(depth and _is_shallow(item, depth - 1) for item in inner)


def _with_less_wait(frame: Frame, spent: float) -> Frame:
    """A call that is made again must still end before the harness tires of it."""
    try:
        arguments = frame["params"]["arguments"]
        if not (wait := min(arguments["wait"], _LONGEST_WAIT)) > 0:
            return frame
    except (KeyError, TypeError):
        return frame
    return {**frame, "params": {**frame["params"], "arguments": {**arguments, "wait": max(0.001, wait - spent)}}}


def _refuse(request: Frame, why: Refused) -> None:
    if request["method"] != "tools/call":
        return _fail(request["id"], _INTERNAL_ERROR, str(why))
    content = [{"type": "text", "text": json.dumps(why.frame)}]
    return _answer(request["id"], result={"content": content, "structuredContent": why.frame, "isError": True})


def _fail(request_id: object, code: int, message: str) -> None:
    _answer(request_id, error={"code": code, "message": message})


def _answer(request_id: object, **fields: object) -> None:
    _write(json.dumps({"jsonrpc": "2.0", "id": request_id, **fields}).encode() + b"\n")


def _write(line: bytes) -> None:
    try:
        while line:
            line = line[os.write(1, line) :]
    except BrokenPipeError:
        raise SystemExit(0) from None


def run(name: str = "", reply_only: bool = False) -> None:
    Relay(name, reply_only or os.environ.get("XMSG_REPLY_ONLY", "").lower() in ("1", "true", "yes")).run()
