"""Frames for a broker that is trusted with nothing: each is encrypted to its receiver and signed by its sender.

    sealed = signature (64 bytes) | serial (8) | nonce (12) | AES-GCM(zlib(route, newline, body))

The signature also covers the subject, which names both nodes and the kind of traffic, so a frame is good in one place
only. The serial rises with every frame, so it is good only once.
"""

import os
import zlib
from typing import NamedTuple

from cryptography.exceptions import InvalidSignature, InvalidTag
from cryptography.hazmat.primitives.ciphers.aead import AESGCM

from xmsg.federation import keys
from xmsg.federation.frames import LARGEST_FRAME
from xmsg.settings.cards import Card

_SIGNATURE, _SERIAL, _NONCE = 64, 8, 12
_DOMAIN = b"xmsg frame v2\n"  # the same key signs TLS handshakes


class Broken(Exception):
    """A frame that is not to be believed."""


class Opened(NamedTuple):
    serial: int
    route: str
    body: bytes


class Seal:
    """Between this node and one peer."""

    def __init__(self, own: keys.NodeKey, card: Card) -> None:
        theirs = keys.of_card(card)
        self._own, self._theirs = own.signing, theirs.signing
        self._cipher = AESGCM(keys.derive(own.agreement.exchange(theirs.agreement), _DOMAIN))

    def close(self, subject: str, frame: Opened) -> bytes:
        # Compressed, a text that JSON has escaped to six times its size still fits a broker's default limit.
        plain = zlib.compress(frame.route.encode() + b"\n" + frame.body, 1)
        nonce = os.urandom(_NONCE)
        signed = frame.serial.to_bytes(_SERIAL) + nonce + self._cipher.encrypt(nonce, plain, subject.encode())
        return self._own.sign(_covered(subject, signed)) + signed

    def open(self, subject: str, sealed: bytes) -> Opened:
        """Raises Broken."""
        signature, signed = sealed[:_SIGNATURE], sealed[_SIGNATURE:]
        serial, nonce, encrypted = signed[:_SERIAL], signed[_SERIAL : _SERIAL + _NONCE], signed[_SERIAL + _NONCE :]
        inflater = zlib.decompressobj()
        try:
            self._theirs.verify(signature, _covered(subject, signed))
            plain = inflater.decompress(self._cipher.decrypt(nonce, encrypted, subject.encode()), LARGEST_FRAME)
        except (InvalidSignature, InvalidTag, ValueError, zlib.error):
            raise Broken("it is not signed with that node's key") from None
        if not inflater.eof:
            raise Broken("it is too large")
        route, _, body = plain.partition(b"\n")
        return Opened(int.from_bytes(serial), route.decode(errors="replace"), body)


def _covered(subject: str, signed: bytes) -> bytes:
    return _DOMAIN + subject.encode() + b"\n" + signed
