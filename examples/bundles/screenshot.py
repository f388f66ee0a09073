"""Remakes docs/report.png from the clean sample. It needs `playwright` and Chromium."""

import shutil
import tempfile
from pathlib import Path

from playwright.sync_api import sync_playwright

from subgrant import evidence

SAMPLES = Path(__file__).resolve().parent
WIDTH = 1040

with tempfile.TemporaryDirectory() as scratch, sync_playwright() as playwright:
    report = Path(scratch, "report.html")
    assert evidence.report(SAMPLES / "clean.json", report, pubkey=SAMPLES / "signing.pub")
    browser = playwright.chromium.launch(
        executable_path=shutil.which("chromium"), args=["--disable-lcd-text"]
    )
    page = browser.new_page(viewport={"width": WIDTH, "height": 800}, color_scheme="light")
    page.goto(report.as_uri())
    last = page.locator("#denials tbody tr").nth(2).bounding_box()
    top = {"x": 0, "y": 16, "width": WIDTH, "height": last["y"] + last["height"] - 16}
    page.screenshot(path=SAMPLES.parents[1] / "docs" / "report.png", full_page=True, clip=top)
