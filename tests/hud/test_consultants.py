"""A consultant on the page."""

import pytest
from playwright.sync_api import expect

from tests.rig.consulting import StandInPi, make_project
from tests.rig.node import message_id, only

pytestmark = pytest.mark.browser


def test_it_has_a_tile_while_it_runs(world, node, hud):
    make_project(world)
    pi = StandInPi(world)
    pi.hold()
    sent = node.cli("send", "pi", "Review this.")
    tile = hud.session(only(sent["messages"])["address"])

    expect(tile.locator(".status")).to_have_text("busy")
    expect(tile).to_contain_text("pi consultant")
    expect(tile.locator(".access")).to_have_text("consultant, read-only")
    pi.release()
    node.wait_state(message_id(sent), "answered")
    expect(tile).to_have_count(0)
