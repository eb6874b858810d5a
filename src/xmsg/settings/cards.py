"""A node's card, `xmsg1/NAME/HOST:PORT,…/CERTIFICATE`: all that another node needs to reach it and to know it."""

import base64
import hashlib
import re
from typing import NamedTuple

from xmsg.core.addresses import NAME

_ENDPOINT = re.compile(r"(?:\[([0-9A-Fa-f:.]+)\]|([A-Za-z0-9_.-]*)):([0-9]{1,5})")
_CARD = re.compile(rf"xmsg1/({NAME.pattern})/([^/]+)/([A-Za-z0-9_-]+)")
_BROKER = "nats"  # stands in for the addresses of a node that has none
_PIPE = "pipe"  # and of one at either end of a command


class Endpoint(NamedTuple):
    host: str
    port: int

    def __str__(self) -> str:
        return f"[{self.host}]:{self.port}" if ":" in self.host else f"{self.host}:{self.port}"

    @property
    def is_everywhere(self) -> bool:
        return self.host in ("", "0.0.0.0", "::")


class Card(NamedTuple):
    name: str
    addresses: tuple[Endpoint, ...]  # to be tried in this order; none if it is reached another way
    certificate: bytes  # DER; empty for a peer whose command has yet to get through
    is_piped: bool = False  # it is reached over a command, which either node may run

    def __str__(self) -> str:
        certificate = base64.urlsafe_b64encode(self.certificate).decode().rstrip("=")
        return f"xmsg1/{self.name}/{self.address}/{certificate}"

    @property
    def address(self) -> str:
        return ",".join(map(str, self.addresses)) or (_PIPE if self.is_piped else _BROKER)

    @property
    def key(self) -> str:
        return fingerprint(self.certificate)


def fingerprint(certificate: bytes) -> str:
    """Nodes know each other by this. A name is only what one node calls another."""
    return hashlib.sha256(certificate).hexdigest()[:32]


def read_endpoint(text: str) -> Endpoint:
    """Raises ValueError."""
    match = _ENDPOINT.fullmatch(text)
    if not match or not 0 < int(match[3]) < 2**16:
        raise ValueError('write HOST:PORT, such as "0.0.0.0:7777" or "[::1]:7777"')
    return Endpoint(match[1] or match[2], int(match[3]))


def read_card(text: str) -> Card:
    """Raises ValueError. White space is skipped, because mail and chat programs wrap long lines."""
    if not (match := _CARD.fullmatch("".join(text.split()))):
        raise ValueError("this is not a card, which is the line that `xmsg peer card` prints and starts with xmsg1/")
    name, addresses, encoded = match.groups()
    certificate = b"" if len(encoded) % 4 == 1 else base64.urlsafe_b64decode(encoded + "==")
    if not _is_whole(certificate):
        raise ValueError("the card is cut short or has something stuck to its end")
    endpoints = () if addresses in (_BROKER, _PIPE) else tuple(map(read_endpoint, addresses.split(",")))
    if any(endpoint.is_everywhere for endpoint in endpoints):
        raise ValueError("the card's address names no host")
    return Card(name.lower(), endpoints, certificate, is_piped=addresses == _PIPE)


def _is_whole(der: bytes) -> bool:
    """A DER value starts with its own length: here, two bytes after the tag."""
    return der[:2] == b"\x30\x82" and int.from_bytes(der[2:4]) == len(der) - 4
