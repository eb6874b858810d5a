import pytest

from tests.reliability.model.scene import Scene


@pytest.fixture
def scene():
    scene = Scene()
    yield scene
    scene.machine.dispose()
