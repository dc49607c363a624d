import io
from contextlib import chdir, redirect_stderr, redirect_stdout
from functools import cache
from uuid import uuid4

import pytest

from bench.browser import CHROMIUM, chromium
from npusim.cli.main import main
from tests.report.page.reader import Reader, Report
from tests.report.page.runs import COMMANDS, write_kernels


@pytest.fixture(scope="package")
def tab():
    """One tab for all the tests. It closes before others run, as Playwright holds an event loop."""
    if CHROMIUM is None:
        pytest.skip("needs Chromium")
    with chromium() as browser:
        yield browser.new_page()


@pytest.fixture(scope="package")
def reports(tmp_path_factory):
    """Gives the report of one of `COMMANDS`, which is run only once."""
    folder = tmp_path_factory.mktemp("reports")
    write_kernels(folder)

    @cache
    def report(name):
        printed = io.StringIO()
        with chdir(folder), redirect_stdout(printed), redirect_stderr(printed):
            code = main([*COMMANDS[name].split(), "--report", f"{name}.html"])
        return Report(folder / f"{name}.html", code, printed.getvalue())

    return report


@pytest.fixture
def read(tab, reports):
    """Opens a report, by name or by path. A script's error or any request fails the test."""
    problems = []
    listeners = {
        "pageerror": lambda error: problems.append(error.stack),
        "console": lambda message: message.type != "error" or problems.append(message.text),
        "request": lambda request: request.is_navigation_request() or problems.append(request.url),
    }
    for event, listener in listeners.items():
        tab.on(event, listener)

    def open_report(which, fragment="", *, width=900):
        report = reports(which) if isinstance(which, str) else Report(which.resolve(), None, "")
        if tab.viewport_size != (size := {"width": width, "height": 640}):
            tab.set_viewport_size(size)
        tab.goto(f"{report.path.as_uri()}?{uuid4()}{fragment}")  # so that it is loaded anew
        return Reader(tab, report)

    yield open_report
    for event, listener in listeners.items():
        tab.remove_listener(event, listener)
    assert problems == []
