"""Where this node listens, and what its card says of that. With no settings at all, both have to work."""

import ipaddress
import socket
from collections.abc import Iterable

from xmsg.core.addresses import NAME
from xmsg.federation.peers import Peer
from xmsg.settings import Settings
from xmsg.settings.cards import Card, Endpoint, read_endpoint
from xmsg.settings.federation import Federation

DEFAULT_PORT = 7777
_MOST_ADDRESSES = 4
_INWARD_INTERFACES = ("docker", "podman", "br-", "virbr", "vmnet", "veth")  # they lead only to this machine's guests


def listening_at(settings: Federation) -> Endpoint | None:
    """A node that names neither a port nor a broker listens on every interface."""
    if settings.listen:
        return read_endpoint(settings.listen)
    if settings.address:
        return Endpoint("", read_endpoint(settings.address).port)
    return None if settings.nats else Endpoint("", DEFAULT_PORT)


def port_in_use(settings: Federation, peers: Iterable[Peer]) -> int | None:
    """Unless the settings ask for a port, it is open only for a peer that could connect to it."""
    endpoint = listening_at(settings)
    is_wanted = settings.listen or settings.address or any(not peer.card.is_piped for peer in peers)
    return endpoint.port if endpoint and is_wanted else None


def own_card(settings: Settings) -> Card:
    """Raises Refusal if the key cannot be had."""
    from xmsg.federation import keys

    return Card(settings.node, _addresses(settings.federation), keys.load(settings.federation.key_file).certificate)


def _addresses(settings: Federation) -> tuple[Endpoint, ...]:
    if settings.address:
        return (read_endpoint(settings.address),)
    if not (endpoint := listening_at(settings)):
        return ()
    hosts = _own_hosts() if endpoint.is_everywhere else [endpoint.host]
    return tuple(Endpoint(host, endpoint.port) for host in hosts)


def _own_hosts() -> list[str]:
    """Its IPv4 addresses, which need no name service, and then its name, which outlasts a DHCP lease."""
    import psutil

    # One that is down goes last, but stays: a card outlasts an unplugged cable.
    up = {name for name, stats in psutil.net_if_stats().items() if stats.isup}
    found = [
        ipaddress.IPv4Address(one.address)
        for interface, addresses in sorted(psutil.net_if_addrs().items(), key=lambda item: item[0] not in up)
        if not interface.startswith(_INWARD_INTERFACES)
        for one in addresses
        if one.family == socket.AF_INET
    ]
    hosts = [str(address) for address in found if not (address.is_loopback or address.is_link_local)]
    name = socket.gethostname()
    return [*hosts[:_MOST_ADDRESSES], name if NAME.fullmatch(name) and ":" not in name else "localhost"]
