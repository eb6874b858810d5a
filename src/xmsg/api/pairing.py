"""The operations behind `xmsg peer`. Federation carries them out."""

import asyncio
from collections.abc import Collection, Mapping
from typing import Protocol, Self

from pydantic import Field, model_validator

from xmsg.api.arguments import Arguments, Nothing, Short
from xmsg.api.calls import Call
from xmsg.api.operations import Operation
from xmsg.core.errors import Code, Json, Refusal
from xmsg.settings.federation import CommandLine, Permission, permitted


class Pairing(Protocol):
    async def add(self, line: str, name: str, own: bool, allow: Collection[Permission]) -> Json: ...

    async def add_via(
        self, line: str, variables: Mapping[str, str], name: str, own: bool, allow: Collection[Permission]
    ) -> Json: ...

    async def take_call(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None: ...

    async def remove(self, name: str) -> Json: ...

    async def listing(self) -> Json: ...


class AddPeer(Arguments):
    card: Short = ""
    via: CommandLine = Field("", max_length=4096)
    variables: dict[Short, str] = Field(default_factory=dict)  # to run `via` with
    name: Short = ""
    own: bool = False
    allow: frozenset[Permission] | None = None

    @model_validator(mode="after")
    def _card_or_command(self) -> Self:
        if self.card and self.via:
            raise ValueError("give a card or `via`, not both")
        return self


class RemovePeer(Arguments):
    name: Short


def operations(pairing: Pairing) -> dict[str, Operation]:
    async def add(call: Call, wanted: AddPeer) -> Json:
        await _require_person(call)
        allow = permitted(wanted.allow, own=wanted.own)
        if wanted.via:
            return await pairing.add_via(wanted.via, wanted.variables, wanted.name, wanted.own, allow)
        return await pairing.add(wanted.card, wanted.name, wanted.own, allow)

    async def remove(call: Call, wanted: RemovePeer) -> Json:
        await _require_person(call)
        return await pairing.remove(wanted.name)

    async def pipe(call: Call, _nothing: Nothing) -> None:
        await _require_person(call)
        await call.connection.send({"status": "ok"})
        await pairing.take_call(*call.connection.streams())

    return {
        "peer_add": Operation(AddPeer, add),
        "peer_remove": Operation(RemovePeer, remove),
        "peer_pipe": Operation(Nothing, pipe),
        "peer_list": Operation(Nothing, lambda _call, _nothing: pairing.listing()),
    }


async def _require_person(call: Call) -> None:
    if not (await call.caller()).is_user:
        remedy = "Ask your user to run the command in a terminal of their own."
        raise Refusal(Code.DENIED, "Only the person can change which machines are trusted.", remedy)
