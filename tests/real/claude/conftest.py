import pytest

from tests.rig import claude
from tests.rig.world import merge_json


@pytest.fixture
def node(cold_node):
    cold_node.world.run("xmsg", "install", "claude")
    return cold_node.start()


@pytest.fixture
def bypass(node):
    """The options that start a session in bypass mode."""
    merge_json(node.world.home / ".claude/settings.json", {"skipDangerousModePermissionPrompt": True})
    return {"mode": "bypassPermissions", "env": {"IS_SANDBOX": "1"}}  # or it refuses that mode to root


@pytest.fixture
def start(node):
    def start(name, *args, **options):
        session = claude.start(node.world, "--name", name, *args, **options)
        session.wait_for_tools()
        node.wait_status(session.id)
        return session

    return start
