"""A stdio MCP client that opens a session as the harnesses do. Standard library only, so stand-ins can use it."""

from __future__ import annotations

import itertools
import json
import subprocess
import threading
from contextlib import suppress
from queue import Empty, SimpleQueue

PATIENCE = 120


class Refused(Exception):
    """xmsg said no, on any of its surfaces."""

    def __init__(self, error: dict) -> None:
        super().__init__(error)
        self.error = error
        self.code, self.detail, self.remedy = error["error"], error["detail"], error["remedy"]


def unwrap(result: dict) -> dict:
    """The JSON in a tools/call result. Raises Refused if it is a refusal."""
    value = json.loads(result["content"][0]["text"])
    if result.get("isError"):
        raise Refused(value)
    return value


class McpClient:
    """Any number of requests may be in flight: begin() one, and finish() it later or in another thread."""

    def __init__(self, argv: list[str], **popen: object) -> None:
        self.process = subprocess.Popen(argv, stdin=subprocess.PIPE, stdout=subprocess.PIPE, **popen)
        self.notifications: list[dict] = []
        self._answers: dict[object, SimpleQueue] = {}
        self._ids = itertools.count(1)
        self._lock = threading.Lock()
        threading.Thread(target=self._read, daemon=True).start()

    def initialize(self) -> dict:
        self.request("server/discover")  # every harness tries the newer protocol first
        client = {"name": "rig", "version": "0"}
        answer = self.request("initialize", protocolVersion="2025-11-25", capabilities={}, clientInfo=client)
        self.notify("notifications/initialized")
        return answer["result"]

    def tools(self) -> dict[str, dict]:
        return {tool["name"]: tool for tool in self.request("tools/list")["result"]["tools"]}

    def call(self, tool: str, meta: dict | None = None, **arguments: object) -> dict:
        """Call a tool and return its JSON. Raises Refused."""
        return unwrap(self.finish(self.begin_call(tool, arguments, meta))["result"])

    def begin_call(self, tool: str, arguments: dict, meta: dict | None = None) -> int:
        return self.begin("tools/call", name=tool, arguments=arguments, **({"_meta": meta} if meta else {}))

    def request(self, method: str, **params: object) -> dict:
        """The whole JSON-RPC answer."""
        return self.finish(self.begin(method, **params))

    def begin(self, method: str, **params: object) -> int:
        number = next(self._ids)
        self._queue(number)
        self._write({"id": number, "method": method, "params": params})
        return number

    def finish(self, number: int) -> dict:
        try:
            return self._queue(number).get(timeout=PATIENCE)
        except Empty:
            raise TimeoutError(f"the MCP server did not answer request {number}") from None

    def cancel(self, number: int) -> None:
        """Give up on a request, as a harness does on a timeout or Esc."""
        self.notify("notifications/cancelled", requestId=number)
        self._queue(number).put({"error": {"message": "cancelled"}})

    def notify(self, method: str, **params: object) -> None:
        self._write({"method": method, "params": params})

    def write(self, data: bytes) -> None:
        with self._lock:
            self.process.stdin.write(data)
            self.process.stdin.flush()

    def close(self) -> int:
        """Close the server's stdin and return its exit status."""
        with suppress(BrokenPipeError):
            self.process.stdin.close()
        return self.process.wait(PATIENCE)

    def _write(self, message: dict) -> None:
        self.write(json.dumps({"jsonrpc": "2.0", **message}).encode() + b"\n")

    def _queue(self, number: object) -> SimpleQueue:
        return self._answers.setdefault(number, SimpleQueue())

    def _read(self) -> None:
        with self.process.stdout as lines:
            for message in map(json.loads, lines):
                if "method" in message:
                    self.notifications.append(message)
                else:
                    self._queue(message.get("id")).put(message)
        for waiting in list(self._answers.values()):
            waiting.put({"error": {"message": "the MCP server exited"}})
