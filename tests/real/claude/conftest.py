import pytest

from tests.rig import claude


@pytest.fixture
def node(cold_node):
    cold_node.world.run("xmsg", "install", "claude")
    return cold_node.start()


@pytest.fixture
def start(node):
    def start(name, *args, **options):
        session = claude.start(node.world, "--name", name, *args, **options)
        session.wait_for_tools()
        node.wait_status(session.id)
        return session

    return start
