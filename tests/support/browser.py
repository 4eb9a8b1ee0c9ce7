"""Real Chromium, driven by Playwright. It keeps what a test must not find: errors, and requests to anywhere else."""

import shutil
from contextlib import contextmanager

from playwright.sync_api import sync_playwright

from tests.support.services import need

_QUIET = ["--disable-gpu", "--disable-quic", "--disable-background-networking", "--disable-component-update"]


@contextmanager
def chromium():
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which(need("chromium", "Chromium")), args=_QUIET)
        yield browser
        browser.close()


def open_page(browser, url, width=1400, height=1000, **more):
    """Far from UTC, so that a local time would show."""
    page = browser.new_page(viewport={"width": width, "height": height}, timezone_id="Asia/Kolkata", **more)
    page.errors, page.outside = [], []
    own = (url.partition("#")[0], "data:", "blob:")
    page.on("console", lambda message: message.type == "error" and page.errors.append(message.text))
    page.on("pageerror", lambda error: page.errors.append(str(error)))
    page.on("request", lambda request: request.url.startswith(own) or page.outside.append(request.url))
    page.goto(url)
    return page
