"""Today's xmsg still contains all that each release offered. If one of these fails, mend xmsg, not the recording."""

import asyncio

import nats
import pytest

from tests.contract import observed
from tests.contract.compare import broken
from tests.contract.releases import RELEASES, recorded
from tests.federation.net import Broker
from tests.rig.node import only
from tests.rig.world import PATIENCE


def check(part, now):
    faults = [fault for release in RELEASES for fault in broken(recorded(release, part), now, release)]
    # The schema now offers only a string, which every model service takes. behaviour/test_mcp.py holds that lists work.
    faults = [fault for fault in faults if not fault.endswith(": send/object/to/array is gone")]
    assert RELEASES
    assert not faults, "\n".join(faults)


def test_commands_python_settings_and_plugin_frames(cold_node):
    check("declared", observed.declared(cold_node))


@pytest.mark.parametrize("part", [pytest.param("mcp", marks=pytest.mark.mcp), "json", "socket"])
def test_what_it_takes_and_answers(cold_node, part):
    check(part, observed.OBSERVED[part](cold_node))


def test_a_file_with_every_setting_is_read(release, cold_node):
    """By `peer card`, since a daemon would use the addresses in it."""
    cold_node.configure(**recorded(release, "examples")["settings"])
    observed.give_key(cold_node, 2)
    assert cold_node.cli("peer", "card").items() >= {"name": "laptop", "address": "laptop.example.org:7777"}.items()


def test_a_key_gives_the_same_card(release, new_node):
    cards, node = recorded(release, "wire")["cards"], new_node("new")
    observed.give_key(node, 2)
    node.configure(federation={"nats": "nats://127.0.0.1:4222"})
    assert not broken(cards["new"], node.cli("peer", "card"))
    node.configure(federation={"listen": "0.0.0.0:7777", "address": "new.example.org:7777"})
    assert not broken(cards["new, with an address"], node.cli("peer", "card"))


@pytest.mark.needs("nats-server")
def test_sealed_frames_are_opened(release, new_node):
    wire, node = recorded(release, "wire"), new_node("new")
    broker = Broker(node.world)
    observed.give_key(node, 2)
    node.configure(
        reply_ttl="36500d", federation={"nats": broker.url, "peers": [{"card": wire["cards"]["old"]["card"]}]}
    )

    async def publish():
        async with await nats.connect(broker.url, connect_timeout=PATIENCE) as client:
            stream = client.jetstream(timeout=PATIENCE)
            await stream.add_stream(name="XMSG", subjects=["xmsg.mail.>"], retention="workqueue")
            for frame in wire["frames"]:
                await stream.publish(frame["subject"], bytes.fromhex(frame["hex"]))

    asyncio.run(publish())
    node.start()
    assert not broken(wire["mail"], only(node.call("inbox", wait=PATIENCE)["messages"]))
    assert "refused a frame" not in node.log
