"""Short forms, for a terminal: of addresses, so that they still work as targets, and of titles that begin alike."""

from collections.abc import Iterable, Sequence
from itertools import pairwise, takewhile

from xmsg.core.addresses import Address, Kind, Recipient

_SHORTEST_ID = 8


def shared_starts(texts: Iterable[str]) -> dict[str, int]:
    """For each text, the length of the longest beginning that it has in common with another."""
    shared = dict.fromkeys(sorted(set(texts)), 0)
    for one, other in pairwise(list(shared)):
        shared[other] = sum(1 for _ in takewhile(lambda pair: pair[0] == pair[1], zip(one, other, strict=False)))
        shared[one] = max(shared[one], shared[other])
    return shared


def short_targets(recipients: Sequence[Recipient]) -> dict[Address, str]:
    """A beginning of each session's id that no other id or title has. The rest, and forks, keep their addresses."""
    forked = {one.address.name for one in recipients if one.address.fork > 1}
    shared = shared_starts(word.casefold() for one in recipients for word in (one.address.name, one.party.title))

    def shorten(one: Recipient) -> Address:
        name = one.address.name
        if one.party.kind is not Kind.SESSION or name in forked:
            return one.address
        return one.address._replace(name=name[: max(_SHORTEST_ID, shared[name.casefold()] + 1)])

    return {one.address: str(shorten(one)) for one in recipients}
