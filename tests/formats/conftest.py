"""Reports in headless Chromium. Set SCREENSHOTS to a folder to keep pictures of them."""

import json
import os
import shutil
import subprocess
from pathlib import Path

import pytest
from pages import settle
from playwright.sync_api import sync_playwright


@pytest.fixture(scope="session")
def browser():
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=shutil.which("chromium"))


@pytest.fixture
def show(browser, tmp_path, request):
    """Opens the report of a file, or of a table's text. `show.result` is what --json printed."""
    pages, errors, requests = [], [], []
    report = tmp_path / "report.html"

    def open_report(source, command, *options, status=0, size=(1360, 800), **device):
        if isinstance(source, str):
            (tmp_path / "in.csv").write_text(source, encoding="utf-8")
            source = tmp_path / "in.csv"
        line = [os.environ["TENPOOL"], command, source, "--report", report, "--json"]
        done = subprocess.run(
            [*line, "--effort", "fast", *options], check=False, capture_output=True
        )
        assert done.returncode == status, done.stderr
        open_report.result = json.loads(done.stdout)
        page = browser.new_page(viewport={"width": size[0], "height": size[1]}, **device)
        pages.append(page)
        page.on("pageerror", lambda error: errors.append(error))
        page.on("console", lambda message: message.type == "error" and errors.append(message.text))
        page.on("request", lambda sent: requests.append(sent.url))
        page.goto(report.as_uri())
        settle(page)
        return page

    yield open_report
    for page in pages:
        if folder := os.environ.get("SCREENSHOTS"):
            page.screenshot(path=Path(folder) / f"{request.node.name}.png")
        page.close()
    assert errors == []
    assert requests == [report.as_uri()] * len(pages)
