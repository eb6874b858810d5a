"""The operations behind `xmsg peer`. Federation carries them out."""

from collections.abc import Collection
from typing import Protocol

from xmsg.api.arguments import Arguments, Nothing, Short
from xmsg.api.calls import Call
from xmsg.api.operations import Operation
from xmsg.core.errors import Code, Json, Refusal
from xmsg.settings.federation import DEFAULT_ALLOW, Permission


class Pairing(Protocol):
    async def add(self, line: str, name: str, own: bool, allow: Collection[Permission]) -> Json: ...

    async def remove(self, name: str) -> Json: ...

    async def listing(self) -> Json: ...


class AddPeer(Arguments):
    card: Short
    name: Short = ""
    own: bool = False
    allow: frozenset[Permission] = DEFAULT_ALLOW


class RemovePeer(Arguments):
    name: Short


def operations(pairing: Pairing) -> dict[str, Operation]:
    async def add(call: Call, wanted: AddPeer) -> Json:
        await _require_person(call)
        return await pairing.add(wanted.card, wanted.name, wanted.own, wanted.allow)

    async def remove(call: Call, wanted: RemovePeer) -> Json:
        await _require_person(call)
        return await pairing.remove(wanted.name)

    return {
        "peer_add": Operation(AddPeer, add),
        "peer_remove": Operation(RemovePeer, remove),
        "peer_list": Operation(Nothing, lambda _call, _nothing: pairing.listing()),
    }


async def _require_person(call: Call) -> None:
    if not (await call.caller()).is_user:
        remedy = "Ask your user to run the command in a terminal of their own."
        raise Refusal(Code.DENIED, "Only the person can change which machines are trusted.", remedy)
