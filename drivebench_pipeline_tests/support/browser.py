"""Chromium for tests. A page's requests to anywhere but this machine are blocked, and fail the test."""

import shutil
from contextlib import contextmanager
from urllib.parse import urlencode, urlsplit

import pytest
from playwright.sync_api import expect, sync_playwright

_QUIET = ["--disable-background-networking", "--disable-component-update", "--disable-sync", "--disable-quic"]
_NO_OTHER_HOST = "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"


@contextmanager
def browser_page(timeout_s=120, width=1440, height=900):
    chromium = shutil.which("chromium") or shutil.which("chromium-browser") or shutil.which("google-chrome")
    if chromium is None:
        pytest.skip("Chromium is not on PATH")
    outside = []

    def note(request):
        if urlsplit(request.url).hostname not in {None, "127.0.0.1"} and not request.url.startswith("blob:"):
            outside.append(request.url)

    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=chromium, args=[*_QUIET, _NO_OTHER_HOST])
        page = browser.new_page(viewport={"width": width, "height": height})
        page.set_default_timeout(timeout_s * 1000)
        expect.set_options(timeout=timeout_s * 1000)
        page.on("request", note)
        yield page
        browser.close()
    assert outside == []


def follow(page, root, fragment):
    """Returns once the old page has gone and the new one is there."""
    page.evaluate("document.querySelector('main')?.replaceChildren()")
    url = (root / "report" / "index.html").as_uri() + fragment
    page.reload() if page.url == url else page.goto(url)
    page.wait_for_selector("main h1, main [role=alert]")
    assert page.locator("[role=alert]").all_inner_texts() == []


def visit(page, root, name, /, **params):
    follow(page, root, f"#/{name}?{urlencode(params)}")
