"""Opens a page in Chromium with the network off, and fails on any error or outside request."""

import shutil
from contextlib import contextmanager

import pytest


@contextmanager
def opened(path, *, width=1280, height=900, also=()):
    """The Playwright page, once every chart in it is drawn. It may go to addresses that start as `also`."""
    playwright = pytest.importorskip("playwright.sync_api")
    names = ("chromium", "chromium-browser", "google-chrome")
    executable = next(filter(None, map(shutil.which, names)), None)
    if executable is None:
        pytest.skip("needs Chromium on PATH")

    address, faults = path.resolve().as_uri(), []

    def on_console(message):
        if message.type == "error":
            faults.append(message.text)

    def on_request(request):
        if not request.url.startswith((address, *also, "data:", "blob:")):
            faults.append(f"requested {request.url}")

    with (
        playwright.sync_playwright() as driver,
        driver.chromium.launch(executable_path=executable) as browser,
    ):
        page = browser.new_page(offline=not also, viewport={"width": width, "height": height})
        page.on("console", on_console)
        page.on("request", on_request)
        page.on("pageerror", lambda error: faults.append(str(error)))
        page.on("dialog", lambda dialog: (faults.append(f"dialog: {dialog.message}"), dialog.dismiss()))
        page.goto(address)
        try:
            playwright.expect(page.locator("figure.chart:not([data-drawn])")).to_have_count(0, timeout=30_000)
        finally:
            assert not faults, faults
        for chart in page.locator("figure.chart").all():
            assert chart.locator("svg .role-mark > *").count(), (
                f"{chart.get_attribute('aria-label')} is empty"
            )
        yield page
        assert not faults, faults


def overflows(page):
    """Whether the page as a whole scrolls sideways."""
    return page.evaluate("document.documentElement.scrollWidth > document.documentElement.clientWidth")
