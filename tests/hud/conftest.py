import os
import shutil

import pytest
from playwright.sync_api import sync_playwright

from tests.hud.driver import Hud, Server, launch
from tests.plugin.conftest import new_plugin, plugin  # noqa: F401
from tests.rig import standin_claude
from tests.rig.world import PATIENCE


@pytest.fixture(scope="package")  # Playwright keeps an event loop running, which other folders' tests must not meet
def browser(tmp_path_factory):
    if not shutil.which("chromium"):
        pytest.skip("needs chromium")
    env = {"PATH": os.environ["PATH"], "HOME": str(tmp_path_factory.mktemp("browser"))}
    with sync_playwright() as playwright, launch(playwright, env) as launched:
        yield launched


@pytest.fixture
def visit(browser):
    """visit(url, **options) opens the page in a new window. An error in its console fails the test."""
    pages, errors = [], []

    def open_page(url, **options):
        pages.append(page := browser.new_page(**{"viewport": {"width": 1200, "height": 800}, **options}))
        page.set_default_timeout(PATIENCE * 1000)
        page.on("pageerror", lambda error: errors.append(error.stack))
        page.on("console", lambda line: "net::ERR_CONNECTION" in line.text or errors.append(line.text))
        return Hud(page, url)

    yield open_page
    for page in pages:
        page.close()
    assert not errors


@pytest.fixture
def server(node):
    return Server(node)


@pytest.fixture
def hud(server, visit):
    return visit(server.url)


@pytest.fixture
def a(node):
    return standin_claude.start(node, "Fix login")


@pytest.fixture
def b(node):
    return standin_claude.start(node, "Review")
