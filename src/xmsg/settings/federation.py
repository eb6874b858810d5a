"""The `[federation]` table. docs/machines.md explains it."""

import shlex
from enum import StrEnum
from typing import Annotated, Self
from urllib.parse import urlsplit

from pydantic import AfterValidator, field_validator, model_validator

from xmsg.settings.cards import read_card, read_endpoint
from xmsg.settings.fields import NodeName, Table


class Permission(StrEnum):
    LIST = "list"
    KNOCK = "knock"  # send, but to a session only once the person has allowed that pair
    SEND = "send"
    REPLY = "reply"
    URGENT = "urgent"


def permitted(allow: frozenset[Permission] | None, *, own: bool) -> frozenset[Permission]:
    """What a peer may do: what was spelt out, or else the default for its kind."""
    if allow is not None:
        return allow
    if own:
        return frozenset({Permission.LIST, Permission.SEND, Permission.REPLY})
    return frozenset({Permission.KNOCK, Permission.REPLY})


def _card(text: str) -> str:
    return text and str(read_card(text))


def _command(line: str) -> str:
    try:
        words = shlex.split(line)
    except ValueError as error:
        raise ValueError(f"a shell could not split it into words: {str(error).lower()}") from None
    if line and not (words and words[0]):
        raise ValueError('write a command such as "ssh desk" or "docker exec -i box"')
    return line


def _listen(text: str) -> str:
    return text and str(read_endpoint(text))


def _address(text: str) -> str:
    if text and read_endpoint(text).is_everywhere:
        raise ValueError("name the host that other machines connect to")
    return text


def _broker(url: str) -> str:
    parts = urlsplit(url)
    if url and (parts.scheme not in ("nats", "tls", "ws", "wss") or not parts.hostname or parts.port == 0):
        raise ValueError('write a URL such as "nats://HOST:4222" or "tls://HOST:4222"')
    return url


def _file(path: str) -> str:
    if path and not path.startswith(("/", "~/")):
        raise ValueError("write a path that starts with / or ~/")
    return path


File = Annotated[str, AfterValidator(_file)]
CommandLine = Annotated[str, AfterValidator(_command)]


class Trust(Table):
    """One entry of `peers`."""

    card: Annotated[str, AfterValidator(_card)] = ""
    via: CommandLine = ""
    name: NodeName = ""
    own: bool = False
    allow: frozenset[Permission] | None = None

    @model_validator(mode="after")
    def _card_or_command(self) -> Self:
        if bool(self.card) == bool(self.via) or bool(self.via) != bool(self.name):
            raise ValueError("give a peer either a `card`, or a `via` and a `name`")
        return self


class Federation(Table):
    listen: Annotated[str, AfterValidator(_listen)] = ""
    address: Annotated[str, AfterValidator(_address)] = ""
    nats: Annotated[str, AfterValidator(_broker)] = ""
    nats_secret_file: File = ""
    key_file: File = ""
    peers: tuple[Trust, ...] = ()

    @field_validator("peers")
    @classmethod
    def _all_different(cls, peers: tuple[Trust, ...]) -> tuple[Trust, ...]:
        cards = [read_card(peer.card) for peer in peers if peer.card]
        for index, card in enumerate(cards):
            if twin := next((one for one in cards[:index] if card.name == one.name or card.key == one.key), None):
                raise ValueError(f"the cards of {twin.name} and {card.name} have the same name or key; keep one")
        names = [card.name for card in cards] + [peer.name for peer in peers if peer.via]
        if repeated := next((name for name in names if names.count(name) > 1), None):
            raise ValueError(f"two peers are called {repeated}; keep one")
        return peers
