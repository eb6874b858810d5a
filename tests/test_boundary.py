"""The other layers reach the bus through its written verbs. `lint-imports` holds the imports, and this the rest."""

import re
from pathlib import Path

import xmsg
from tests.reliability.model.world import World

SOURCE = Path(xmsg.__file__).parent


def test_the_bus_has_no_alias_and_shows_none_of_its_parts():
    world = World()
    try:
        assert [name for name in vars(world.machine.bus) if not name.startswith("_")] == ["border"]
    finally:
        world.machine.dispose()


def test_no_other_layer_reaches_past_them():
    files = [file for file in SOURCE.rglob("*.py") if file.parent != SOURCE / "bus"]
    assert [file.name for file in files if re.search(r"(bus|border)\._", file.read_text())] == []
