"""`xmsg.Client`: the daemon's operations as Python methods."""

from __future__ import annotations

import os
import time
from contextlib import closing, contextmanager, suppress

from xmsg.client.connection import Connection
from xmsg.client.context import surroundings
from xmsg.client.errors import NoDaemon, Refused, in_doubt, no_daemon

TYPE_CHECKING = False
if TYPE_CHECKING:
    import builtins
    from collections.abc import Iterable, Iterator, Sequence
    from typing import Any, Self

    from xmsg.client import shapes

__all__ = ["Client", "NoDaemon", "Refused"]

_RESTART_TIMEOUT = 15.0  # seconds for a daemon that died in mid-call to come back
TIMEOUT = 120.0  # seconds beyond a call's own wait; `start` is the slowest
_CHECKOUT_TIMEOUT = 600.0
ASK_WAIT = 3600.0
_ATTEMPTS = 20
_LISTEN_WAIT = 3600


class Client:
    """A blocking client for one thread. Its methods raise `Refused`, or `NoDaemon`, which is a kind of that.

    Outside any agent it is `user`, or with a `name` that mailbox; within an agent's session it is that agent. A call
    that a daemon's restart cuts off is made again, and takes effect once. `timeout` is for how many seconds beyond
    a call's own wait the daemon may be silent.
    """

    def __init__(
        self, name: str = "", *, socket: str | None = None, autostart: bool = True, timeout: float = TIMEOUT
    ) -> None:
        self._name, self._socket, self._autostart, self._timeout = name, socket, autostart, timeout
        self._connection: Connection | None = None
        self._unacked: list[str] | None = None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        if self._connection:
            self._connection.close()
            self._connection = None

    def list(
        self, query: str = "", *, harness: str = "", node: str = "", parked: bool = False, everywhere: bool = False
    ) -> shapes.Listing:
        """An agent's list stays in its project, unless it has a `query`, a `node` or `everywhere`."""
        fields: dict[str, Any] = {"query": query, "harness": harness, "node": node, "parked": parked}
        result: shapes.Listing = self.call("list", **fields, everywhere=everywhere)
        return result

    def whoami(self) -> shapes.Identity:
        result: shapes.Identity = self.call("whoami")
        return result

    def send(
        self,
        to: str | Sequence[str],
        text: str,
        *,
        wait: float = 0,
        fyi: bool = False,
        quiet: bool = False,
        urgent: bool = False,
        everywhere: bool = False,
        key: str = "",
    ) -> shapes.Sent:
        """Returns once the message is stored, or with `wait` seconds, once that wait has ended."""
        fields: dict[str, Any] = {"to": to if isinstance(to, str) else [*to], "text": text, "wait": wait, "fyi": fyi}
        fields |= {"quiet": True} if quiet else {}
        result: shapes.Sent = self._take("send", "replies", key, **fields, urgent=urgent, everywhere=everywhere)
        return result

    def ask(
        self,
        to: str | Sequence[str],
        text: str,
        *,
        wait: float = ASK_WAIT,
        fresh: bool = False,
        model: str = "",
        effort: str = "",
        key: str = "",
    ) -> shapes.Asked:
        """Send a request to one or several, and wait for them all. Each of `messages` has its own `answer`.

        With no `answer`, `outcome` or else `ended` says why. Other mail is in `replies`. With `fresh`, `model` or
        `effort`, `to` names harnesses, and each gets a new consultant.
        """
        deadline = time.monotonic() + wait
        fields: dict[str, Any] = {"to": to if isinstance(to, str) else [*to], "text": text, "wait": max(wait, 0.001)}
        result: Any = self._take("send", "replies", key, **fields, fresh=fresh, model=model, effort=effort)
        while disturbed := _disturbed(result):
            result = _updated(result, self.replies(disturbed, wait=max(deadline - time.monotonic(), 0.001)))
        for request in result["messages"]:
            answers = [one for one in result["replies"] if one.get("reply_to") == request["message_id"]]
            request["answer"] = _joined(one["text"] for one in answers if not one.get("asks"))
        asked: shapes.Asked = result | {"answer": _joined(one["answer"] for one in result["messages"])}
        return asked

    def reply(self, message_id: str, text: str, *, wait: float = 0, urgent: bool = False, key: str = "") -> shapes.Sent:
        """With `wait`, it is a question back."""
        fields: dict[str, Any] = {"message_id": message_id, "text": text, "wait": wait}
        result: shapes.Sent = self._take("reply", "replies", key, **fields, urgent=urgent)
        return result

    def replies(self, message_id: str | Sequence[str] = (), *, wait: float = 0) -> shapes.Replies:
        """For one request, several, or by default all that are open."""
        ids = message_id if isinstance(message_id, str) else [*message_id]
        result: shapes.Replies = self._take("replies", "replies", message_id=ids, wait=wait)
        return result

    def inbox(self, *, wait: float = 0) -> shapes.Inbox:
        result: shapes.Inbox = self._take("inbox", "messages", wait=wait)
        return result

    def start(
        self,
        harness: str = "",
        text: str = "",
        *,
        cwd: str = "",
        title: str = "",
        worktree: str = "",
        model: str = "",
        effort: str = "",
        access: str = "",
        resume: str = "",
        wait: float = 0,
        key: str = "",
    ) -> shapes.Started:
        """Open a session with `text` as its task; or reopen the parked one that `resume` names."""
        fields = _given(
            cwd=cwd, title=title, worktree=worktree, model=model, effort=effort, access=access, resume=resume, wait=wait
        )
        result: shapes.Started = self._take("start", "replies", key, harness=harness, text=text, **fields)
        return result

    def close_session(self, target: str, *, remove: bool = False) -> shapes.Closed:
        """The `close` operation. `close()` ends this client's connection."""
        result: shapes.Closed = self._take("close", "replies", target=target, remove=remove)
        return result

    def peek(self, target: str) -> shapes.Peek:
        result: shapes.Peek = self.call("peek", target=target)
        return result

    def name(self, target: str, name: str) -> shapes.Named:
        result: shapes.Named = self.call("name", target=target, name=name)
        return result

    def allow(self, target: str, passes: int | None = None) -> shapes.Allowed:
        result: shapes.Allowed = self.call("allow", target=target, passes=passes)
        return result

    def allow_pair(self, message_id: str) -> shapes.Record:
        """Let the two parties of a message that is held for the person's permission talk from now on."""
        result: shapes.Record = self.call("allow_pair", message_id=message_id)
        return result

    def revoke(self, target: str) -> shapes.Revoked:
        """Take back every `allow_pair` that this session or mailbox is a party to."""
        result: shapes.Revoked = self.call("revoke", target=target)
        return result

    def show(self, message_id: str) -> shapes.Record:
        result: shapes.Record = self.call("show", message_id=message_id)
        return result

    def cancel(self, message_id: str) -> shapes.Record:
        result: shapes.Record = self.call("cancel", message_id=message_id)
        return result

    def log(
        self,
        *,
        limit: int = 50,
        text: bool = False,
        with_: str = "",
        since: str = "",
        grep: str = "",
        thread: str = "",
        before: str = "",
    ) -> shapes.Log:
        """One page. `since` is a duration, or a time in ISO 8601 with its zone. `before` takes a page's `older`."""
        filters = _given(**{"with": with_}, since=since, grep=grep, thread=thread, before=before)
        result: shapes.Log = self.call("log", limit=limit, text=text, **filters)
        return result

    def dismiss(self, message_ids: Sequence[str] | None = None) -> shapes.Needs:
        """Mark these, or all that is unread, as read. Returns what still needs the person."""
        result: shapes.Needs = self.call("dismiss", message_ids=None if message_ids is None else [*message_ids])
        return result

    def stop(self) -> shapes.Switches:
        result: shapes.Switches = self.call("stop")
        return result

    def resume(self) -> shapes.Switches:
        result: shapes.Switches = self.call("resume")
        return result

    def status(self) -> shapes.DaemonStatus:
        result: shapes.DaemonStatus = self.call("status")
        return result

    def listen(self, name: str) -> Iterator[shapes.Mail]:
        """Join as a mailbox and yield its mail for ever. A message is acked when the next is asked for."""
        done: builtins.list[str] = []
        try:
            while True:
                result = self.call("listen", name=name, wait=_LISTEN_WAIT, ack=done, confirm="ack")
                done = []
                for message in result["messages"]:
                    yield message
                    done.append(message["message_id"])
                if result["ended"] == "stopped":
                    time.sleep(1)
        finally:
            if done:
                with suppress(Refused), Client(socket=self._socket, autostart=False) as last:
                    last.call("ack", name=name, message_ids=done)
            self.close()

    def events(self) -> Iterator[dict[str, Any]]:
        """Yield the `switches` event, then every change, until the daemon goes."""
        with closing(Connection.open(autostart=self._autostart, socket=self._socket)) as stream, suppress(OSError):
            stream.send(self._frame("events", {}))
            yield {"event": "switches", **_unwrap(stream.receive())}
            while True:
                yield stream.receive()

    @contextmanager
    def acking_afterwards(self) -> Iterator[None]:
        """Mail taken within this block counts as delivered only if the block ends without an error."""
        unacked: builtins.list[str] = []
        self._unacked = unacked
        try:
            yield
        except BaseException:
            self.close()  # which puts it back in the queue
            raise
        finally:
            self._unacked = None
        if unacked:
            self.call("ack", message_ids=unacked)

    def call(self, action: str, **fields: Any) -> Any:
        """Any operation of docs/protocol.md. Returns the answer without its `status`."""
        frame, began = self._frame(action, fields), time.monotonic()
        for _ in range(_ATTEMPTS):
            try:
                return _unwrap(self._exchange(frame))
            except TimeoutError:
                break
            except OSError:
                self._reconnect()
                if fields.get("wait"):
                    frame["wait"] = max(0.001, fields["wait"] - (time.monotonic() - began))
        raise in_doubt(no_daemon("The daemon does not answer.", "Restart it; its log and `xmsg doctor` say more."))

    def _reconnect(self) -> None:
        deadline = time.monotonic() + _RESTART_TIMEOUT
        while not self._connection:
            time.sleep(0.1)
            try:
                self._connect()
            except NoDaemon as error:
                if time.monotonic() > deadline:
                    raise in_doubt(error) from None

    def _connect(self) -> Connection:
        self._connection = self._connection or Connection.open(autostart=self._autostart, socket=self._socket)
        return self._connection

    def _take(self, action: str, mail_field: str, key: str = "", **fields: Any) -> Any:
        result = self.call(action, **fields, idempotency_key=key or os.urandom(12).hex(), confirm="ack")
        taken = [message["message_id"] for message in result[mail_field]]
        if self._unacked is not None:
            self._unacked += taken
        elif taken:
            self.call("ack", message_ids=taken)
        return result

    def _frame(self, action: str, fields: dict[str, Any]) -> dict[str, Any]:
        context = surroundings(may_start=action in ("start", "send", "reply"))
        return {"action": action, "from": self._name, "context": context, **fields}

    def _exchange(self, frame: dict[str, Any]) -> dict[str, Any]:
        connection = self._connect()
        try:
            wait = frame.get("wait")
            is_sane = isinstance(wait, int | float) and 0 < wait < 1e9  # the daemon names what is wrong with others
            checkout = _CHECKOUT_TIMEOUT if frame.get("worktree") else 0
            connection.socket.settimeout(self._timeout + checkout + (frame["wait"] if is_sane else 0))
            connection.send(frame)
            return connection.receive()
        except BaseException:
            self.close()  # or a late answer would be taken for the next call's
            raise


