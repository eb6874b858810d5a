import pytest

from tests.federation.net import Broker, Net, PipedNet

NATS = pytest.param("nats", marks=pytest.mark.needs("nats-server"))


@pytest.fixture(params=["direct", NATS])
def link(request):
    return request.param


@pytest.fixture
def net(link, new_node, new_world):
    """A test that takes this runs once on the direct link and once on NATS. test_commands.py adds the third."""
    if link == "command":
        return PipedNet(new_node)
    return Net(new_node, Broker(new_world()) if link == "nats" else None)
