"""Runs each test that takes `agent` against every subject that makes the promises in the test's `promises` marker."""

import importlib
import inspect
import pkgutil

import pytest

from tests.conformance import subjects
from tests.conformance.subject import Promise, Subject


def _subjects():
    for found in pkgutil.iter_modules(subjects.__path__, f"{subjects.__name__}."):
        for name, value in inspect.getmembers(importlib.import_module(found.name), inspect.isclass):
            if issubclass(value, Subject) and value.__module__ == found.name and not name.startswith("_"):
                yield value


def pytest_generate_tests(metafunc):
    if "subject" in metafunc.fixturenames:
        marker = metafunc.definition.get_closest_marker("promises")
        needed = marker.args[0] if marker else Promise(0)
        able = [pytest.param(s, id=s.__name__, marks=s.marks) for s in _subjects() if needed in s.promises]
        metafunc.parametrize("subject", able, indirect=True)


@pytest.fixture
def subject(request, cold_node):
    subject = request.param(cold_node)
    subject.install()
    return subject


@pytest.fixture
def node(subject):
    return subject.node.start()


@pytest.fixture
def agent(subject, node):
    agent = subject.start()
    node.wait_status(agent.id, "idle")
    return agent
