import pytest

from tests.federation.net import Broker, Net

NATS = pytest.param("nats", marks=pytest.mark.needs("nats-server"))


@pytest.fixture(params=["direct", NATS])
def link(request):
    return request.param


@pytest.fixture
def net(link, new_node, new_world):
    """A test that takes this runs once on each link."""
    return Net(new_node, Broker(new_world()) if link == "nats" else None)
