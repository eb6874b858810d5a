"""The fixtures every test may use, and the rules for skipping. README.md beside this file explains both."""

import os
import shutil
import signal
from contextlib import ExitStack

import pytest

pytest.register_assert_rewrite("tests.rig")

from tests import quick  # noqa: E402
from tests.rig.node import Node  # noqa: E402
from tests.rig.world import IN_SANDBOX, World  # noqa: E402

NODES = pytest.StashKey[list[Node]]()


def pytest_configure(config):
    # A shell's background job ignores the one, and nohup the other. Children would inherit that.
    for number, handler in ((signal.SIGINT, signal.default_int_handler), (signal.SIGHUP, signal.SIG_DFL)):
        if signal.getsignal(number) is signal.SIG_IGN:
            signal.signal(number, handler)
    for marker in (
        "needs(*programs): is skipped unless these programs are on PATH",
        "promises(promises): a conformance test runs only on the subjects that make these",
        "quick: in the quick set; quick.py gives this marker",
        "root: needs root, and so runs only in the sandbox",
        "settings(**settings): what config.toml holds when the `node` fixture starts",
    ):
        config.addinivalue_line("markers", marker)
    is_chosen = any(config.getoption(name, None) for name in ("keyword", "markexpr", "lf"))
    if config.args_source is not config.ArgsSource.ARGS and not is_chosen:
        config.option.markexpr = "quick"


def pytest_itemcollected(item):
    if quick.is_quick(item):
        item.add_marker("quick")


def pytest_unconfigure(config):
    if config.option.markexpr == "quick" and not hasattr(config, "workerinput"):
        print(quick.LEFT_OUT)


@pytest.fixture
def new_world():
    """Makes Worlds, which last as long as the test."""
    with ExitStack() as stack:
        yield lambda: stack.enter_context(World())


@pytest.fixture
def world(new_world):
    return new_world()


@pytest.fixture
def new_node(request, new_world):
    """new_node(name, world=None, **settings) makes a Node, by default in a World of its own. Call start() on it."""

    def make(name, world=None, **settings):
        node = Node(world or new_world(), name, **settings)
        request.node.stash.setdefault(NODES, []).append(node)
        return node

    return make


@pytest.fixture
def cold_node(request, new_node, world):
    """The node `here` in `world`, with no daemon yet."""
    settings = {}
    for marker in reversed(list(request.node.iter_markers("settings"))):
        settings |= marker.kwargs
    return new_node("here", world, **settings)


@pytest.fixture
def node(cold_node):
    """The same, with its daemon running."""
    return cold_node.start()


def pytest_runtest_setup(item):
    if item.get_closest_marker("root") and not (IN_SANDBOX and os.geteuid() == 0):
        pytest.skip("needs root and the sandbox: run scripts/test as root")
    programs = [name for marker in item.iter_markers("needs") for name in marker.args]
    if item.get_closest_marker("real"):
        if not IN_SANDBOX:
            pytest.skip("real harnesses run only in the sandbox: run scripts/test as root")
        if not all(map(shutil.which, ("claude", "codex", "dsh"))):
            pytest.skip("the real harnesses are not installed: see tests/README.md")
        programs.append("tmux")
    if missing := [name for name in programs if not shutil.which(name)]:
        pytest.skip(f"needs {', '.join(missing)}")


@pytest.hookimpl(wrapper=True)
def pytest_runtest_call(item):
    result = yield
    for node in item.stash.get(NODES, []):
        if "Traceback (most recent call last)" in node.log:
            pytest.fail(f"there is a traceback in the log of {node.name}", pytrace=False)
    return result


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(item, call):
    report = yield
    if report.failed and call.when != "teardown":
        report.sections += [(f"xmsg on {node.name}", node.report()) for node in item.stash.get(NODES, [])]
    return _no_skips_in_ci(report)


@pytest.hookimpl(wrapper=True)
def pytest_make_collect_report():
    return _no_skips_in_ci((yield))


def _no_skips_in_ci(report):
    if report.skipped and os.environ.get("CI") == "true" and not hasattr(report, "wasxfail"):
        report.outcome = "failed"
        report.longrepr = f"nothing may be skipped in CI. {report.longrepr[2]}"
    return report
