"""`xmsg mcp`: carries MCP between a harness's pipes and the daemon, where the SDK runs once for all sessions.

It understands only enough to hide a restart of the daemon. It repeats the handshake on each new connection, and makes
each call in flight again under the same idempotency key. It also restarts a daemon that died, so that mail moves on.
And since harnesses give up on a slow server, it answers the handshake, a ping and the first tool list if the daemon is
late. For a client of revision 2026-07-28, which has no handshake and which the 1.x SDK cannot serve, it makes one.
"""

from __future__ import annotations

import json
import os
import select
import time
from contextlib import suppress

from xmsg import paths
from xmsg.client.connection import READ_SIZE, Connection
from xmsg.client.context import surroundings
from xmsg.client.errors import NoDaemon, Refused, in_doubt, no_daemon, refused

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

    Frame = dict[str, Any]

KEY_FIELD = "xmsg/idempotencyKey"  # in each call's `_meta`
SPENT_FIELD = "xmsg/secondsSpent"  # there too, in a call that is made again, whose wait is that much shorter

_LONGEST_LINE = 7 * 1024 * 1024  # under the daemon's limit, with room for what is added here
_RETRY, _IDLE_RETRY = 0.1, 0.5  # seconds between tries to connect, with and without a request waiting
_DAEMON_TIMEOUT = 10.0  # for how long a request waits for a daemon
_RESTART_GAP = 3.0
_OPENING_TIMEOUT = 0.03
_DEEPEST = 100
_HANDSHAKE_ID = "xmsg/handshake"
_INITIALIZED = {"jsonrpc": "2.0", "method": "notifications/initialized"}
# One revision of MCP requires batches, which the SDK does not take. Its clients are offered the one before.
_WITH_BATCHES, _BEFORE_BATCHES = "2025-03-26", "2024-11-05"
_REVISION_FIELD = "io.modelcontextprotocol/protocolVersion"  # in `_meta`, from revision 2026-07-28 on
_PARSE_ERROR, _INVALID_REQUEST, _NO_SUCH_METHOD = -32700, -32600, -32601
_INVALID_PARAMS, _INTERNAL_ERROR = -32602, -32603

_to_json = json.JSONEncoder(ensure_ascii=False, separators=(",", ":")).encode


