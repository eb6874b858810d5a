"""A machine keeps its name in addresses."""

import pytest

from tests.rig.node import only


def on_host(world, name):
    """The variables under which Python takes this for the host name."""
    (world.work / "sitecustomize.py").write_text("import os, socket\nsocket.gethostname = lambda: os.environ['HOST']")
    return {"PYTHONPATH": str(world.work), "HOST": name}


@pytest.fixture
def unnamed(cold_node):
    cold_node.write_config('autostart = false\nfederation.address = "127.0.0.1:7777"')
    return cold_node


def test_addresses_outlast_a_new_host_name(world, unnamed):
    unnamed.start(env=on_host(world, "Old-Name.local")).call("inbox", from_="bot")
    unnamed.restart(env=on_host(world, "new-name"))
    unnamed.send("bot@old-name", "still you")
    assert only(unnamed.call("inbox", from_="bot")["messages"])["from"] == "user@old-name"
    assert unnamed.cli("peer", "card", env=on_host(world, "new-name"))["name"] == "old-name"


def test_a_card_printed_before_the_first_start_stays_true(world, unnamed):
    assert unnamed.cli("peer", "card", env=on_host(world, "first"))["name"] == "first"
    assert unnamed.start(env=on_host(world, "second")).call("status")["node"] == "first"


@pytest.mark.parametrize(
    ("kept", "setting", "name"),
    [
        (b"kept\n", 'node = "chosen"', "chosen"),
        (b" Kept\r\n", "", "kept"),
        (b"", "", "host"),
        (b"two words", "", "host"),
        (b"\xff", "", "host"),
    ],
)
def test_the_setting_wins_and_a_damaged_name_is_made_anew(world, cold_node, kept, setting, name):
    cold_node.write_config(setting)
    cold_node.state.mkdir()
    (cold_node.state / "node-name").write_bytes(kept)
    assert cold_node.start(env=on_host(world, "host")).call("status")["node"] == name
