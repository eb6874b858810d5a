from functools import partial

import pytest

from tests.rig import standin_claude


@pytest.fixture
def claude(node):
    """claude(title, **options) starts a stand-in Claude Code and waits until it is listed."""
    return partial(standin_claude.start, node)


@pytest.fixture
def a(claude):
    return claude("Fix login")


@pytest.fixture
def b(claude):
    return claude("Review")
