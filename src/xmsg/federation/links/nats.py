"""The link through a NATS server. TO and FROM are the fingerprints of the nodes' keys.

xmsg.mail.TO.FROM    posts, kept in the JetStream stream XMSG until TO has stored them
xmsg.deliver.TO      where the server pushes those, one at a time and so in order
xmsg.ask.TO.FROM     questions, which need TO to be up
"""

import asyncio
import itertools
import json
import logging
from collections.abc import Coroutine, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

from nats import errors
from nats.aio.client import Client
from nats.aio.msg import Msg
from nats.js import api
from nats.js.errors import APIError, NotFoundError

from xmsg.core.errors import Code, Refusal
from xmsg.federation.frames import Route
from xmsg.federation.links import Away, LocalNode, NotSent
from xmsg.federation.links.nats_client import MendedClient
from xmsg.federation.links.nats_permissions import Denial, read_denial
from xmsg.federation.links.sealing import Broken, Opened, Seal
from xmsg.federation.peers import Peer
from xmsg.settings.cards import fingerprint

log = logging.getLogger(__name__)
logging.getLogger("nats").setLevel(logging.CRITICAL)  # its faults come back as exceptions too

STREAM = "XMSG"
_KEPT = 30 * 86400  # seconds that the stream keeps a post nobody comes for
_REDELIVERY = 3.0  # seconds until a post that was not acked comes again
_TIMEOUT = 20.0
_PING = 20  # seconds; three without an answer end the connection
_SERIALS_PER_RUN = 2**30
_CHECK_EVERY = 5.0  # seconds between looks at whether this node's consumer is still there
_WARN_FOR = 30.0  # seconds after the last denial. What was denied is tried again sooner than that
_OVER_MAX_MSG_SIZE = 10054  # JetStream's error code


