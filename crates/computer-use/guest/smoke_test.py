"""Fails the image's build unless its driver can start its Chromium, click and take a picture."""

import sys

from playwright.sync_api import sync_playwright  # type: ignore[import-not-found]

with sync_playwright() as playwright:
    browser = playwright.chromium.launch(executable_path=sys.argv[1], args=["--disable-gpu"])
    page = browser.new_page()
    page.set_content("<button onclick='this.innerText = 6 * 7'>go</button>")
    page.click("button")
    if page.inner_text("button") != "42" or not page.screenshot().startswith(b"\x89PNG"):
        sys.exit(f"Chromium {browser.version} starts, but does not work")
    sys.stdout.write(f"Chromium {browser.version} works\n")