class Relay:
    def __init__(self, name: str, reply_only: bool) -> None:
        self._reply_only = reply_only
        self._hello = {"action": "mcp", "from": name, "reply_only": reply_only, "context": surroundings()}
        self._daemon: Connection | None = None
        self._has_answered = False  # on this connection
        self._opening = {"initialize", "tools/list"}  # those of the two that have never been answered
        self._handshake: Frame | None = None  # the harness's `initialize`, once it has been answered
        self._in_every_result: Frame = {}  # what the client's revision requires there
        self._pending: dict[str | int, tuple[Frame, float]] = {}  # requests, and when they came
        self._missed_since = 0.0
        self._is_to_start = False
        self._running_file = ""  # the last daemon's, until it has been acted on
        self._input = bytearray()
        self._is_skipping = False

    def run(self) -> None:
        """Until the harness closes its end, or dies."""
        while True:
            ready = select.select([0, self._daemon.fileno()] if self._daemon else [0], [], [], self._timeout())[0]
            if 0 in ready:
                self._send(b"\n")  # the daemon skips an empty line, and so wakes while the real one is read here
                if not (data := os.read(0, READ_SIZE)):
                    return
                self._read_harness(data)
            elif ready:
                self._read_daemon()
                continue  # if it has hung up, the next try is after a pause
            elif self._daemon:
                self._answer_opening()
            if not self._daemon:
                self._connect()

    def _timeout(self) -> float | None:
        if self._daemon:
            return _OPENING_TIMEOUT if self._opening_requests() else None
        return _RETRY if self._pending or self._is_to_start else _IDLE_RETRY

    def _opening_requests(self) -> list[Frame]:
        """Those that cannot wait for a daemon."""
        return [frame for frame, _ in self._pending.values() if frame["method"] in (*self._opening, "ping")]

    def _answer_opening(self) -> None:
        for request in self._opening_requests():
            from xmsg.client import handshake

            self._settle(request["id"])
            self._succeed(request["id"], handshake.result(request, reply_only=self._reply_only))
            # No sooner, because starting a daemon keeps this process from answering.
            self._is_to_start |= not self._daemon and request["method"] == "tools/list"

    def _settle(self, request_id: str | int) -> bool:
        """False if it was cancelled or answered here, or is the repeated handshake."""
        if not (pending := self._pending.pop(request_id, None)):
            return False
        request, _ = pending
        self._opening.discard(request["method"])
        if request["method"] == "initialize":
            self._handshake = request
        return True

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
        if not isinstance(method, str | None):
            return _fail(request_id, _INVALID_REQUEST, "The method is no string.")
        if method == "server/discover":  # the harness falls back to `initialize`, which both SDK majors speak
            return _fail(request_id, _NO_SUCH_METHOD, "Use initialize.")
        if isinstance(params, dict):
            self._prepare(method, params)
        elif method == "tools/call":
            return _fail(request_id, _INVALID_PARAMS, "The call has no `params`.")
        try:
            encoded = _encoded(frame)
        except Refused as objection:
            return self._refuse(frame, objection) if request_id is not None and method else None
        if request_id is not None and method:
            if not self._pending:
                self._missed_since = time.monotonic()
            self._pending[request_id] = frame, time.monotonic()
        return self._send(encoded)

    def _prepare(self, method: str | None, params: Frame) -> None:
        meta = params["_meta"] if isinstance(params.get("_meta"), dict) else {}
        if meta.pop(_REVISION_FIELD, None) and method != "initialize" and not self._handshake:
            self._stand_in_for_handshake()
        if method == "initialize" and params.get("protocolVersion") == _WITH_BATCHES:
            params["protocolVersion"] = _BEFORE_BATCHES
        elif method == "tools/call":
            params["_meta"] = {**meta, KEY_FIELD: os.urandom(12).hex()}
        elif method == "notifications/cancelled":
            with suppress(KeyError, TypeError):
                del self._pending[params["requestId"]]

    def _stand_in_for_handshake(self) -> None:
        from xmsg.client import handshake

        self._handshake, self._in_every_result = handshake.STAND_IN, handshake.IN_EVERY_LATER_RESULT
        self._send(_lines(self._handshake_again()))

    def _handshake_again(self) -> list[Frame]:
        return [{**self._handshake, "id": _HANDSHAKE_ID}, _INITIALIZED] if self._handshake else []

    def _send(self, line: bytes) -> None:
        try:
            if self._daemon:
                self._daemon.socket.sendall(line)
        except OSError:
            self._hang_up()

    def _read_daemon(self) -> None:
        assert self._daemon
        try:
            self._daemon.fill()
        except OSError as error:  # a daemon that only ever hangs up is as good as none
            return self._hang_up() if self._has_answered else self._give_up_if_late(error)
        while line := self._daemon.buffered_line():
            frame = json.loads(line)
            if "status" in frame:  # the answer to the hello
                if frame["status"] != "ok":
                    return self._give_up_if_late(NoDaemon(frame))
                self._running_file = paths.running_file(frame["socket"])
                continue
            self._has_answered = True
            if "method" not in frame and not self._settle(frame.get("id")):
                continue
            if self._in_every_result and "result" in frame:
                self._succeed(frame["id"], frame["result"])
            else:
                _write(line)
        return None

    def _hang_up(self) -> None:
        if self._daemon:
            self._daemon.close()
        self._daemon, self._has_answered, self._missed_since = None, False, time.monotonic()

    def _connect(self) -> None:
        is_wanted = not self._opening_requests() and (bool(self._pending) or self._is_to_start or self._is_to_restart())
        self._is_to_start = False
        frames = [{**self._hello, "resumed": bool(self._handshake)}, *self._handshake_again()]
        try:
            self._daemon = Connection.open(autostart=is_wanted)
            for request, came in self._pending.values():
                if request["method"] == "tools/call":
                    request["params"]["_meta"][SPENT_FIELD] = time.monotonic() - came
                frames.append(request)
            self._daemon.socket.sendall(_lines(frames))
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
        self._answer_opening()
        if time.monotonic() - since > _DAEMON_TIMEOUT:
            why = error if isinstance(error, Refused) else no_daemon("The daemon hung up.", "Run `xmsg doctor`.")
            for frame, came in self._pending.values():
                self._refuse(frame, in_doubt(why) if came < since else why)  # it went to the daemon that hung up
            self._pending.clear()

    def _refuse(self, request: Frame, why: Refused) -> None:
        if request["method"] != "tools/call":
            return _fail(request["id"], _INTERNAL_ERROR, str(why))
        content = [{"type": "text", "text": json.dumps(why.frame)}]
        return self._succeed(request["id"], {"content": content, "structuredContent": why.frame, "isError": True})

    def _succeed(self, request_id: object, result: Frame) -> None:
        _answer(request_id, result=self._in_every_result | result)


def _lines(frames: list[Frame]) -> bytes:
    return "".join(f"{_to_json(frame)}\n" for frame in frames).encode()


def _encoded(frame: Frame) -> bytes:
    """Raises Refused for what the daemon would drop unanswered, and the relay would then send again for ever."""
    try:
        line = f"{_to_json(frame)}\n".encode()
    except UnicodeError:
        raise refused("bad_request", "The request holds half a surrogate pair.", "Send whole characters.") from None
    except RecursionError:
        line = b""
    if not line or (line.count(b"[") + line.count(b"{") > _DEEPEST and not _is_shallow(frame, _DEEPEST)):
        raise refused("bad_request", "The request is nested too deeply.", "Send plain arguments.")
    if len(line) > _LONGEST_LINE:
        raise refused("too_large", "The request is too long.", "Put the text in a file, and send its path.")
    return line


def _is_shallow(value: object, depth: int) -> bool:
    inner = value.values() if isinstance(value, dict) else value if isinstance(value, list) else ()
    return all(depth and _is_shallow(item, depth - 1) for item in inner)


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
