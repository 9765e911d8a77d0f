"""Headless Chromium for the tests of pages."""

import os
import shutil
from contextlib import contextmanager

import pytest

FLAGS = [
    "--disable-gpu",
    "--disable-quic",
    "--no-first-run",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
]


@contextmanager
def chromium(*flags):
    path = shutil.which("chromium") or shutil.which("chromium-browser")
    if not path:
        (pytest.fail if os.environ.get("CI") == "true" else pytest.skip)("chromium is not on PATH")
    from playwright.sync_api import expect, sync_playwright

    expect.set_options(timeout=30_000)
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=path, args=[*FLAGS, *flags])


@contextmanager
def tab(browser, **options):
    """A fresh page. Any uncaught error or blocked resource in it fails the test."""
    with browser.new_context(**options) as context:
        page, errors = context.new_page(), []
        page.on("pageerror", lambda error: errors.append(error))
        page.on("console", lambda line: "Content Security Policy" in line.text and errors.append(line.text))
        yield page
        assert not errors


def lane_point(page, speaker, time):
    """Where the timeline shows `speaker` at `time`."""
    x, y = page.evaluate(
        "([name, time]) => [(time - timeline.left) * timeline.scale, RULER + LANE * (timeline.lanes.get(name) + 0.5)]",
        [speaker, time],
    )
    return {"x": x, "y": y}


def click_lane(page, speaker, time):
    page.locator("canvas").click(position=lane_point(page, speaker, time))


def overflows(page):
    return page.evaluate("document.documentElement.scrollWidth > innerWidth")
