"""One server, one browser, one page and mostly one kernel for all these tests."""

import json
import os
from pathlib import Path

import pytest

from tests.browser.lab import chromium, jupyter_lab, what_is_missing

_HERE = Path(__file__).parent


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(config, items):
    # With `--dist loadgroup`, only one worker starts a server and a browser.
    if config.pluginmanager.hasplugin("xdist"):
        for item in items:
            if _HERE in item.path.parents:
                item.add_marker(pytest.mark.xdist_group("browser"))


def _our_lab_extension():
    """The committed build, because an editable install holds a copy that may be older."""
    package = _HERE.parents[1] / "extension/package.json"
    facts = json.loads(package.read_text(encoding="utf-8"))
    folder = package.parent / facts.get("jupyterlab", {}).get("outputDir", "prebuilt")
    return {facts["name"]: folder} if folder.exists() else {}


# Not for the session: Playwright keeps an event loop running, which other tests would trip over.
@pytest.fixture(scope="package")
def browser():
    if reason := what_is_missing():
        (pytest.fail if os.environ.get("CI") else pytest.skip)(reason)
    with chromium() as browser:
        yield browser


@pytest.fixture(scope="package")
def server(browser):
    with jupyter_lab(_our_lab_extension(), is_lean=True) as server:
        yield server


@pytest.fixture(scope="package")
def _page(server, browser):
    return server.open(browser)


@pytest.fixture
def lab(_page, request):
    """JupyterLab in its light theme, with no notebook open."""
    failures = request.session.testsfailed
    yield _page
    _page.close_notebooks(keep_kernel=request.session.testsfailed == failures)
    _page.set_theme("light")
    _page.errors.clear()