class Nats:
    def __init__(self, local: LocalNode) -> None:
        self._local, self._border, self._settings = local, local.border, local.border.settings.federation
        self._key = fingerprint(local.key.certificate)
        self._peers = {peer.card.key: (peer, Seal(local.key, peer.card)) for peer in local.peers}
        self._client: Client | None = None
        self._serials = itertools.count()
        self._last_asked: dict[str, int] = {}
        self._complaints: set[str] = set()
        self._warning_ends: asyncio.TimerHandle | None = None

    async def run(self) -> None:
        await self._start_serials()
        url = urlsplit(self._settings.nats)
        client = MendedClient(needs_tls=url.scheme == "tls")
        fatal: list[Denial] = []

        async def on_error(error: Exception) -> None:
            """The server tells of a missing permission only here. The call that lacked it gets no answer."""
            if not (denial := read_denial(error)):
                return
            if denial.is_fatal:
                fatal.append(denial)
                client.ended.set()
            else:
                self._warn(denial)

        try:
            # One connection for each run, so that the stream is made again if the server has lost it.
            await client.connect(
                self._settings.nats,
                allow_reconnect=False,
                max_reconnect_attempts=1,
                reconnect_time_wait=0,
                connect_timeout=10,
                ping_interval=_PING,
                error_cb=on_error,
                **self._credentials(),
            )
            await _while_connected(client, self._serve(client))
            fault = "the connection was lost"
        except (errors.Error, OSError, ValueError) as error:
            fault = _cause(client.last_error if isinstance(error, errors.NoServersError) else error)
        finally:
            self._client = None
            self._end_warning()
            with suppress(errors.Error, OSError):
                async with asyncio.timeout(1):
                    await client.close()
        if fatal:
            raise fatal[0].refusal
        server = url.netloc.rpartition("@")[2]
        remedy = "Check `federation.nats`, and that the server runs with JetStream (`nats-server -js`)."
        if url.scheme == "tls":
            remedy += " It must insist on TLS, with a certificate that this machine trusts."
        raise Refusal(Code.UNAVAILABLE, f"Cannot use the NATS server at {server}: {fault}.", remedy)

    async def ask(self, peer: Peer, route: Route, body: bytes) -> bytes:
        subject, serial = f"xmsg.ask.{peer.card.key}.{self._key}", next(self._serials)
        _, seal = self._peers[peer.card.key]
        with self._connected() as client:
            answer = await client.request(subject, seal.close(subject, Opened(serial, route, body)), _TIMEOUT)
            return seal.open(_answer_to(subject, serial), answer.data).body

    async def post(self, peer: Peer, route: Route, body: bytes) -> None:
        subject = f"xmsg.mail.{peer.card.key}.{self._key}"
        _, seal = self._peers[peer.card.key]
        with self._connected() as client:
            await client.jetstream().publish(subject, seal.close(subject, Opened(next(self._serials), route, body)))

    async def _start_serials(self) -> None:
        """Above all that this key has used: even if the clock was set back, or the database is new."""
        run = max(self._border.counter("nats_run") + 1, int(self._local.border.clock.now()))
        self._border.set_counter("nats_run", run)
        await self._border.stored()
        self._serials = itertools.count(run * _SERIALS_PER_RUN)

    def _credentials(self) -> dict[str, Any]:
        if not (file := self._settings.nats_secret_file):
            return {}
        try:
            user, colon, password = Path(file).expanduser().read_text(errors="replace").strip().partition(":")
        except OSError as error:
            remedy = "Put the NATS server's token, or USER:PASSWORD, in it."
            raise Refusal(Code.UNAVAILABLE, f"Cannot read {file}: {error.strerror}.", remedy) from None
        return {"user": user, "password": password} if colon else {"token": user}

    async def _prepare(self, client: Client) -> None:
        """A stream that is there stays as it is, so whoever runs the server can give it replicas and limits."""
        jetstream = client.jetstream(timeout=_TIMEOUT)
        try:
            await jetstream.stream_info(STREAM)
        except NotFoundError:
            retention = api.RetentionPolicy.WORK_QUEUE
            await jetstream.add_stream(name=STREAM, subjects=["xmsg.mail.>"], retention=retention, max_age=_KEPT)
        try:
            await jetstream.consumer_info(STREAM, self._key)
        except NotFoundError:
            await jetstream.add_consumer(
                STREAM,
                durable_name=self._key,
                filter_subject=f"xmsg.mail.{self._key}.*",
                deliver_subject=f"xmsg.deliver.{self._key}",
                ack_policy=api.AckPolicy.EXPLICIT,
                ack_wait=_REDELIVERY,
                max_ack_pending=1,
            )

    async def _serve(self, client: MendedClient) -> None:
        await self._prepare(client)
        answering: set[asyncio.Task[None]] = set()

        async def on_question(question: Msg) -> None:
            answering.add(task := asyncio.create_task(self._answer(question)))
            task.add_done_callback(answering.discard)

        try:
            await client.subscribe(f"xmsg.ask.{self._key}.*", cb=on_question)
            await client.subscribe(f"xmsg.deliver.{self._key}", cb=self._take)
            await client.flush()  # a denial of those comes before its answer
            self._client = client
            while not client.ended.is_set():
                self._local.came_up(self)
                await self._until_consumer_is_gone(client)
                log.warning("the NATS stream %s, or this node's consumer of it, was deleted", STREAM)
                await self._prepare(client)
        finally:
            for task in answering:
                task.cancel()

    async def _until_consumer_is_gone(self, client: Client) -> None:
        """It goes with its stream, and the server tells no subscriber. Posts in that stream have to be made again."""
        with suppress(NotFoundError):
            while True:
                await asyncio.sleep(_CHECK_EVERY)
                await client.jetstream(timeout=_TIMEOUT).consumer_info(STREAM, self._key)

    def _warn(self, denial: Denial) -> None:
        if self._warning_ends:
            self._warning_ends.cancel()
        self._warning_ends = asyncio.get_running_loop().call_later(_WARN_FOR, self._end_warning)
        self._local.warn(f"{denial.refusal.detail} {denial.refusal.remedy}")

    def _end_warning(self) -> None:
        if self._warning_ends:
            self._warning_ends.cancel()
            self._warning_ends = None
            self._local.warn("")

    async def _take(self, post: Msg) -> None:
        """It is acked once it is on disk or refused for good. Otherwise it comes again, and nothing overtakes it."""
        fact = f"nats_serial_{post.subject.rpartition('.')[2]}"
        try:
            peer, _, frame = self._open(post, "mail", self._border.counter(fact))
            try:
                await self._local.receive(peer, frame.route, frame.body)
            except Refusal as refusal:
                if refusal.code is Code.UNAVAILABLE:
                    return
                self._complain(f"from {peer.name}: {refusal.detail}")
            self._border.set_counter(fact, frame.serial)
        except Broken as error:
            self._complain(str(error))
        await post.ack()

    async def _answer(self, question: Msg) -> None:
        try:
            peer, seal, frame = self._open(question, "ask", self._last_asked.get(question.subject, 0))
        except Broken as error:
            self._complain(str(error))
            return
        self._last_asked[question.subject] = frame.serial
        subject = _answer_to(question.subject, frame.serial)
        with suppress(errors.Error, OSError):
            try:
                answer = await self._local.receive(peer, frame.route, frame.body)
            except Refusal as refusal:
                answer = json.dumps(refusal.frame()).encode()
            await question.respond(seal.close(subject, frame._replace(body=answer)))

    def _open(self, message: Msg, traffic: str, last_serial: int) -> tuple[Peer, Seal, Opened]:
        if (sender := message.subject.rpartition(".")[2]) not in self._peers:
            raise Broken("from a key that is no peer's")
        peer, seal = self._peers[sender]
        try:
            frame = seal.open(f"xmsg.{traffic}.{self._key}.{sender}", message.data)
        except Broken as error:
            raise Broken(f"in the name of {peer.name}: {error}") from None
        if frame.serial <= last_serial:
            raise Broken(f"in the name of {peer.name}: it is a repeat")
        return peer, seal, frame

    def _complain(self, complaint: str) -> None:
        """Once each, so that whoever can reach the server cannot fill the log."""
        if complaint not in self._complaints:
            self._complaints.add(complaint)
            log.warning("refused a frame %s", complaint)

    @contextmanager
    def _connected(self) -> Iterator[Client]:
        if not (client := self._client):
            raise NotSent("there is no connection to the NATS server")
        try:
            yield client
        except errors.MaxPayloadError:
            detail = f"The NATS server takes at most {client.max_payload} bytes at a time."
            raise Refusal(Code.TOO_LARGE, detail, "Send less, or raise its `max_payload`.") from None
        except APIError as error:
            if error.err_code != _OVER_MAX_MSG_SIZE:
                raise Away(_cause(error)) from None
            detail = f"It is larger than the NATS stream {STREAM} takes."
            raise Refusal(Code.TOO_LARGE, detail, "Send less, or raise the stream's `max_msg_size`.") from None
        except errors.NoRespondersError:
            raise NotSent("it is not connected to the NATS server") from None
        except (errors.Error, OSError, Broken) as error:
            raise Away(_cause(error)) from None


async def _while_connected(client: MendedClient, work: Coroutine[None, None, None]) -> None:
    """Returns when the client ends, whatever the work is waiting for. Raises what the work raises."""
    working = asyncio.create_task(work)
    working.add_done_callback(lambda _: client.ended.set())
    try:
        await client.ended.wait()
    finally:
        working.cancel()
        await asyncio.gather(working, return_exceptions=True)
    if not working.cancelled():
        working.result()


def _answer_to(subject: str, serial: int) -> str:
    """What an answer is signed for, which ties it to its question."""
    return f"{subject} answer {serial}"


def _cause(error: BaseException | None) -> str:
    return str(error or "").removeprefix("nats: ") or "it does not answer"
