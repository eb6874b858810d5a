import pytest

from tests.contract import releases


@pytest.fixture(scope="session", params=releases.RELEASES)
def release(request):
    """A test that takes this runs once for each recorded release."""
    return request.param


@pytest.fixture(scope="session")
def released_source(release, tmp_path_factory):
    try:
        return releases.export(releases.recorded(release, "release")["commit"], tmp_path_factory.mktemp("release"))
    except (LookupError, FileNotFoundError) as error:
        pytest.skip(str(error))


@pytest.fixture
def released_node(new_node, released_source):
    """The node `old`, with no daemon yet, in a World whose `xmsg` is the release's."""
    node = new_node("old")
    releases.install(node.world, released_source)
    return node
