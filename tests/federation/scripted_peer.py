"""A peer with a key but no daemon. The test writes its frames, so they can be ones that xmsg would never send."""

from __future__ import annotations

import asyncio
import http.client
import itertools
import json
import secrets
import ssl
import time
from contextlib import closing

import nats

from tests.federation.net import LOOPBACK, Net, free_port, new_key
from tests.rig.model import Json
from tests.rig.node import Node, checked
from tests.rig.world import PATIENCE
from xmsg.federation.links.sealing import Opened, Seal
from xmsg.settings.cards import Card, Endpoint


def letter(text: str = "hello", **changes) -> Json:
    return {
        "id": f"m-{secrets.token_hex(6)}",
        "hop": 1,
        "purpose": "request",
        "sender": {"address": "script", "kind": "mailbox"},
        "recipient": {"address": "user", "kind": "user"},
        "text": text,
        "sent_at": time.time(),
        "expires_at": time.time() + 3600,
        **changes,
    }


class ScriptedPeer:
    def __init__(self, net: Net, name: str, node: Node) -> None:
        self._broker, self._target, self._serials = net.broker, net.cards[node.name], itertools.count(1)
        self.key = new_key(node.world.root / f"{name}.key")
        self._certificate = node.world.root / f"{name}.crt"
        self._certificate.write_text(ssl.DER_cert_to_PEM_cert(self.key.certificate))
        addresses = () if net.broker else (Endpoint(LOOPBACK, free_port()),)
        self.card = net.cards[name] = Card(name, addresses, self.key.certificate)
        self._seal = Seal(self.key, self._target)

    def ask(self, route: str, frame: Json | bytes, patience: float = PATIENCE) -> Json:
        """Raises Refused, or OSError if no answer comes."""
        body = frame if isinstance(frame, bytes) else json.dumps(frame).encode()
        return checked(
            json.loads(self._over_nats(route, body, patience) if self._broker else self._direct(route, body))
        )

    def send(self, *letters: Json, **fields) -> None:
        self.ask("messages", {"letters": letters, **fields})

    def sealed(self, frame: Json, subject: str) -> bytes:
        return self._seal.close(subject, Opened(next(self._serials), "messages", json.dumps(frame).encode()))

    def subject(self, traffic: str) -> str:
        return f"xmsg.{traffic}.{self._target.key}.{self.card.key}"

    def publish(self, subject: str, data: bytes) -> None:
        self._with_client(lambda client: client.jetstream().publish(subject, data))

    def _direct(self, route: str, body: bytes) -> bytes:
        context = ssl.create_default_context(cadata=self._target.certificate)
        context.check_hostname, context.verify_flags = False, ssl.VERIFY_DEFAULT
        context.load_cert_chain(self._certificate, self.key.file)
        with closing(http.client.HTTPSConnection(*self._target.addresses[0], context=context)) as connection:
            connection.request("POST", f"/fed/v2/{route}", body)
            return connection.getresponse().read()

    def _over_nats(self, route: str, body: bytes, patience: float) -> bytes:
        subject, serial = self.subject("ask"), next(self._serials)
        question = self._seal.close(subject, Opened(serial, route, body))
        answer = self._with_client(lambda client: client.request(subject, question, patience))
        return self._seal.open(f"{subject} answer {serial}", answer.data).body

    def _with_client(self, use):
        async def run():
            async with await nats.connect(self._broker.url, connect_timeout=PATIENCE) as client:
                return await use(client)

        return asyncio.run(run())