def _given(**fields: object) -> dict[str, Any]:
    """Without the empty ones, which stand for an argument that was left out."""
    return {name: value for name, value in fields.items() if value}


def _disturbed(result: shapes.Sent) -> list[str]:
    """The unanswered requests whose wait was ended by other mail from their receiver, unless that wants an answer."""
    askers = {one["from"] for one in result["replies"] if one.get("asks")}
    answered = {one.get("reply_to") for one in result["replies"]}
    ended_by_mail = [one for one in result["messages"] if one.get("ended", result.get("ended")) == "mail"]
    unanswered = [one for one in ended_by_mail if one["message_id"] not in answered]
    return [one["message_id"] for one in unanswered if one["address"] not in askers]


def _updated(earlier: Any, later: Any) -> Any:
    """One result for a wait, and a later one for some of its requests."""
    mail = earlier["replies"] + later["replies"]
    if len(earlier["messages"]) == 1:
        return later | {"replies": mail}
    news = {one["message_id"]: {"ended": later["ended"], **one} for one in later["messages"]}
    requests = [news.get(one["message_id"], one) for one in earlier["messages"]]
    ended = later["ended"] if earlier["ended"] == "mail" else earlier["ended"]
    return earlier | {"messages": requests, "replies": mail, "ended": ended}


def _joined(texts: Iterable[str | None]) -> str | None:
    return "\n\n".join(filter(None, texts)) or None


def _unwrap(answer: dict[str, Any]) -> dict[str, Any]:
    if answer["status"] != "ok":
        raise Refused(answer)
    del answer["status"]
    return answer
