"""Adding a harness takes a folder in `harnesses/`, and no edit elsewhere."""

import shutil
import tomllib
from pathlib import Path

import psutil
import pytest

import xmsg
from tests.rig.node import refused

DESCRIPTION = """
title = "{0} Agent"
programs = ["{0}"]
folder = ".{0}"
variable = "{1}_HOME"
pieces.skill = {{ file = "SKILL.md", source = "install/SKILL.md" }}
"""
NATIVE = """
from xmsg.bus.ports import Adapter
from xmsg.core.harness import Harness

class NewtAdapter(Adapter):
    name = "newt"
    harnesses = (Harness(name="newt", label="Newt"),)

    def __init__(self, host):
        self.host = host

    async def refresh(self, info=None):
        self.host.fault("the newt adapter runs")

ADAPTER = NewtAdapter
"""
PLUGIN = """
from xmsg.core.harness import Harness
from xmsg.harnesses.plugin.start import Program

PROGRAM = Program(Harness(name="toad", label="Toad"), "TOAD_SESSION_ID", ("no-such-toad",), {})
"""


def env_vars(world):
    return set(tomllib.loads((world.home / ".codex/config.toml").read_text())["mcp_servers"]["xmsg"]["env_vars"])


def test_a_daemon_started_from_codex_learns_where_every_harness_is(cold_node, world):
    cold_node.cli("install", "codex")
    assert {"CLAUDE_CONFIG_DIR", "CODEX_HOME", "DSH_HOME"} <= env_vars(world)


@pytest.mark.settings(autostart=True)
def test_a_new_folder_reaches_every_list(cold_node, world):
    package = shutil.copytree(Path(xmsg.__file__).parent, world.root / "source/xmsg")
    for name, module, code in (("newt", "adapter", NATIVE), ("toad", "program", PLUGIN)):
        (folder := package / "harnesses" / name).mkdir()
        (folder / "__init__.py").touch()
        (folder / f"{module}.py").write_text(code)
        (folder / "install.toml").write_text(DESCRIPTION.format(name, name.upper()))
    world.env |= {"PYTHONPATH": str(package.parent), "NEWT_HOME": "/newt", "TOAD_HOME": "/toad"}

    cold_node.cli("list")
    status = cold_node.cli("status")
    assert status["faults"] == {"newt": "the newt adapter runs"}
    assert psutil.Process(status["pid"]).environ().items() >= {"NEWT_HOME": "/newt", "TOAD_HOME": "/toad"}.items()
    with refused("unavailable") as caught:
        cold_node.call("start", harness="toad", text="croak")
    assert "no-such-toad" in caught.value.detail

    start = next(tool for tool in cold_node.call("tools")["tools"] if tool["name"] == "start")
    cold_node.cli("install", "codex")
    assert {"NEWT_HOME", "TOAD_HOME"} <= env_vars(world)
    for text in (
        start["inputSchema"]["properties"]["harness"]["description"],
        cold_node.run("start", "--help").stdout,
        (world.home / ".codex/skills/xmsg/SKILL.md").read_text(),
    ):
        assert all(name in text for name in ("newt", "toad", "ntigravity"))
