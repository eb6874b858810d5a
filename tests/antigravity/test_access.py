"""A conversation's access, by settings that are shaped as public descriptions give them."""

import pytest

from tests.rig.world import merge_json
from xmsg.core.access import Access
from xmsg.harnesses.antigravity.access import access

TURBO, DEFAULT = ({"permissionPreset": f"AGENT_PERMISSION_PRESET_{name}"} for name in ("TURBO", "DEFAULT"))
EAGER = {"autoExecutionPolicy": "CASCADE_COMMANDS_AUTO_EXECUTION_EAGER"}
PROCEEDS = {"toolPermission": "always-proceed"}


@pytest.fixture
def gemini(tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    return tmp_path / ".gemini"


@pytest.mark.parametrize(
    ("settings", "arguments", "expected"),
    [
        ({}, [], Access.GUARDED),
        (PROCEEDS, [], Access.FULL),
        (PROCEEDS, ["--sandbox"], Access.GUARDED),
        ({"enableTerminalSandbox": True}, ["--dangerously-skip-permissions"], Access.GUARDED),
    ],
)
def test_the_command_line(gemini, settings, arguments, expected):
    merge_json(gemini / "antigravity-cli/settings.json", settings)
    assert access(gemini / "antigravity-cli", "/shop", arguments) is expected


@pytest.mark.parametrize(
    ("own", "project", "in_project", "elsewhere"),
    [
        ({}, {}, Access.GUARDED, Access.GUARDED),
        (TURBO, DEFAULT, Access.GUARDED, Access.FULL),
        (DEFAULT | EAGER, TURBO, Access.FULL, Access.GUARDED),
        (EAGER | {"enableTerminalSandbox": True}, {"sandboxMode": False}, Access.FULL, Access.GUARDED),
    ],
)
def test_the_app(gemini, own, project, in_project, elsewhere):
    merge_json(gemini / "config/config.json", {"userSettings": own})
    resources = {"resources": [{"gitFolder": {"folderUri": "file:///my%20shop"}}]}
    merge_json(gemini / "config/projects/1.json", {"projectResources": resources, "settings": project})
    assert [access(gemini / "antigravity", cwd, []) for cwd in ("/my shop", "/other")] == [in_project, elsewhere]
