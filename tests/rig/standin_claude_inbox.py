"""The stand-in Claude Code's inbox socket: the limits, holds and receipts of version 2.1.358."""

import json
import socket
import threading
import time
import uuid
from contextlib import suppress
from pathlib import Path

MAX_LINE = 1_048_576
MAX_QUEUE = 50
BURST, REFILL_PER_SECOND = 30, 0.5
DUPLICATE_SECONDS = 30


class Inbox:
    """`fates` decides what becomes of the next messages, one each; then `policy` does.

    accept, hold and refuse are the values of `crossSessionInbound`. `drop` loses a message and says so in a receipt;
    `swallow` loses it silently. `lose probe` does that to a `notify_when_idle`.
    """

    def __init__(self, path, session):
        self.path, self.session = path, session
        self.policy, self.fates = "accept", []
        self.frames, self.held, self.watchers = [], [], []
        self._tokens, self._last = {}, {}
        path.parent.mkdir(0o700, exist_ok=True)
        self._listener = socket.socket(socket.AF_UNIX)
        self._listener.bind(str(path))
        self._listener.listen()
        threading.Thread(target=self._accept, daemon=True).start()

    def release(self, approve):
        """Answer the dialog of every held message."""
        held, self.held = self.held, []
        for frame in held:
            self.receipt(frame, "delivered" if approve else "denied")
            if approve:
                self.session.queue.append(frame)

    def announce_idle(self):
        watchers, self.watchers = self.watchers, []
        for frame in watchers:
            self._control(frame, action="peer_idle_notice", state="idle", finished_at=int(time.time() * 1000))

    def receipt(self, frame, status, **fields):
        self._control(frame, action="peer_message_status", status=status, reason=f"the message was {status}", **fields)

    def post(self, address, **fields):
        """Only a socket beside this one is written to."""
        target = Path(address.removeprefix("uds:"))
        if address.startswith("uds:") and target.parent == self.path.parent:
            frame = {"from": f"uds:{self.path}", "msgV": 1, "msg_id": str(uuid.uuid4()), **fields}
            with suppress(OSError), socket.socket(socket.AF_UNIX) as connection:
                connection.connect(str(target))
                connection.sendall(json.dumps(frame).encode() + b"\n")

    def _control(self, about, **fields):
        self.post(about.get("from", ""), type="control", orig_msg_id=about.get("msg_id"), **fields)

    def _accept(self):
        while True:
            threading.Thread(target=self._read, args=(self._listener.accept()[0],), daemon=True).start()

    def _read(self, connection):
        with connection, connection.makefile("r", encoding="utf-8", newline="\n") as lines:
            for line in lines:
                if len(line) > MAX_LINE:
                    return
                with suppress(ValueError), self.session.changing():
                    self._take(json.loads(line))

    def _take(self, frame):
        if frame.get("action") == "notify_when_idle":
            if self.fates[:1] == ["lose probe"]:
                self.fates.pop(0)
            else:
                self.watchers.append(frame)
        if frame.get("type") != "user" or not isinstance(frame["message"]["content"], str):
            return
        self.frames.append(frame)
        if frame.get("session_id", self.session.id) != self.session.id:
            return
        fate = self.fates.pop(0) if self.fates else self.policy
        if fate == "swallow":
            return
        if reason := "rate-limited" if fate == "drop" else self._over_limit(frame):
            self.receipt(frame, "dropped", drop_reason=reason, dropped_msg_ids=[frame.get("msg_id")])
        elif fate == "refuse":
            self.receipt(frame, "expired", status_detail="refused")
        elif fate == "hold":
            self.held.append(frame)
            self.receipt(frame, "held")
        elif len(self.session.queue) < MAX_QUEUE:
            self.session.queue.append(frame)

    def _over_limit(self, frame):
        sender, text, now = frame.get("from"), frame["message"]["content"], time.monotonic()
        last_text, last_time = self._last.get(sender, (None, now))
        if text == last_text and now - last_time < DUPLICATE_SECONDS:
            return "duplicate"
        tokens = min(BURST, self._tokens.get(sender, BURST) + (now - last_time) * REFILL_PER_SECOND)
        if tokens < 1:
            return "rate-limited"
        self._tokens[sender], self._last[sender] = tokens - 1, (text, now)
        return None
